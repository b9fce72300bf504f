from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from hcbi import InputError, Preparation, Rotation
from hcbi.frames.recording import Recording
from hcbi.instrument import PRESETS
from hcbi.observations.angle_files import read_angles
from hcbi.observations.angles import frame_angles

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
        "t,parang\ns,deg\n0,-1.5\n1,0.25\n2,12\n",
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
