"""Cubes that have time on another axis than the first: how to tell, and how to read them."""

from collections.abc import Iterable
from functools import lru_cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.files.cubes import Index, RawFrames, Reader

#: An axis that is longer than this is no side of a camera.
LONGEST_SIDE = 4096
#: Where the first slices of a cube leave it open which axis is time, so many more are read.
SLICES = 128
#: A star is higher than so many times the mean change between two quiet slices.
STAR_CHANGES = 5
#: Time is the axis whose persistence is at least this, and so many times that of both others.
LEAST_PERSISTENCE, MARGIN = 0.2, 2.5
#: The first allows for frames without the star, the second for a star that fills small frames.
QUANTILES = (0.75, 0.5)
#: The first slices settle that time is first, if they show so wide a margin.
PLAIN_MARGIN = 10
#: Each frame is spread over all of its file, so frames of this many pixels are read at once.
SLAB_PIXELS = 2**24


class TimeFirst:
    """A stored cube of `shape` with time on `axis`, as frames (time, y, x)."""

    def __init__(self, read: Reader, shape: tuple[int, ...], axis: int) -> None:
        self.shape = moved_shape(shape, axis)
        self._step = step = max(1, SLAB_PIXELS // prod(self.shape[1:]))

        @lru_cache(2)
        def slab(start: int) -> NDArray:
            index = [slice(0, length) for length in shape]
            index[axis] = slice(start, min(start + step, shape[axis]))
            return np.moveaxis(read((index[0], index[1], index[2])), axis, 0).copy()

        self._slab = slab

    def __getitem__(self, index: Index, /) -> NDArray:
        time, rows, columns = index
        parts = [
            self._slab(start)[max(time.start - start, 0) : time.stop - start, rows, columns]
            for start in range(time.start - time.start % self._step, time.stop, self._step)
        ]
        return np.concatenate(parts)


def moved_shape(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    """The shape (time, y, x) of a cube that is stored with time on `axis`."""
    return (shape[axis], *shape[:axis], *shape[axis + 1 :])


def time_first(raw: RawFrames, axis: int | None) -> RawFrames:
    """An array with time on `axis`, as frames (time, y, x). With None, time must be first."""
    if len(raw.shape) != 3:
        raise InputError(f"frames must be a cube (time, y, x), but their shape is {raw.shape}")
    if axis is None:
        check_time_axis(raw, "the array")
    return TimeFirst(lambda index: np.asarray(raw[index]), raw.shape, axis) if axis else raw


def check_time_axis(raw: RawFrames, name: str) -> None:
    """Raise InputError, naming the cube, if its star shows that time is not on the first axis."""
    count = raw.shape[0]
    if count > LONGEST_SIDE or min(raw.shape) < 2:
        return
    first, *others = _persistence(raw, range(min(count - 1, 3)))[-1]
    if first > PLAIN_MARGIN * max(others):
        return
    numbers = np.unique(np.linspace(0, count - 2, SLICES, dtype=int)).tolist()
    winners = (
        int(row.argmax())
        for row in _persistence(raw, numbers)
        if row.max() > max(LEAST_PERSISTENCE, MARGIN * np.median(row))
    )
    if axis := next(winners, 0):
        raise InputError(
            f"{name}: time is on the {('middle', 'last')[axis - 1]} axis of this cube {raw.shape}, "
            f"since the star runs along it; set --time-axis {axis}, or time_axis = {axis} under "
            "[preparation] (0 if time is first after all)"
        )


def _persistence(raw: RawFrames, numbers: Iterable[int]) -> NDArray[np.float64]:
    """How well the brightest thing persists along each axis, from some slices across the first.

    A star is in many of the frames, but in few of the rows and columns. An axis's persistence is
    the peak that some of the slices across it reach, over the highest peak. There is a row for
    each of `QUANTILES`. In noise, all is 0.
    """
    box = [slice(0, min(side, LONGEST_SIDE)) for side in raw.shape[1:]]
    highest, found = np.array(np.nan), []
    for number in numbers:
        pair = np.asarray(raw[(slice(number, number + 2), *box)], float)
        if (pair == pair[:, :1, :1]).all((1, 2)).any():
            continue  # A black frame tells nothing.
        first, second = np.where(np.isfinite(pair), pair, np.nan)
        # The least of 2 x 2 x 2 values is free of hot pixels, bad lines and cosmic rays.
        image = np.fmin(first, second)
        image = np.fmin(image[1:], image[:-1])
        image = np.fmin(image[:, 1:], image[:, :-1])
        if not np.isnan(change := abs(first - second)).all():
            found.append((np.nanmax(image), np.nanmedian(image), np.nanmean(change)))
            highest = np.fmax(highest, image)
    if not found:
        return np.zeros((1, 3))
    peaks, backgrounds, changes = np.transpose(found)
    background = np.median(backgrounds)
    if (height := peaks.max() - background) <= STAR_CHANGES * np.quantile(changes, 0.1):
        return np.zeros((1, 3))
    profiles = peaks, np.fmax.reduce(highest, 1), np.fmax.reduce(highest, 0)
    return (
        np.transpose([np.nanquantile(one, QUANTILES) for one in profiles]) - background
    ) / height
