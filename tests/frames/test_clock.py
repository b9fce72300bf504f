"""Time stamps, from the files to the times and pauses of a recording."""

from datetime import UTC, datetime, timedelta

import h5py
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from hcbi.frames import Preparation
from hcbi.frames.files.clock import read_clock
from hcbi.frames.files.stamps import Stamps
from hcbi.frames.recording import Recording

#: Two seconds before midnight, and the same as an MJD and in seconds since 1970.
START = datetime(2022, 2, 24, 23, 59, 58)
MJD, UNIX = 59635 - 2 / 86400, START.replace(tzinfo=UTC).timestamp()
#: Frames of 1 ms, of which three were dropped, with a pause before frame 25.
TIMES = np.r_[0:12, 15:28, 7250:7265] / 1e3
FRAME = np.zeros((8, 8), "u2")


def iso(seconds):
    return (START + timedelta(seconds=float(seconds))).isoformat()


def recording(paths, instrument):
    return Recording.shared(paths, instrument, Preparation(), None)


CARDS = {
    "date": lambda t: {"DATE-OBS": iso(t)},
    "zone": lambda t: {"DATE-OBS": iso(t + 3600) + "+01:00"},
    "date and time": lambda t: {"DATE-OBS": iso(t)[:10], "TIME-OBS": iso(t)[11:]},
    "subaru": lambda t: {"DATE-OBS": iso(t)[:10], "UT-STR": iso(t)[11:]},
    "mjd": lambda t: {"DATE-OBS": "24/02/22", "MJD-OBS": MJD + t / 86400},
}
COLUMNS = {
    "TIME": (TIMES, None),
    "Timestamp": (1e3 * TIMES, "ms"),
    "time_us": (1e6 * TIMES, None),
    "MJD": (MJD + TIMES / 86400, None),
    "time": (MJD + TIMES / 86400, "d"),
    "timestamps": (np.rint(1e6 * (UNIX + TIMES)).astype("i8"), None),
    "UTC": (np.array(list(map(iso, TIMES)), "S"), None),
}


def check(clock):
    np.testing.assert_allclose(clock.times, TIMES, atol=3e-6)
    assert list(clock.pauses) == [25]


@pytest.mark.parametrize("cards", CARDS)
def test_stamps_in_the_headers_of_files_and_of_extensions(tmp_path, instrument, cards):
    headers = [fits.Header(CARDS[cards](t)) for t in TIMES]
    for n, header in enumerate(headers):
        fits.writeto(tmp_path / f"{n}.fits", FRAME, header)
    check(clock := recording(tmp_path, instrument).clock)
    assert clock.start == pytest.approx(UNIX, abs=1e-5)
    images = [fits.ImageHDU(FRAME, header) for header in headers]
    fits.HDUList([fits.PrimaryHDU(header=headers[0]), *images]).writeto(tmp_path / "all.fits")
    check(recording(tmp_path / "all.fits", instrument).clock)


@pytest.mark.parametrize("name", COLUMNS)
def test_stamps_in_tables(tmp_path, instrument, name):
    values, unit = COLUMNS[name]
    table = Table({"EXPTIME": np.ones(40), name: values}, units={name: unit})
    cube = np.array([FRAME] * 40)
    fits.HDUList([fits.PrimaryHDU(cube), fits.BinTableHDU(table)]).writeto(tmp_path / "a.fits")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["frames"], file[f"log/{name}"] = cube, values
        file[f"log/{name}"].attrs.update({"units": unit} if unit else {})
    for path in ("a.fits", "a.h5"):
        check(recording(tmp_path / path, instrument).clock)


def test_files_are_put_in_the_order_of_their_stamps(tmp_path, raw, instrument):
    names = [f"{number:x}.fits" for number in np.random.default_rng(2).integers(0, 2**40, 40)]
    for name, frame, t in zip(names, raw, TIMES, strict=True):
        fits.writeto(tmp_path / name, frame, fits.Header({"DATE-OBS": iso(t)}))
    found = recording(sorted(tmp_path.iterdir()), instrument)
    assert [file.path for file in found.files] == [str(tmp_path / name) for name in names]
    np.testing.assert_allclose(found.load(20, 40).times, TIMES[20:], atol=3e-6)


def test_stamps_that_jitter_do_not_shuffle_the_files(tmp_path, instrument):
    for n, t in enumerate(np.arange(30) / 1e3 + np.random.default_rng(0).uniform(0, 0.004, 30)):
        fits.writeto(tmp_path / f"{n}.fits", FRAME, fits.Header({"DATE-OBS": iso(t)}))
    found = recording(tmp_path, instrument)
    assert [file.path for file in found.files] == [str(tmp_path / f"{n}.fits") for n in range(30)]
    assert not found.clock.pauses.size and np.diff(found.clock.times).min() > 0


def clock(stamps, frames):
    """Of files of so many frames, with every stamp that falls on a file's first."""
    return read_clock([Stamps(UNIX + t, frames) for t in stamps[::frames]], 1e-3)


ROUNDED = {
    "seconds": np.floor,
    "tenths": lambda t: t.round(1),
    "five decimals of a day": lambda t: 0.864 * np.rint(t / 0.864),
    "a slow timer": lambda t: np.floor(t * 64) / 64,
    "once a second": lambda t: np.floor(t / 1.0037) * 1.0037,
}


@pytest.mark.parametrize("frames", [1, 20, 700])
@pytest.mark.parametrize("rounded", ROUNDED)
def test_coarse_stamps_show_the_pause_and_no_other(frames, rounded):
    times = 0.97 + np.r_[0:4200, 64200:68400] / 1e3
    found = clock(ROUNDED[rounded](times), frames)
    assert list(found.pauses) == [4200] and np.diff(found.times).min() > 0.99e-3
    np.testing.assert_allclose(found.times, times - 0.97, atol=1.01)


@pytest.mark.parametrize("frames", [1, 30])
@pytest.mark.parametrize("stamp", [0, np.nan])
def test_identical_or_missing_stamps_leave_the_frame_time(frames, stamp):
    found = clock(np.full(3000, stamp), frames)
    assert not found.pauses.size
    np.testing.assert_allclose(found.times, np.arange(3000) / 1e3)


def test_a_camera_that_is_slower_than_stated_does_not_pause():
    times = 0.4 * np.r_[0:30, 31:50, 200:220]
    found = clock(times, 1)
    assert list(found.pauses) == [49]
    np.testing.assert_allclose(found.times, times, atol=1e-6)


def test_tables_that_each_count_from_zero_do_not_pause():
    found = read_clock([Stamps(0.0, 900, np.arange(900) / 1e3)] * 3, 1e-3)
    assert not found.pauses.size
    np.testing.assert_allclose(found.times, np.arange(2700) / 1e3)


def test_a_step_back_and_the_end_of_a_cut_off_file_are_pauses():
    assert list(clock(np.repeat([50.0, 10.0, 10.02], 20), 20).pauses) == [20]
    assert list(read_clock([Stamps(np.nan, 30, lost=5), Stamps(np.nan, 35)], 1e-3).pauses) == [30]
