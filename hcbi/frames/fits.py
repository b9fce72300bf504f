"""The images in a FITS file: plain, gzipped or tile-compressed."""

import gzip
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.cubes import Cube, Handles, Index, Reader, mapped, sliced
from hcbi.frames.listing import stamps

# Astropy is the faster on large tiles, but 15 times slower than CFITSIO on a tile for each row.
MANY_TILES = 8


def fits_arrays(path: Path) -> Iterator[Cube]:
    """The images of a FITS file. Only headers are read."""
    zipped, size = path.suffix.lower() == ".gz", path.stat().st_size
    with gzip.open(path) if zipped else path.open("rb") as stream:
        if stream.read(6) != b"SIMPLE":
            raise InputError(f"{path}: not a readable FITS, NumPy, HDF5 or SER file")
        stream.seek(0)
        for number in count():
            header = fits.Header.fromfile(stream)
            start, length = stream.tell(), header.data_size_padded
            if not zipped and start + header.data_size > size:
                raise InputError(f"{path}: truncated; its last frame cannot be read")
            if header.get("XTENSION", "IMAGE") == "IMAGE" or header.get("ZIMAGE"):
                yield _image(path, number, header, start, zipped)
            if zipped and _ends_at(path, start + length):
                return
            stream.seek(start + length)
            if not stream.peek(8).startswith(b"X"):
                if zipped and stream.tell() < start + header.data_size:
                    raise InputError(f"{path}: truncated; its last frame cannot be read")
                return


def _ends_at(path: Path, length: int) -> bool:
    """Whether a gzipped file unpacks to `length` bytes. Its trailer saves unpacking it to see."""
    with path.open("rb") as stream:
        stream.seek(-4, os.SEEK_END)
        return int.from_bytes(stream.read(), "little") == length % 2**32


def _image(path: Path, number: int, header: fits.Header, start: int, zipped: bool) -> Cube:
    tiled = "Z" if header.get("ZIMAGE") else ""
    shape = tuple(header[f"{tiled}NAXIS{n}"] for n in range(header[f"{tiled}NAXIS"], 0, -1))
    name = str(header.get("EXTNAME", "")).replace("COMPRESSED_IMAGE", "")
    bits = header[f"{tiled}BITPIX"]
    dtype = np.dtype("u1" if bits == 8 else f">{'i' if bits > 0 else 'f'}{abs(bits) // 8}")
    blank = header.get("BLANK", header.get("ZBLANK")) if bits > 0 else None
    scale, zero = header.get("BSCALE", 1), header.get("BZERO", 0)
    rows_tiled = tiled and header["NAXIS2"] > MANY_TILES * np.prod(shape[:-2])

    def open_(handles: Handles) -> Reader:
        stored: Reader
        if rows_tiled and not zipped:
            hdu = handles.get(_with_cfitsio, path)[number]
            hdu.ignore_scaling, hdu.shape = True, shape
            stored = partial(sliced, hdu)
        elif tiled:
            stored = partial(sliced, handles.get(_with_astropy, path)[number].section)
        elif zipped:
            stored = partial(_unzip, path, start, dtype, shape[-2:])
        else:
            stored = mapped(path, start, dtype, shape)
        return lambda index: _physical(stored(index), scale, zero, blank)

    return Cube((str(number), name), shape, open_)


def _physical(stored: NDArray, scale: float, zero: float, blank: int | None) -> NDArray:
    """Values from stored numbers. Unsigned integers stay integers, which tells their full scale."""
    values = stored
    if stored.dtype.kind == "i" and scale == 1 and zero == -np.iinfo(stored.dtype).min:
        values = (stored ^ -int(zero)).view(f"u{stored.itemsize}")
    elif (scale, zero) != (1, 0):
        values = stored.astype(np.result_type(stored, np.float32)) * scale + zero
    if blank is not None and (undefined := stored == blank).any():
        values = np.where(undefined, np.float32("nan"), values)
    return values


def _with_astropy(path: Path) -> fits.HDUList:
    return fits.open(path, memmap=False, do_not_scale_image_data=True)


@contextmanager
def _with_cfitsio(path: Path) -> Iterator[Any]:
    import fitsio

    # CFITSIO would take brackets or a plus in the file's own name for instructions.
    with path.open("rb") as stream, fitsio.FITS(f"/dev/fd/{stream.fileno()}") as hdus:
        yield hdus


def _unzip(
    path: Path, start: int, dtype: np.dtype, frame: tuple[int, ...], index: Index
) -> NDArray:
    time, rows, columns = index
    stream, size = _seekable(path, stamps([path])), frame[0] * frame[1] * dtype.itemsize
    stream.seek(start + time.start * size)
    frames = (np.frombuffer(stream.read(size), dtype) for _ in range(time.start, time.stop))
    return np.array([one.reshape(frame)[rows, columns].astype(dtype.type) for one in frames])


@lru_cache(2)
def _seekable(path: Path, stamp: object) -> Any:
    """A gzipped file that keeps the points it has passed, so that it need not start again."""
    from indexed_gzip import IndexedGzipFile

    if path.stat().st_size < 2**20:
        return BytesIO(gzip.decompress(path.read_bytes()))
    return IndexedGzipFile(str(path), spacing=2**21, buffer_size=2**20)
