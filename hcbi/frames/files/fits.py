"""The images in a FITS file: plain, gzipped or tile-compressed."""

import gzip
import os
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from io import BytesIO
from itertools import count
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.files.cubes import (
    FEW,
    Column,
    Cube,
    CutOffError,
    Handles,
    Index,
    Reader,
    lost_frames,
    mapped,
    sliced,
)
from hcbi.frames.files.listing import fingerprints

# Astropy is the faster on large tiles, but 15 times slower than CFITSIO on a tile for each row.
MANY_TILES = 8
BLOCK_BYTES = 2880


class _Part(NamedTuple):
    """A header, where its data start, how many bytes are stored from there, and if too few."""

    header: fits.Header
    start: int
    stored: int
    cut: bool


def fits_arrays(path: Path) -> Iterator[Cube]:
    """The images of a FITS file. Only headers are read."""
    parts = list(_parts(path))
    # A keyword of the whole file may be in any of its first headers.
    others = [part.header for part in parts[: FEW + 1]]
    columns: list[Column] = []
    for number, part in enumerate(parts):
        header = part.header
        if header.get("XTENSION", "IMAGE") == "IMAGE" or header.get("ZIMAGE"):
            cube = _image(path, number, part)
            yield cube._replace(headers=(header, *others), columns=columns)
            if len(cube.shape) == 1 and cube.names[1] and not part.cut:
                read = partial(_column, path, number, None)
                columns.append(Column(cube.names[1], cube.shape[0], read))
        elif not part.cut:
            for n in range(1, header.get("TFIELDS", 0) + 1):
                name = str(header.get(f"TTYPE{n}"))
                columns.append(Column(name, header["NAXIS2"], partial(_column, path, number, name)))


def _parts(path: Path) -> Iterator[_Part]:
    """The file's headers, as far as they are whole."""
    zipped, end = _is_zipped(path), path.stat().st_size
    with gzip.open(path) if zipped else path.open("rb") as stream:
        if stream.read(6) != b"SIMPLE":
            raise InputError(f"{path}: not a readable FITS, NumPy, HDF5 or SER file")
        stream.seek(0)
        for number in count():
            try:
                header = fits.Header.fromfile(stream)
            except (OSError, ValueError, EOFError):
                if _upcoming(stream, stream.tell()):
                    raise
                if not number:
                    raise CutOffError(path) from None
                return
            start, size = stream.tell(), header.data_size
            stop = start + size + -size % BLOCK_BYTES
            if zipped and _ends_at(path, stop):
                yield _Part(header, start, size, False)
                return
            upcoming = _upcoming(stream, stop)
            if zipped:
                end = stream.tell()
            yield _Part(header, start, end - start, end - start < size)
            if not upcoming.startswith(b"X"):
                return


def _upcoming(stream: Any, place: int) -> bytes:
    """Go on to `place`, and give the bytes that come next, if any."""
    try:
        if not isinstance(stream, gzip.GzipFile):
            stream.seek(place)
        # A gzipped stream that fails to seek does not tell how far it came.
        while stream.tell() < place and stream.read1(min(place - stream.tell(), 2**20)):
            pass
        return stream.peek(8)
    except EOFError:
        return b""


def _is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _ends_at(path: Path, length: int) -> bool:
    """Whether a gzipped file unpacks to `length` bytes. Its trailer saves unpacking it to see."""
    with path.open("rb") as stream:
        stream.seek(-4, os.SEEK_END)
        return int.from_bytes(stream.read(), "little") == length % 2**32


def _column(path: Path, number: int, name: str | None) -> NDArray:
    """A column of a table, or an image that has one axis."""
    from astropy import table

    with fits.open(path, memmap=False) as hdus:
        hdu = hdus[number]
        if name is None:
            return table.Column(hdu.data, unit=hdu.header.get("BUNIT"))
        return table.Table.read(hdu)[name]


def _image(path: Path, number: int, part: _Part) -> Cube:
    header, start, zipped = part.header, part.start, _is_zipped(path)
    tiled = "Z" if header.get("ZIMAGE") else ""
    shape = tuple(header[f"{tiled}NAXIS{n}"] for n in range(header[f"{tiled}NAXIS"], 0, -1))
    name = str(header.get("EXTNAME", "")).replace("COMPRESSED_IMAGE", "")
    bits = header[f"{tiled}BITPIX"]
    dtype = np.dtype("u1" if bits == 8 else f">{'i' if bits > 0 else 'f'}{abs(bits) // 8}")
    blank = header.get("BLANK", header.get("ZBLANK")) if bits > 0 else None
    scale, zero = header.get("BSCALE", 1), header.get("BZERO", 0)
    # Astropy reads no tile of a file that was cut off.
    by_cfitsio = tiled and (part.cut or header["NAXIS2"] > MANY_TILES * prod(shape[:-2]))
    lost = lost_frames(shape, dtype, part.stored) if part.cut else 0

    def open_(handles: Handles) -> Reader:
        stored: Reader
        if by_cfitsio and not zipped:
            hdu = handles.get(_with_cfitsio, path)[number]
            hdu.ignore_scaling, hdu.shape = True, shape
            stored = partial(sliced, hdu)
        elif tiled:
            stored = partial(sliced, handles.get(_with_astropy, path)[number].section)
        elif zipped:
            stored = partial(_unzip, path, start, dtype, shape[-2:])
        else:
            stored = mapped(path, start, dtype, shape, lost=lost)
        return lambda index: _physical(stored(index), scale, zero, blank)

    cube = Cube((str(number), name), shape, open_, lost)
    return cube._replace(lost=_unreadable_frames(cube)) if tiled and part.cut else cube


def _unreadable_frames(cube: Cube) -> int:
    """How many frames at the end of a compressed cube lack tiles."""

    def unreadable(frame: int) -> bool:
        try:
            with Handles() as handles:
                rows, columns = (slice(0, side) for side in cube.shape[-2:])
                cube.open(handles)((slice(frame, frame + 1), rows, columns))
        except (OSError, LookupError, EOFError, TypeError):
            return True
        return False

    return cube.stated - bisect(range(cube.stated), False, key=unreadable)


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
    stream, size = _seekable(path, fingerprints([path])), frame[0] * frame[1] * dtype.itemsize
    stream.seek(start + time.start * size)
    frames = (np.frombuffer(stream.read(size), dtype) for _ in range(time.start, time.stop))
    return np.array([one.reshape(frame)[rows, columns].astype(dtype.type) for one in frames])


@lru_cache(2)
def _seekable(path: Path, fingerprint: object) -> Any:
    """A gzipped file that keeps the points it has passed, so that it need not start again."""
    from indexed_gzip import IndexedGzipFile

    if path.stat().st_size < 2**20:
        content = BytesIO()
        # Piece by piece, so that a file that was cut off gives all that it holds.
        with gzip.open(path) as stream, suppress(EOFError):
            while piece := stream.read1():
                content.write(piece)
        return content
    return IndexedGzipFile(str(path), spacing=2**21, buffer_size=2**20)
