"""The arrays in a file of each format, which its suffix tells."""

import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hcbi.errors import InputError
from hcbi.frames.cubes import Cube, Handles, Reader, mapped, sliced
from hcbi.frames.fits import fits_arrays
from hcbi.frames.listing import natural

SER_HEADER = 178


def arrays_in(path: Path) -> list[Cube]:
    """The arrays of numbers in a file, in their order. None of their data is kept."""
    known = {".npy": _numpy, ".ser": _ser, ".h5": _hdf5, ".hdf": _hdf5, ".hdf5": _hdf5}
    return list(known.get(path.suffix.lower(), fits_arrays)(path))


def _numpy(path: Path) -> Iterator[Cube]:
    array = np.lib.format.open_memmap(path, "r")
    if array.dtype.kind in "biuf":
        order = "F" if np.isfortran(array) else "C"
        read = mapped(path, array.offset, array.dtype, array.shape, order)
        yield Cube(("0", ""), array.shape, lambda _: read)


def _ser(path: Path) -> Iterator[Cube]:
    with path.open("rb") as stream:
        colour, _, width, height, bits, frames = struct.unpack("<18x6i", stream.read(42))
    if not (0 < bits <= 16 and min(width, height, frames) > 0):
        raise InputError(f"{path}: not a readable SER file (its header lists no frames)")
    if colour:
        raise InputError(f"{path}: a colour video; the frames must be monochrome")
    shape, first = (frames, height, width), np.s_[0:1, 0:height, 0:width]
    # Programs disagree on what the header's byte-order flag means. The right order is the smoother.
    readers = [mapped(path, SER_HEADER, t, shape) for t in (["<u2", ">u2"] if bits > 8 else ["u1"])]
    read = min(readers, key=lambda one: abs(np.diff(one(first).astype(int))).mean())
    yield Cube(("0", ""), shape, lambda _: read)


def _hdf5(path: Path) -> Iterator[Cube]:
    def open_(name: str, handles: Handles) -> Reader:
        return partial(sliced, handles.get(_with_h5py, path)[name])

    names: list[str] = []
    with _with_h5py(path) as file:
        file.visit_links(names.append)
        for number, name in enumerate(sorted(names, key=natural)):
            item = file.get(name)
            if getattr(item, "shape", None) and item.dtype.kind in "biuf":
                yield Cube((str(number), name), item.shape, partial(open_, name))


def _with_h5py(path: Path) -> Any:
    import h5py

    # The cache must hold all the chunks that one frame lies in.
    return h5py.File(path, rdcc_nbytes=2**26, rdcc_nslots=10007)
