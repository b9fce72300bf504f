"""From time stamps to the time of each frame, and to the pauses between frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hcbi.frames.files.stamps import DATED, DAY, Stamps

#: A gap is a pause if it is longer than so many frames, and than a computer's stamps may be late.
PAUSE_FRAMES, PAUSE_SECONDS = 10, 0.1
#: The steps to which stamps are often rounded, in seconds: the decimals of an MJD and of a second.
ROUNDINGS = (1e-3 * DAY, 1e-4 * DAY, 1.0, 1e-5 * DAY, 0.1, 1e-6 * DAY, 0.01)


class Clock(NamedTuple):
    """When the frames were taken.

    Attributes
    ----------
    times : ndarray, (time,)
        Seconds since the first frame.
    pauses : ndarray of int
        The numbers of the frames that follow a pause.
    start : float
        Of the first frame, in seconds since 1970 (UTC), or NaN.
    """

    times: NDArray[np.float64]
    pauses: NDArray[np.intp]
    start: float


def read_clock(files: Sequence[Stamps], frame_time: float) -> Clock:
    """The clock of files that follow one another. Unstamped frames are `frame_time` s apart."""
    counts = np.array([file.frames for file in files])
    firsts = np.cumsum(counts) - counts
    within = (np.arange(counts.sum()) - np.repeat(firsts, counts)) * frame_time
    paused = np.zeros(len(within) + 1, bool)
    for first, file in zip(firsts.tolist(), files, strict=True):
        frames, ones = slice(first, first + file.frames), np.ones(file.frames)
        if file.seconds is not None:
            within[frames], inside = _follow(file.seconds, ones, ones * frame_time, frame_time)
            paused[frames] |= inside
        if file.lost:
            paused[frames.stop] = True
    lengths = within[firsts + counts - 1] + frame_time * (1 + np.array([f.lost for f in files]))
    stamps = np.array([file.start for file in files])
    starts, between = _follow(stamps, counts, lengths, frame_time)
    paused[firsts] |= between
    start = float(stamps[0]) if stamps[0] > DATED else np.nan
    return Clock(within + np.repeat(starts, counts), np.flatnonzero(paused[:-1]), start)


def _follow(
    stamps: NDArray, counts: NDArray, lengths: NDArray, frame_time: float
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """When each run of frames starts, in seconds after the first, and whether a pause precedes it.

    Each run has `counts` frames, and lasts `lengths` seconds unless the `stamps` show otherwise.
    """
    expected, paused = np.cumsum(lengths) - lengths, np.zeros(len(stamps), bool)
    stamped = np.flatnonzero(np.isfinite(stamps))
    # A stamp that is repeated tells nothing new.
    known = stamped[np.diff(stamps[stamped], prepend=np.nan) != 0]
    if len(known) < 2:
        return expected, paused
    steps, frames = np.diff(stamps[known]), np.diff((np.cumsum(counts) - counts)[known])
    gaps = steps - np.diff(expected[known])
    each_frame = np.mean(frames == 1) > 0.5
    if each_frame:
        # A camera may be slower than stated, and that is no pause.
        cadence, resolution = max(frame_time, float(np.median(steps[frames == 1]))), 0.0
    else:
        cadence, resolution = frame_time, _resolution(steps, repeated=len(known) < len(stamped))
    longest = resolution + max(PAUSE_FRAMES * cadence, PAUSE_SECONDS)
    paused[known[1:]] = (gaps - frames * (cadence - frame_time) > longest) | (steps < -longest)

    # The times follow the stamps wherever those differ by more than their rounding can explain.
    lags = (stamps[known] - stamps[known[0]]) - (expected[known] - expected[known[0]])
    if not (each_frame and steps.min() > 0):
        for n in range(1, len(known)):
            if not paused[known[n]] and lags[n] - lags[n - 1] <= resolution:
                lags[n] = lags[n - 1]
    latest = np.maximum(np.searchsorted(known, np.arange(len(stamps)), "right") - 1, 0)
    # Seconds since 1970 hold no more than microseconds.
    return expected + lags[latest].round(6), paused


def _resolution(steps: NDArray, *, repeated: bool) -> float:
    """By how many seconds a stamp may be off, from the steps between stamps that differ."""
    rounding = next((r for r in ROUNDINGS if abs(steps - r * np.rint(steps / r)).max() < 1e-5), 0)
    # Stamps that repeat come from a clock that ticks slowly, though at least once a second.
    return max(rounding, min(float(np.median(abs(steps))), 1.0) if repeated else 0.0)
