import fcntl
import os
import struct
from functools import partial

import h5py
import numpy as np
import pytest
from astropy.io import fits

from hcbi.errors import InputError
from hcbi.frames import Preparation, frame_files, prepare
from hcbi.frames.files import reading
from hcbi.frames.files.reading import FrameFiles
from hcbi.frames.loading import count_frames, load_sequence


def scaled(raw):
    hdu = fits.PrimaryHDU(raw.astype(float))
    hdu.scale("int16", bscale=0.5, bzero=1000)
    return [hdu]


def in_fits(hdus):
    return lambda path, raw: fits.HDUList(hdus(raw.copy())).writeto(path)


def extensions(images, kind=fits.ImageHDU, name=""):
    return [fits.PrimaryHDU(), *(kind(im, name=name.format(n)) for n, im in enumerate(images))]


def ser(path, raw, dtype="<u2", flag=0, colour=0):
    count, height, width = raw.shape
    bits = 8 * np.dtype(dtype).itemsize
    header = b"LUCAM-RECORDER" + struct.pack("<7i", 0, colour, flag, width, height, bits, count)
    path.write_bytes(header.ljust(178, b"\0") + raw.astype(dtype).tobytes() + bytes(8 * count))


def hdf5(path, datasets, **options):
    with h5py.File(path, "w") as file:
        file["times"], file["title"] = np.arange(40), "frames"
        for name, data in datasets.items():
            file.create_dataset(name, data=data, **options)


FORMS = {
    "unsigned.fits": in_fits(lambda raw: [fits.PrimaryHDU(raw)]),
    "float.FIT": in_fits(lambda raw: [fits.PrimaryHDU(raw.astype("f8"))]),
    "four axes.fits": in_fits(lambda raw: [fits.PrimaryHDU(raw[:, None])]),
    "gzipped.fits.gz": in_fits(lambda raw: [fits.PrimaryHDU(raw)]),
    "scaled.fits": in_fits(scaled),
    "rows[1].fits.fz": in_fits(lambda raw: extensions([raw], fits.CompImageHDU)),
    "tiled.fits": in_fits(
        lambda raw: [fits.PrimaryHDU(), fits.CompImageHDU(raw, tile_shape=(1, *raw.shape[1:]))]
    ),
    "later.fits": in_fits(
        lambda raw: [
            fits.PrimaryHDU(raw[0]),
            fits.BinTableHDU(np.zeros(2, [("a", "f4")])),
            fits.ImageHDU(raw),
        ]
    ),
    "frames.fits": in_fits(lambda raw: [fits.PrimaryHDU(raw[0]), *map(fits.ImageHDU, raw[1:])]),
    "frames.fits.gz": in_fits(partial(extensions, name="FRAME{}")),
    "cubes.fits.fz": in_fits(lambda raw: extensions(np.split(raw, 2), fits.CompImageHDU, "SCI")),
    "array.npy": np.save,
    "fortran.npy": lambda path, raw: np.save(path, np.asfortranarray(raw.astype(">f4"))),
    "cube.h5": lambda path, raw: hdf5(path, {"entry/data": raw}, compression="gzip"),
    "frames.hdf5": lambda path, raw: hdf5(path, {f"f{n}": im for n, im in enumerate(raw)}),
    "usual.ser": ser,
    "by the book.ser": partial(ser, flag=1),
    "big-endian.ser": partial(ser, dtype=">u2", flag=1),
}


def read(paths, extension=None):
    with FrameFiles(paths, extension) as files:
        return files[tuple(slice(0, length) for length in files.shape)]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_frames(tmp_path, raw, name):
    raw = raw[:, :61, 3:50]
    FORMS[name](tmp_path / name, raw)
    np.testing.assert_array_equal(read(tmp_path / name), raw)
    with FrameFiles(tmp_path / name) as files:
        for index in np.s_[31:33, 5:40, 7:21], np.s_[2:3, 0:61, 46:47]:
            np.testing.assert_array_equal(files[index], raw[index])


@pytest.mark.parametrize("name", FORMS)
def test_file_truncated_before_its_first_frame(tmp_path, raw, name):
    path = tmp_path / name
    FORMS[name](path, raw[:6])
    os.truncate(path, int(0.001 * path.stat().st_size))
    with pytest.raises(InputError, match="truncated|not a readable") as caught:
        count_frames(path)
    assert name in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("share", [0.31, 0.81])
def test_truncated_file(tmp_path, raw, name, share):
    path = tmp_path / name
    FORMS[name](path, raw)
    os.truncate(path, int(share * path.stat().st_size))
    if name in ("fortran.npy", "cube.h5", "frames.hdf5"):
        with pytest.raises(InputError, match=f"{name}: truncated") as caught:
            count_frames(path)
        assert "\n" not in str(caught.value)
    else:
        # Headers come first, and so does a table of the tiles, which is long if they are rows.
        whole, ahead = count_frames(path), 8 if name.startswith("rows") else 3.5
        assert share * 40 - ahead < whole <= share * 40
        np.testing.assert_array_equal(read(path), raw[:whole])


