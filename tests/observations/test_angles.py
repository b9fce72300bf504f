import os
from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from hcbi import InputError, Preparation, Rotation
from hcbi.frames.recording import Recording
from hcbi.instrument import PRESETS
from hcbi.observations.rotation.angle_files import read_angles
from hcbi.observations.rotation.angles import frame_angles

ANGLES = [-1.5, 0.25, 12.0]


@pytest.mark.parametrize(
    "text",
    [
        "-1.5\n0.25\n12\n",
        "\ufeffangle\r\n−1.5\r\n\r\n0.25\r\n1.2e1",
        "-1.5, 0.25, 12",
        "# frame parang\n0  -1.5\n1  0.25\n2  12.0\n",
        "Night 2\n\nframe;PA (deg);\n0;-1,5;\n1;0,25;\n2;12;\n;;\n",
        'file,"parallactic angle"\na.fits,"-1.5"\nb.fits,0.25\nc.fits,12°\n',
        "t,parang\n-,-\n0,-1.5\n1,0.25\n2,12\n",
        "file,parang\n,-\na.fits,-1.5\nb.fits,0.25\nc.fits,12\n",
        "t,parang\ns,deg\n0,-1.5\n1,0.25\n2,12\n",
        "  t  parang\n--- -------\n  0    -1.5\n  1    0.25\n  2    12.0\n",
        "angle_rad\n" + "\n".join(map(str, np.radians(ANGLES))),
    ],
)
def test_text_as_people_write_it(tmp_path, text):
    (tmp_path / "a.txt").write_text(text, encoding="utf-8")
    assert list(read_angles(str(tmp_path / "a.txt"), None)) == pytest.approx(ANGLES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-1,5\n0,25\n", "decimals with a point"),
        ("a b\n1 2\n3 4\n", "columns a, b"),
        ("1\nn/a\n3\n", "angle 2 is 'n/a'"),
        ("t,angle\n1,2\n2\n3,4\n", "differ in their columns"),
        ("angle\n(1.5)\n2\n", "angle 1 is"),
        ("", "no angles"),
        ("nan\n1\n2\n", "angle 1 is 'nan'"),
        ("--\n1\n2\n", "angle 1 is '--'"),
        ("angle\nN/A\n2\n", "angle 1 is 'N/A'"),
        ("file,angle\na.fits,\nb.fits,2\n", "angle 1 is empty"),
        ("star;angle\nA;\nB;2\n", "angle 1 is empty"),
        ("a.fits,\nb.fits,2\n", "angle 1 is empty"),
    ],
)
def test_doubtful_text_is_refused(tmp_path, text, cause):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=f"a.txt: .*{cause}"):
        read_angles(str(tmp_path / "a.txt"), None)


def test_arrays_and_tables_with_units(tmp_path):
    table = Table({"t": [1, 2, 3], "Q": np.radians(ANGLES)}, units={"Q": "rad"})
    fits.writeto(tmp_path / "a.fits", np.array(ANGLES))
    np.save(tmp_path / "a.npy", ANGLES)
    for name in ("t.ecsv", "t.fits"):
        table.write(tmp_path / name)
    for name, column in (("a.fits", None), ("a.npy", None), ("t.ecsv", "q"), ("t.fits", 1)):
        assert list(read_angles(str(tmp_path / name), column)) == pytest.approx(ANGLES)


@pytest.fixture
def recording(tmp_path):
    """Two cubes of three frames, 1000 s apart, from noon on 1 January 2000 and an hour later."""
    for n, angles in enumerate(([179, 180, -179], [-170, -169, -168])):
        cards = {"PA0": angles[0], "PA1": str(angles[-1]), "DATE-OBS": f"2000-01-01T{12 + n}:00:00"}
        cube = fits.PrimaryHDU(np.zeros((3, 16, 16)), fits.Header(cards))
        fits.HDUList([cube, fits.BinTableHDU(Table({"q": angles}))]).writeto(tmp_path / f"{n}.fits")
    slow = replace(PRESETS["forerunner"], frame_time=1000.0)
    return Recording.shared(tmp_path, slow, Preparation(frames="1:"), None)


@pytest.mark.parametrize("source", [{"keywords": "PA0, PA1"}, {"column": "Q"}])
def test_headers_and_tables_go_on_through_180_degrees(recording, source):
    angles = frame_angles(recording, Rotation(offset=10, **source))
    assert list(angles) == pytest.approx([190, 191, 200, 201, 202])


def test_time_and_place_give_the_textbook_angle(recording):
    rotation = Rotation(target="12 00 00 -05 30 00", site="32.7, -109.9", start="DATE-OBS")
    seconds = np.array([1500, 2500, 4100, 5100, 6100])
    # At the epoch J2000.0, Greenwich sidereal time was 280.4606°.
    hour = np.radians(280.4606 + 360.9856 * seconds / 86400 - 109.9 - 180)
    latitude, dec = np.radians([32.7, -5.5])
    expected = np.arctan2(np.sin(hour), np.tan(latitude) * np.cos(dec) - np.sin(dec) * np.cos(hour))
    assert expected[0] < 0 < expected[-1]
    np.testing.assert_allclose(frame_angles(recording, rotation), np.degrees(expected), atol=0.02)
    for change, cause in (
        ({"start": "2000-01-01T00:00:00"}, "below the horizon"),
        ({"start": "2000-01-01"}, "must be a UTC"),
        ({"start": "UT"}, "no header has the keyword UT"),
        ({"target": "Gliese 777"}, "target must be like"),
    ):
        with pytest.raises(InputError, match=cause):
            frame_angles(recording, replace(rotation, **change))


