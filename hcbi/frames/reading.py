"""Files of frames as one long cube, which is read a few frames at a time."""

import warnings
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import numpy as np
from astropy.utils.exceptions import AstropyWarning
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.blocks import BLOCK_PIXELS
from hcbi.frames.cubes import Cube, Handles, Index, Reader, choose
from hcbi.frames.formats import arrays_in
from hcbi.frames.listing import FilePath, FilePaths, frame_files, stamps

# Neither CFITSIO nor the unpacking of a gzipped file may run in two threads at once.
_LOCK = Lock()


class RawFrames(Protocol):
    """Frames (time, y, x) in ADU that can be sliced. An array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: Any, /) -> NDArray: ...


class Region:
    """A rectangle of `raw`, sliced along time only."""

    def __init__(self, raw: RawFrames, rows: slice, columns: slice) -> None:
        self._raw, self._box = raw, (rows, columns)
        self.shape = (raw.shape[0], rows.stop - rows.start, columns.stop - columns.start)

    def __getitem__(self, frames: slice, /) -> NDArray:
        return np.asarray(self._raw[(frames, *self._box)])


class FrameFiles(Handles):
    """Files that follow one another in time, as one `RawFrames`. One is open at a time."""

    def __init__(self, paths: FilePaths, extension: int | str | None = None) -> None:
        super().__init__()
        files = tuple(frame_files(paths))
        self._catalogue = _catalogue(files, stamps(files), extension, Path.cwd())
        self.shape = (self._catalogue.starts[-1], *self._catalogue.frame)
        self._path: Path | None = None
        self._current: tuple[Cube, Reader] | None = None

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


class _Catalogue:
    """Where each frame is. Of a run of files with one frame each, only the sizes are looked up."""

    def __init__(self, files: tuple[Path, ...], extension: int | str | None) -> None:
        self._files, self._extension = files, extension
        self.frame: tuple[int, ...] = ()
        self._contents = lru_cache(1024)(self._read_contents)
        counts, single = [], None
        for path in files:
            kind = stamps([path])[0][1], path.suffix
            if kind == single:
                counts.append(1)
            else:
                counts.append(self._contents(path)[1][-1])
                # An image of several FITS blocks cannot be had twice in a file of the same size.
                plain = counts[-1] == 1 and kind[0] > np.prod(self.frame) >= 2880 / 2
                single = kind if plain and kind[1] not in (".gz", ".fz") else None
        self.starts = [0, *accumulate(counts)]

    def locate(self, frame: int) -> tuple[Path, Cube, int]:
        """The file and the cube that hold a frame, and its number in that cube."""
        file = bisect_right(self.starts, frame) - 1
        path, frame = self._files[file], frame - self.starts[file]
        cubes, starts = self._contents(path)
        if starts[-1] != self.starts[file + 1] - self.starts[file]:
            raise InputError(f"{path}: holds {starts[-1]} frames, unlike the files around it")
        number = bisect_right(starts, frame) - 1
        return path, cubes[number], frame - starts[number]

    def _read_contents(self, path: Path) -> tuple[list[Cube], list[int]]:
        with _reading(path):
            cubes = choose(path, arrays_in(path), self._extension)
        self.frame = self.frame or cubes[0].shape[-2:]
        for frame in {cube.shape[-2:] for cube in cubes} - {self.frame}:
            raise InputError(f"{path}: frames are {frame}, but {self.frame} in {self._files[0]}")
        return cubes, [0, *accumulate(cube.frames for cube in cubes)]


@lru_cache(4)
def _catalogue(files: tuple[Path, ...], stamp: object, extension: Any, folder: Path) -> _Catalogue:
    return _Catalogue(files, extension)


def read_image(path: FilePath, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """A calibration image of the frames' `shape`: a file's first image, or its cube's mean."""
    with _reading(path), Handles() as handles:
        cube = choose(Path(path), arrays_in(Path(path)), "all")[0]
        if cube.shape[-2:] != shape:
            raise InputError(f"{path}: its shape is {cube.shape[-2:]}, but the frames are {shape}")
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