def test_large_gzipped_file_is_read_in_any_order(tmp_path):
    raw = np.random.default_rng(0).integers(0, 2**16, (300, 100, 100), "u2")
    fits.writeto(tmp_path / "a.fits.gz", raw)
    with FrameFiles(tmp_path / "a.fits.gz") as files:
        for start in (290, 3, 150):
            index = np.s_[start : start + 10, 0:100, 0:100]
            np.testing.assert_array_equal(files[index], raw[index])


@pytest.mark.parametrize("tile", [None, (1, 1, 64), (1, 64, 64)])
def test_undefined_pixels_become_nan(tmp_path, raw, tile):
    kind = partial(fits.CompImageHDU, tile_shape=tile) if tile else fits.ImageHDU
    whole, real = raw.astype("i2"), raw.astype("f4")
    whole[3, 4, 5], real[3, 4, 5] = -999, np.nan
    hdus = fits.HDUList([fits.PrimaryHDU(), kind(whole, fits.Header({"BLANK": -999})), kind(real)])
    hdus.writeto(tmp_path / "a.fits")
    np.testing.assert_array_equal(read(tmp_path / "a.fits", 1), real)
    np.testing.assert_allclose(read(tmp_path / "a.fits", 2), real, atol=2)


def test_ser_of_8_bits_and_in_colour(tmp_path, raw):
    ser(tmp_path / "mono.ser", raw // 32, "u1")
    np.testing.assert_array_equal(read(tmp_path / "mono.ser"), raw // 32)
    ser(tmp_path / "bayer.ser", raw, colour=8)
    with pytest.raises(InputError, match="colour"):
        read(tmp_path / "bayer.ser")


@pytest.mark.parametrize("suffix", [".fits", ".fits.gz", ".npy"])
def test_single_frames_come_in_natural_order(tmp_path, raw, suffix):
    write = np.save if suffix == ".npy" else fits.writeto
    paths = [tmp_path / f"frame{n}{suffix}" for n in range(12)]
    for path, frame in zip(paths, raw, strict=False):
        write(path, frame)
    for litter in ("log.txt", "._frame1.fits"):
        (tmp_path / litter).write_text("not frames")
    np.testing.assert_array_equal(read(tmp_path), raw[:12])
    assert frame_files(sorted(paths)) == paths and frame_files(paths[::-1]) == paths[::-1]
    write(tmp_path / f"dark{suffix}", raw[0])
    with pytest.raises(InputError, match="dark.* not of one numbered series"):
        read(tmp_path)


@pytest.mark.parametrize("again", ["frame1.npy", "sub/../frame1.npy", "soft.dat", "hard.dat", "."])
def test_the_same_file_twice_is_refused(tmp_path, raw, again):
    np.save(first := tmp_path / "frame1.npy", raw)
    (tmp_path / "sub").mkdir()
    (tmp_path / "soft.dat").symlink_to(first)
    (tmp_path / "hard.dat").hardlink_to(first)
    np.save(copy := tmp_path / "sub/frame2.npy", raw)
    assert count_frames([first, copy]) == 80
    with pytest.raises(InputError, match="given twice.*name each file once"):
        count_frames([first, copy, tmp_path / again])


@pytest.mark.parametrize("size", [0, 1000, 5000])
def test_only_the_last_file_may_be_cut_off_within_its_first_frame(tmp_path, raw, size):
    for n in range(14):
        fits.writeto(tmp_path / f"{n}.fits", raw[n])
    os.truncate(tmp_path / "13.fits", size)
    assert count_frames(tmp_path) == 13
    os.truncate(tmp_path / "6.fits", size)
    with pytest.raises(InputError, match="6.fits: truncated"):
        count_frames(sorted(tmp_path.iterdir()))


def test_hdf5_is_read_while_it_is_locked_or_open(tmp_path, raw):
    hdf5(path := tmp_path / "a.h5", {"frames": raw})
    with path.open("rb") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        np.testing.assert_array_equal(read(path), raw)
    with h5py.File(path):
        np.testing.assert_array_equal(read(path), raw)


def test_a_cube_of_masks_is_read_as_it_is(tmp_path):
    masks = np.zeros((30, 20, 25), bool)
    masks[10:14, 5:9] = True
    np.save(tmp_path / "masks.npy", masks)
    np.testing.assert_array_equal(read(tmp_path / "masks.npy"), masks, strict=True)


@pytest.mark.parametrize("axis", [1, 2])
def test_a_calibration_cube_may_have_time_on_any_axis(tmp_path, raw, axis):
    np.save(tmp_path / "dark.npy", np.moveaxis(raw[:7, :50], 0, axis))
    dark = reading.read_image(tmp_path / "dark.npy", (50, 64))
    np.testing.assert_allclose(dark, raw[:7, :50].mean(0), rtol=1e-6)


def test_a_span_opens_only_its_own_files(tmp_path, raw, instrument, monkeypatch):
    for n in range(200):
        np.save(tmp_path / f"{n}.npy", raw[n % 40])
    opened, arrays_in = [], reading.arrays_in
    monkeypatch.setattr(reading, "arrays_in", lambda p: opened.append(int(p.stem)) or arrays_in(p))
    assert count_frames(tmp_path) == 200 and opened == [0]
    load_sequence(tmp_path, instrument, Preparation(frames="130:200"))
    assert sorted(opened[1:]) == list(range(130, 200))


def test_a_rewritten_file_is_read_anew(tmp_path, raw):
    for count in (40, 7):
        fits.writeto(tmp_path / "a.fits", raw[:count], overwrite=True)
        assert count_frames(tmp_path) == count


def test_region_is_the_same_as_cutting_the_frames(tmp_path, raw, instrument):
    dark = np.random.default_rng(0).normal(100, 0.3, (64, 64))
    for name, array in {"raw": raw, "dark": dark, "cut": dark[9:, 4:55]}.items():
        np.save(tmp_path / f"{name}.npy", array)
    region = Preparation(region="4:55, 9:", dark=tmp_path / "dark.npy")
    cut = prepare(raw[:, 9:, 4:55], instrument, Preparation(dark=tmp_path / "cut.npy"))
    loaded = load_sequence(tmp_path / "raw.npy", instrument, region)
    np.testing.assert_array_equal(loaded.electrons, cut.electrons)
    with pytest.raises(InputError, match="does not lie in frames of x = 0:64"):
        prepare(raw, instrument, Preparation(region="0:65,:"))


@pytest.mark.parametrize("names", [["SCI", "ERR", "DQ"], ["", "", ""], ["SCI"] * 4])
def test_images_that_may_not_be_a_series_are_not_guessed(tmp_path, raw, names):
    images = [fits.ImageHDU(frame, name=name) for frame, name in zip(raw, names, strict=False)]
    fits.HDUList([fits.PrimaryHDU(), *images]).writeto(tmp_path / "a.fits")
    with pytest.raises(InputError, match="set `extension`"):
        read(tmp_path)
    np.testing.assert_array_equal(read(tmp_path, "all"), raw[: len(names)])
    np.testing.assert_array_equal(read(tmp_path, 2), raw[1:2])


def test_choice_between_datasets(tmp_path, raw):
    hdf5(tmp_path / "a.h5", {"run/frames": raw, "run/darks": raw[:5]})
    with pytest.raises(InputError, match="run/darks.*run/frames"):
        read(tmp_path)
    np.testing.assert_array_equal(read(tmp_path, "/run/frames"), raw)


def test_range_runs_through_several_cubes(tmp_path, raw, instrument):
    paths = [tmp_path / f"{n}.fits" for n in range(3)]
    for path, part in zip(paths, np.split(raw, [9, 10]), strict=True):
        fits.writeto(path, part)
    preparation = Preparation(frames="5:30")
    loaded = load_sequence(paths, instrument, preparation)
    np.testing.assert_array_equal(loaded.electrons, prepare(raw, instrument, preparation).electrons)
    np.testing.assert_allclose(loaded.times, np.arange(5, 30) * 1e-3)


def test_choice_between_extensions(tmp_path, raw, instrument):
    path = tmp_path / "two.fits"
    fits.HDUList([fits.PrimaryHDU(raw), fits.ImageHDU(raw[:7], name="SCI")]).writeto(path)
    with pytest.raises(InputError, match="set `extension`"):
        load_sequence(path, instrument)
    for extension, count in ((0, 40), (1, 7), ("sci", 7)):
        assert len(load_sequence(path, instrument, Preparation(extension=extension)).times) == count
    with pytest.raises(InputError, match="no image in extension 5"):
        load_sequence(path, instrument, Preparation(extension=5))


def test_files_that_hold_no_sequence(tmp_path, raw, instrument):
    fits.writeto(tmp_path / "colour.fits", raw.reshape(2, 20, 64, 64))
    fits.writeto(tmp_path / "cube.fits", raw)
    fits.writeto(tmp_path / "narrow.fits", raw[..., :50])
    (tmp_path / "text.fits").write_text("frames")
    for names, cause in [
        (["absent.fits"], "no such file"),
        (["colour.fits"], "not frames"),
        (["text.fits"], "not a readable FITS"),
        (["cube.fits", "narrow.fits"], r"narrow.fits: frames are \(64, 50\)"),
        ([], "no files"),
    ]:
        with pytest.raises(InputError, match=cause):
            load_sequence([tmp_path / name for name in names], instrument)


def test_job_too_large_is_refused_before_any_frame_is_read(instrument):
    class Unreadable:
        shape = (10**9, 200, 200)

    with pytest.raises(InputError, match="GB of memory.*bin them"):
        prepare(Unreadable(), instrument)


@pytest.mark.parametrize(
    "settings",
    [{"frames": "9:3"}, {"frames": "5"}, {"frames": "-3:"}, {"bin": 0}, {"bin": 1.5}]
    + [{"selection": 1}, {"column_bias": "no"}, {"dark": 3}]
    + [{"time_axis": 3}, {"time_axis": True}, {"time_axis": "last"}]
    + [{"region": "0:9"}, {"region": "9:3,:"}, {"region": [0, 9, 0, 9]}],
)
def test_bad_settings(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Preparation(**settings)
