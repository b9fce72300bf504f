"""Files of frames as one long cube, which is read a few frames at a time."""

import os
import warnings
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate
from math import prod
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from astropy.utils.exceptions import AstropyWarning
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.blocks import BLOCK_PIXELS
from hcbi.frames.files.axes import TimeFirst, moved_shape
from hcbi.frames.files.cubes import Cube, CutOffError, Handles, Index, RawFrames, Reader, choose
from hcbi.frames.files.formats import arrays_in
from hcbi.frames.files.listing import FilePath, FilePaths, Listed, fingerprints, frame_files
from hcbi.frames.files.stamps import Stamps, read_stamps

# Neither CFITSIO nor the unpacking of a gzipped file may run in two threads at once.
_LOCK = Lock()


class Region:
    """A rectangle of `raw`, sliced along time only.

    Pixels are NaN where `masks` is not zero. That has a mask for each frame, and `before` more.
    """

    def __init__(
        self,
        raw: RawFrames,
        rows: slice,
        columns: slice,
        masks: RawFrames | None = None,
        before: int = 0,
    ) -> None:
        self._raw, self._box, self._masks, self._before = raw, (rows, columns), masks, before
        self.shape = (raw.shape[0], rows.stop - rows.start, columns.stop - columns.start)

    @property
    def full_scale(self) -> float:
        """The highest value that the frames' type can hold; infinite for floats."""
        kind = np.asarray(self._raw[(slice(0, 1), *self._box)]).dtype
        return np.iinfo(kind).max if kind.kind in "iu" else np.inf

    def __getitem__(self, frames: slice, /) -> NDArray:
        values = np.asarray(self._raw[(frames, *self._box)])
        if self._masks is None:
            return values
        own = slice(frames.start + self._before, frames.stop + self._before)
        return np.where(self._masks[(own, *self._box)] != 0, np.float32("nan"), values)