def test_a_list_is_for_all_frames_those_taken_or_the_files(recording, tmp_path):
    def angles(count):
        np.savetxt(tmp_path / "a.txt", np.arange(count))
        return list(frame_angles(recording, Rotation(angles=tmp_path / "a.txt")))

    assert [angles(6), angles(5), angles(2)] == [[1, 2, 3, 4, 5], [0, 1, 2, 3, 4], [0, 0, 1, 1, 1]]
    with pytest.raises(InputError, match="4 angles, but there are 6 frames"):
        angles(4)


@pytest.mark.parametrize("empty", ["\n", '""\n', "angle\n\n"])
def test_an_empty_first_row_is_not_skipped_to_fit_the_frames_taken(recording, tmp_path, empty):
    (path := tmp_path / "a.txt").write_text(empty + "1\n2\n3\n4\n5\n")
    with pytest.raises(InputError, match="angle 1 is empty"):
        frame_angles(recording, Rotation(angles=path))
    path.write_text(empty + "0\n1\n2\n3\n4\n5\n")
    assert list(frame_angles(recording, Rotation(angles=path))) == [1, 2, 3, 4, 5]


def listed(files, rows, folder):
    """The angles of all frames of `files`, from a list of these rows."""
    (folder / "list.txt").write_text("\n".join(map(str, rows)))
    recording = Recording.shared(files, PRESETS["forerunner"], Preparation(), None)
    return list(frame_angles(recording, Rotation(angles=folder / "list.txt")))


@pytest.fixture
def night(tmp_path):
    """Thirteen files of 2 to 14 frames, with the true angles of each."""
    angles = {tmp_path / f"c{n}.npy": 3.0 * n + np.arange(n + 2) / 8 for n in range(13)}
    for path, ones in angles.items():
        np.save(path, np.zeros((len(ones), 16, 16)))
    return angles


@pytest.mark.parametrize("files", ["shell", "time", "folder"])
@pytest.mark.parametrize("rows", [sorted, list])
def test_a_list_stays_with_files_that_are_sorted(night, tmp_path, files, rows):
    given = {"shell": sorted(night), "time": list(night), "folder": tmp_path}[files]
    each_frame = np.concatenate([night[path] for path in rows(night)])
    assert listed(given, each_frame, tmp_path) == list(np.concatenate([*night.values()]))
    each_file = [night[path][0] for path in rows(night)]
    assert listed(given, each_file, tmp_path) == [a[0] for a in night.values() for _ in a]


def test_a_list_that_zigzags_in_any_order_follows_the_files_as_given(night, tmp_path):
    angles = dict(zip(sorted(night), [5, -3, 8, 1, 9, 0, 7, 2, 6, -1, 4, -2, 3], strict=True))
    expected = [angles[path] for path, frames in night.items() for _ in frames]
    assert listed(angles, angles.values(), tmp_path) == expected


def test_a_list_stays_with_files_that_their_stamps_sort(tmp_path):
    minutes = {tmp_path / "b.fits": 9, tmp_path / "c.fits": 1, tmp_path / "a.fits": 5}
    for path, minute in minutes.items():
        header = fits.Header({"DATE-OBS": f"2021-03-04T05:0{minute}:00"})
        fits.writeto(path, np.zeros((10, 16, 16)), header)
    assert listed(minutes, minutes.values(), tmp_path) == [1] * 10 + [5] * 10 + [9] * 10


def test_a_table_that_names_the_files_is_paired_by_name(night, tmp_path):
    rows = [f"D:\\raw\\{path.name},{angles[0]}" for path, angles in night.items()][::-1]
    assert listed(list(night)[:2], ["file,parang", *rows], tmp_path) == [0, 0, 3, 3, 3]
    with pytest.raises(InputError, match="0 angles for the 2 frames of c0.npy"):
        listed(night, rows[:-1], tmp_path)


def test_angles_keep_to_their_frames_when_a_file_is_cut_off(tmp_path):
    files = [tmp_path / "1.fits", tmp_path / "2.fits"]
    for n, path in enumerate(files):
        fits.writeto(path, np.zeros((5, 16, 16)), fits.Header({"A": 5 * n, "B": 5 * n + 4}))
    os.truncate(files[0], 2880 + 3 * 2048 + 100)
    assert listed(files, range(10), tmp_path) == [0, 1, 2, 5, 6, 7, 8, 9]
    recording = Recording.shared(files, PRESETS["forerunner"], Preparation(), None)
    assert list(frame_angles(recording, Rotation(keywords="A,B"))) == [0, 1, 2, 5, 6, 7, 8, 9]
    os.truncate(files[1], 3000)
    assert listed(files, [20, 30], tmp_path) == [20, 20, 20]


def test_each_extension_has_its_own_angle(tmp_path):
    images = [fits.ImageHDU(np.zeros((16, 16)), fits.Header({"PARANG": n})) for n in range(6)]
    fits.HDUList([fits.PrimaryHDU(), *images]).writeto(tmp_path / "a.fits")
    recording = Recording.shared(tmp_path, PRESETS["forerunner"], Preparation(), None)
    assert list(frame_angles(recording, Rotation(keywords="PARANG"))) == [0, 1, 2, 3, 4, 5]


def test_one_start_allows_for_the_pauses_that_the_stamps_show(recording):
    rotation = Rotation(target="12 00 00 -05 30 00", site="32.7, -109.9", start="DATE-OBS")
    from_one = frame_angles(recording, replace(rotation, start="2000-01-01T12:00:00"))
    np.testing.assert_allclose(from_one, frame_angles(recording, rotation), atol=1e-6)
