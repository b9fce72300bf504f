"""The arrays in a file of each format, which its suffix tells."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcbi.frames.files.cubes import (
    Column,
    Cube,
    CutOffError,
    Handles,
    Reader,
    lost_frames,
    mapped,
    sliced,
)
from hcbi.frames.files.fits import fits_arrays
from hcbi.frames.files.listing import natural
from hcbi.frames.files.ser import ser_arrays


def arrays_in(path: Path) -> list[Cube]:
    """The arrays of numbers in a file, in their order. None of their data is kept."""
    if not path.stat().st_size:
        raise CutOffError(path)
    known = {".npy": _numpy, ".ser": ser_arrays, ".h5": _hdf5, ".hdf": _hdf5, ".hdf5": _hdf5}
    return list(known.get(path.suffix.lower(), fits_arrays)(path))


def _numpy(path: Path) -> Iterator[Cube]:
    npy = np.lib.format
    with path.open("rb") as stream:
        first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
        start = stream.tell()
    if dtype.kind in "biuf":
        lost = lost_frames(shape, dtype, path.stat().st_size - start)
        if lost and fortran:
            # Time runs fastest in such a file, so every frame lacks its end.
            raise CutOffError(path)
        read = mapped(path, start, dtype, shape, lost=lost, order="F" if fortran else "C")
        yield Cube(("0", ""), shape, lambda _: read, lost=lost)


def _hdf5(path: Path) -> Iterator[Cube]:
    def open_(name: str, handles: Handles) -> Reader:
        return partial(sliced, handles.get(_with_h5py, path)[name])

    names: list[str] = []
    columns: list[Column] = []
    with _with_h5py(path) as file:
        file.visit_links(names.append)
        for number, name in enumerate(sorted(names, key=natural)):
            item = file.get(name)
            shape = getattr(item, "shape", None)
            if shape and len(shape) == 1:
                for field in item.dtype.names or [None]:
                    read = partial(_hdf5_column, path, name, field)
                    columns.append(Column(field or name.rpartition("/")[2], shape[0], read))
            elif shape and item.dtype.kind in "biuf":
                yield Cube((str(number), name), shape, partial(open_, name), columns=columns)


def _hdf5_column(path: Path, name: str, field: str | None) -> NDArray:
    from astropy import table

    with _with_h5py(path) as file:
        item = file[name]
        values = item[field or ()]
        unit = None if field else item.attrs.get("units", item.attrs.get("unit"))
        return table.Column(values.astype("S") if values.dtype == object else values, unit=unit)


def _with_h5py(path: Path) -> Any:
    import h5py

    # The cache must hold all the chunks that one frame lies in.
    open_ = partial(h5py.File, path, rdcc_nbytes=2**26, rdcc_nslots=10007)
    try:
        # Many cluster file systems have no locks, and a reader needs none.
        return open_(locking=False)
    except OSError as error:
        # The caller has the file open and locked already, and HDF5 demands the same flags again.
        if "locking flag values don't match" not in str(error):
            raise
        return open_()
