"""A run of frames in a file, and the choice among those that a file holds."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.files.listing import series

#: Slices of (time, y, x), each with a start and a stop within the cube.
Index = tuple[slice, slice, slice]
Reader = Callable[[Index], NDArray]

# So many like images in a file may be detectors, or data with its variance and mask.
FEW = 4


class RawFrames(Protocol):
    """Frames (time, y, x) in ADU that can be sliced. An array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: Any, /) -> NDArray: ...


class CutOffError(InputError):
    """A file ends before any of its frames is whole. The argument is its path."""

    def __str__(self) -> str:
        return f"{self.args[0]}: truncated; it holds no whole frame"


class Handles(ExitStack):
    """The ways in which one file is open. Its cubes share them."""

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[Callable, Any] = {}

    def get(self, opener: Callable[[Path], AbstractContextManager], path: Path) -> Any:
        """The result of `opener`, which stays open until this is closed."""
        if opener not in self._open:
            self._open[opener] = self.enter_context(opener(path))
            self.callback(self._open.pop, opener)
        return self._open[opener]


class Column(NamedTuple):
    """A list of values in a file, beside its frames. What `read` gives may have a `unit`."""

    name: str
    length: int
    read: Callable[[], NDArray]


class Cube(NamedTuple):
    """An array in a file.

    Attributes
    ----------
    names : (str, str)
        Its number in the file, and its name, which may be empty.
    shape : tuple of int
        As the file states it.
    open : callable
        Gives a reader, which works until the handles are closed.
    lost : int
        How many of the stated frames were cut off its end.
    padded : bool
        Whether its values have 8 bits, though they are stored in 16.
    headers : sequence of mappings
        Its own, then the file's primary one, then others of the file.
    columns : sequence of Column
        Those of the whole file.
    """

    names: tuple[str, str]
    shape: tuple[int, ...]
    open: Callable[[Handles], Reader]
    lost: int = 0
    padded: bool = False
    headers: Sequence[Mapping[str, Any]] = ()
    columns: Sequence[Column] = ()

    @property
    def stated(self) -> int:
        """How many frames the file says that it has."""
        return prod(self.shape[:-2])

    @property
    def frames(self) -> int:
        """How many whole frames it has."""
        return self.stated - self.lost


def sliced(array: Any, index: Index) -> NDArray:
    """Frames (time, y, x) of an array that may lack the time axis, or have more of length 1."""
    time, rows, columns = index
    lead = [time if length > 1 else slice(0, 1) for length in array.shape[:-2]]
    part = array[(*lead, rows, columns)]
    return part.reshape(-1, *part.shape[-2:])


def lost_frames(shape: tuple[int, ...], dtype: np.dtype, size: int) -> int:
    """How many frames of an array are not whole, if only its first `size` bytes are stored."""
    frames, frame_bytes = prod(shape[:-2]), prod(shape[-2:]) * dtype.itemsize
    return max(frames - max(size, 0) // frame_bytes, 0) if frame_bytes else 0


def mapped(
    path: Path, offset: int, dtype: Any, shape: tuple[int, ...], *, lost: int, order: Any = "C"
) -> Reader:
    """A reader of an uncompressed array. Each read maps it anew, so no pages stay resident."""
    if lost:
        shape = (prod(shape[:-2]) - lost, *shape[-2:])
    native = np.dtype(dtype).newbyteorder("=")

    def read(index: Index) -> NDArray:
        return np.array(
            sliced(np.memmap(str(path), dtype, "r", offset, shape, order), index), native
        )

    return read


def choose(path: Path, arrays: list[Cube], extension: int | str | None) -> list[Cube]:
    """The arrays of a file that hold its frames. Raise InputError if that is not plain."""
    images = [one for one in arrays if len(one.shape) > 1 and min(one.shape) > 0]
    if extension is not None and (wanted := str(extension).lower().strip("/")) != "all":
        named = [one for one in images if wanted in (one.names[0], one.names[1].lower())]
        images = named or [one for one in images if series(one.names[1]) == wanted]
    if not images:
        where = "" if extension is None else f" in extension {extension}"
        raise InputError(f"{path}: holds no image{where}, or is truncated")
    if extension is None:
        images = [one for one in images if one.stated > 1] or images
        names = {one.names[1] for one in images}
        one_series = len({(series(one.names[1]), one.shape[-2:]) for one in images}) == 1
        versions = len(names) == 1 and "" not in names and images[0].stated > 1
        if len(images) > 1 and not (one_series and (len(images) > FEW or versions)):
            listed = ", ".join(" ".join(one.names).strip() for one in images[: FEW + 1])
            raise InputError(
                f"{path}: several images may hold the frames ({listed}); set `extension` to a "
                'number or a name, or to "all" if they follow one another in time'
            )
    for image in images:
        if image.stated != max(image.shape[:-2], default=1):
            raise InputError(f"{path}: holds an array {image.shape}, not frames (time, y, x)")
    if not any(image.frames for image in images):
        raise CutOffError(path)
    return images