class FrameFiles(Handles):
    """Files that follow one another in time, as one `RawFrames`. One is open at a time.

    The values keep the files' type, and nothing is asked of what they show. So a calibration cube
    can be read frame by frame too.
    """

    def __init__(
        self, paths: FilePaths, extension: int | str | None = None, time_axis: int | None = None
    ) -> None:
        super().__init__()
        files = tuple(frame_files(paths))
        self._catalogue = _catalogue(files, extension, time_axis, *_state(files))
        self.shape = (self._catalogue.starts[-1], *self._catalogue.frame)
        self._path: Path | None = None
        self._current: tuple[Cube, Reader] | None = None

    @property
    def padded(self) -> bool:
        """Whether the first file's values have 8 bits, though they are stored in 16."""
        return self._catalogue.locate(0)[1].padded

    def stamps(self, span: range) -> list[tuple[Path | None, Stamps]]:
        """The time stamps of the files up to the end of `span`.

        Those between the first and `span` are not opened, and stand as one with no path or stamp.
        """
        catalogue = self._catalogue
        first, last = max(catalogue.file_of(span.start), 1), catalogue.file_of(span.stop - 1)
        paths = catalogue.files[:1] + catalogue.files[first : last + 1]
        found: list[tuple[Path | None, Stamps]] = [(p, catalogue.contents(p).stamps) for p in paths]
        if skipped := catalogue.starts[first] - catalogue.starts[1]:
            found.insert(1, (None, Stamps(np.nan, skipped)))
        return found

    def __getitem__(self, index: Index, /) -> NDArray:
        (time, rows, columns), parts = index, []
        # Some formats unpack whole frames, however small the region.
        start, step = time.start, max(1, 10 * BLOCK_PIXELS // (self.shape[1] * self.shape[2]))
        while start < time.stop:
            with _LOCK:
                path, cube, first = self._catalogue.locate(start)
                count = min(time.stop - start, cube.frames - first, step)
                with _reading(path):
                    if path is not self._path:
                        self.close()
                        self._path, self._current = path, None
                    if not self._current or self._current[0] is not cube:
                        self._current = cube, cube.open(self)
                    parts.append(self._current[1]((slice(first, first + count), rows, columns)))
            start += count
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class _Contents(NamedTuple):
    """A file's cubes; the number of each one's first frame, and then that of all; its stamps."""

    cubes: list[Cube]
    starts: list[int]
    stamps: Stamps


class _Catalogue:
    """Where each frame is. Of a run of files with one frame each, only the sizes are looked up."""

    def __init__(
        self, files: tuple[Path, ...], extension: int | str | None, time_axis: int | None
    ) -> None:
        self.files, self._extension, self._time_axis = files, extension, time_axis
        self.frame: tuple[int, ...] = ()
        self.contents = lru_cache(1024)(self._read_contents)
        counts, single = [], None
        for path in files:
            kind = fingerprints([path])[0][1], path.suffix
            if kind == single:
                counts.append(1)
            else:
                counts.append(self.contents(path).starts[-1])
                # An image of several FITS blocks cannot be had twice in a file of the same size.
                plain = counts[-1] == 1 and kind[0] > prod(self.frame) >= 2880 / 2
                single = kind if plain and kind[1] not in (".gz", ".fz") else None
        self.starts = [0, *accumulate(counts)]

    def file_of(self, frame: int) -> int:
        """The number of the file that holds a frame."""
        return bisect_right(self.starts, frame) - 1

    def locate(self, frame: int) -> tuple[Path, Cube, int]:
        """The file and the cube that hold a frame, and its number in that cube."""
        file = self.file_of(frame)
        path, frame = self.files[file], frame - self.starts[file]
        cubes, starts, _ = self.contents(path)
        if starts[-1] != self.starts[file + 1] - self.starts[file]:
            raise InputError(f"{path}: holds {starts[-1]} frames, unlike the files around it")
        number = bisect_right(starts, frame) - 1
        return path, cubes[number], frame - starts[number]

    def _read_contents(self, path: Path) -> _Contents:
        contents = _contents(path, self._extension, self._time_axis, *_state([path]))
        self.frame = self.frame or contents.cubes[0].shape[-2:]
        for frame in {cube.shape[-2:] for cube in contents.cubes} - {self.frame}:
            raise InputError(f"{path}: frames are {frame}, but {self.frame} in {self.files[0]}")
        return contents


def _state(files: Sequence[Path]) -> tuple[object, str]:
    """What is kept of files holds as long as this stays the same."""
    return fingerprints(files), os.getcwd()


@lru_cache(4)
def _contents(path: Path, extension: Any, time_axis: int | None, *_: object) -> _Contents:
    cubes = cubes_in(path, extension, time_axis)
    with _reading(path):
        stamps = read_stamps(cubes)
    # The headers of a thousand files would take hundreds of megabytes.
    cubes = [cube._replace(headers=(), columns=()) for cube in cubes]
    return _Contents(cubes, [0, *accumulate(cube.frames for cube in cubes)], stamps)


@lru_cache(4)
def _catalogue(
    files: tuple[Path, ...], extension: Any, time_axis: int | None, *_: object
) -> _Catalogue:
    return _Catalogue(files, extension, time_axis)


def cubes_in(path: Path, extension: int | str | None, time_axis: int | None = None) -> list[Cube]:
    """The cubes that hold a file's frames, with their headers and with time on the first axis."""
    with _reading(path):
        cubes = choose(path, arrays_in(path), extension)
    return [_time_first(path, cube, time_axis) for cube in cubes] if time_axis else cubes


def _time_first(path: Path, cube: Cube, axis: int) -> Cube:
    if len(cube.shape) == 2:
        return cube
    if cube.lost:
        raise CutOffError(path)
    stored = (cube.frames, *cube.shape[-2:])
    return cube._replace(
        shape=moved_shape(stored, axis),
        open=lambda handles: TimeFirst(cube.open(handles), stored, axis).__getitem__,
    )


def recorded_files(paths: FilePaths, extension: int | str | None) -> Listed:
    """As `frame_files`, without a last file that was cut off before its first frame was whole."""
    files = frame_files(paths)
    if len(files) > 1:
        (_, before, _), (_, last, _) = fingerprints(files[-2:])
        try:
            if last < before:
                FrameFiles(Listed(files[-1:]), extension)
        except CutOffError:
            files.pop()
    return Listed(files)


def read_image(path: FilePath, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """A calibration image of the frames' `shape` (y, x): a file's first image, or its cube's mean.

    The cube may have time on any axis, since the shape of the frames tells which.
    """
    with _reading(path), Handles() as handles:
        cube = cubes_in(Path(path), "all")[0]
        axes = [n for n in range(3) if moved_shape((cube.frames, *cube.shape[-2:]), n)[1:] == shape]
        if not axes or (axes[0] and cube.stated == 1):
            raise InputError(f"{path}: its shape is {cube.shape[-2:]}, but the frames are {shape}")
        cube = _time_first(Path(path), cube, axes[0]) if axes[0] else cube
        read, whole = cube.open(handles), (slice(0, shape[0]), slice(0, shape[1]))
        total = np.zeros(shape)
        for t in range(cube.frames):
            total += read((slice(t, t + 1), *whole))[0]
        return (total / cube.frames).astype(np.float32)


@contextmanager
def _reading(path: FilePath) -> Iterator[None]:
    """Turn the many ways in which a damaged file fails into one line that names it."""
    try:
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            yield
    except (InputError, MemoryError, ImportError):
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except Exception as error:
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{path}: truncated or not a readable file ({reason})") from None
