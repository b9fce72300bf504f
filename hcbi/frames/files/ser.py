"""The frames and time stamps of a SER video."""

import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.files.cubes import Column, Cube, CutOffError, Index, lost_frames, mapped

#: Colour, width, height, bits, frames, and the UTC of the start. The byte-order flag is skipped.
HEADER = struct.Struct("<18xi4x4i128xq")
#: A time stamp has 8 bytes, and counts ticks of 100 ns from the year 1.
STAMP_BYTES, TICKS_A_SECOND, TICKS_AT_1970 = 8, 10**7, 621_355_968 * 10**9
#: The layout of the pixels is judged on so many frames that are not blank, out of so many tried.
JUDGED, TRIED = 16, 1000


def ser_arrays(path: Path) -> Iterator[Cube]:
    """The one cube of a SER file."""
    with path.open("rb") as stream:
        colour, width, height, bits, count, start = HEADER.unpack(stream.read(HEADER.size))
    if not (0 < bits <= 16 and min(width, height) > 0):
        raise InputError(f"{path}: not a readable SER file (its header describes no frame)")
    if colour:
        raise InputError(f"{path}: a colour video; the frames must be monochrome")
    size = path.stat().st_size - HEADER.size
    dtype, padded = _layout(path, size, count, (height, width), bits)
    frame_bytes = height * width * dtype.itemsize
    if count <= 0:
        count = _count(path, size, frame_bytes)
    shape = count, height, width
    lost = lost_frames(shape, dtype, size)
    stored = mapped(path, HEADER.size, dtype, shape, lost=lost)

    def read(index: Index) -> NDArray:
        values = stored(index)
        # The type tells the saturation level. Faint frames of 16 bits may only have seemed padded.
        return values.astype(np.uint8) if padded and values.max() < 256 else values

    def trailer() -> NDArray:
        return _unix_seconds(np.fromfile(path, "<i8", offset=HEADER.size + count * frame_bytes))

    stamped = size == count * (frame_bytes + STAMP_BYTES)
    yield Cube(
        ("0", ""),
        shape,
        lambda _: read,
        lost=lost,
        padded=padded,
        headers=({"UNIXTIME": float(_unix_seconds(np.array(start)))},),
        columns=[Column("UNIXTIME", count, trailer)] * stamped,
    )


def _layout(
    path: Path, size: int, count: int, frame: tuple[int, int], bits: int
) -> tuple[np.dtype, bool]:
    """The type of a stored pixel, and whether one of its two bytes is always zero.

    Programs disagree on what the byte-order flag means, and on what to state as the depth of
    8 bits that they pad to 16. So the frames decide.
    """
    frame_bytes = 2 * frame[0] * frame[1]
    # These frames end before any trailer, whatever the depth.
    within = size // (frame_bytes + 2 * STAMP_BYTES) or size // frame_bytes
    numbers = np.random.default_rng(0).permutation(min(within, count) if count > 0 else within)
    tried = (
        np.fromfile(path, "<u2", frame_bytes // 2, offset=HEADER.size + frame_bytes * number)
        for number in numbers[:TRIED].tolist()
    )
    bits_set, roughness = 0, {"<u2": 0.0, ">u2": 0.0}
    for pixels in islice(filter(np.ptp, tried), JUDGED):
        bits_set |= int(np.bitwise_or.reduce(pixels))
        for order in roughness:
            roughness[order] += abs(np.diff(pixels.view(order).astype(np.int32))).mean()
    padded = bool(bits_set & 0xFF) != bool(bits_set >> 8)
    # The right order is the smoother. It puts 8 padded bits into the low byte.
    return np.dtype(
        min(roughness, key=roughness.__getitem__) if bits > 8 or padded else "u1"
    ), padded


def _count(path: Path, size: int, frame_bytes: int) -> int:
    """The number of frames, where the program stopped before it wrote that into the header."""
    if size < frame_bytes:
        raise CutOffError(path)
    count, rest = divmod(size, frame_bytes + STAMP_BYTES)
    if not rest:
        last = np.fromfile(path, "<i8", offset=HEADER.size + size - STAMP_BYTES)
        if np.isfinite(_unix_seconds(last)).all():
            return count
    return size // frame_bytes


def _unix_seconds(ticks: NDArray) -> NDArray[np.float64]:
    """Seconds since 1970, and NaN for what is no date from 2000 to 2100, such as 0."""
    # The two highest bits are flags.
    seconds = ((ticks & (2**62 - 1)) - TICKS_AT_1970) / TICKS_A_SECOND
    return np.where((seconds > 9.46e8) & (seconds < 4.1e9), seconds, np.nan)
