"""Shift and bin frames in Fourier space, where noise stays white and nothing is blurred."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

# A bad pixel masks the new pixels that are nearer than this: those that it dominates.
REACH = 0.7


def regrid(frames: NDArray, origins: NDArray, shape: tuple[int, int]) -> NDArray[np.float32]:
    """Resample frames (time, y, x) on `shape` pixels that span the same field, keeping the flux.

    New pixel (0, 0) of each frame is centred on its row of `origins`, (x, y) in old pixels.
    """
    rows = _regrid_axis(frames, origins[:, 0], shape[1], 2)
    return _regrid_axis(rows, origins[:, 1], shape[0], 1)


def regrid_variance(variance: NDArray, origins: NDArray, shape: tuple[int, int]) -> NDArray:
    """The variance of `regrid`'s result, for independent noise of `variance` (time, y, x)."""
    result = np.empty((len(origins), *shape), np.float32)
    for t, (x, y) in enumerate(origins):
        rows, columns = (
            _regrid_axis(np.eye(old, dtype=np.float32)[None], np.array([origin]), new, 2)[0] ** 2
            for old, origin, new in zip(variance.shape[1:], (y, x), shape, strict=True)
        )
        # Not BLAS, whose sums depend on its threads.
        result[t] = np.einsum("yv,yu->vu", rows, np.einsum("yx,xu->yu", variance[t], columns))
    return result


def regrid_mask(valid: NDArray[np.bool_], origins: NDArray, shape: tuple[int, int]) -> NDArray:
    """The mask of `regrid`'s result: false at bad pixels and wherever the shift wraps around."""
    steps = np.divide(valid.shape[1:], shape)
    inside = []
    for axis, origin in enumerate(origins.T[::-1]):
        source = origin[:, None] + steps[axis] * np.arange(shape[axis])
        inside.append((source > -0.25) & (source < valid.shape[axis + 1] - 0.75))
    mask = inside[0][:, :, None] & inside[1][:, None, :]
    t, y, x = np.unravel_index(np.flatnonzero(~valid), valid.shape)
    y, x = (y - origins[t, 1]) / steps[0], (x - origins[t, 0]) / steps[1]
    for row in (np.ceil(y - REACH), np.floor(y + REACH)):
        for column in (np.ceil(x - REACH), np.floor(x + REACH)):
            seen = (row >= 0) & (row < shape[0]) & (column >= 0) & (column < shape[1])
            mask[t[seen], row[seen].astype(int), column[seen].astype(int)] = False
    return mask


def _regrid_axis(frames: NDArray, origins: NDArray, size: int, axis: int) -> NDArray[np.float32]:
    old = frames.shape[axis]
    modes = np.arange(size // 2 + 1)
    ramp = np.exp(2j * np.pi / old * origins[:, None] * modes)
    if size % 2 == 0:
        # The Nyquist mode is real and holds only noise, whose variance these factors keep.
        ramp[:, -1] = ramp[:, -1] * np.sqrt(2) if size < old else (-1) ** np.rint(origins)
    spectrum = fft.rfft(frames, axis=axis)
    spectrum = spectrum[:, : modes.size] if axis == 1 else spectrum[..., : modes.size]
    spectrum *= np.expand_dims(ramp.astype(np.complex64), 3 - axis)
    return fft.irfft(spectrum, size, axis=axis)
