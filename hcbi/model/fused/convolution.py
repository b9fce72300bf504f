"""Eq. 1's convolution in float32, on frames padded so that nothing wraps around."""

import numpy as np
from ducc0.fft import c2c, c2r, r2c
from numpy.typing import NDArray

from hcbi.model.grid import Grid

BLOCK = 8


class Convolution:
    """Fourier transforms between frames (..., y, x) and their padded spectra (..., ky, kx)."""

    def __init__(self, grid: Grid) -> None:
        self.side, self.size = grid.side, grid.padded
        self._kernel = grid.detector_transfer[:, : self.size // 2 + 1].astype(np.complex64)

    def spectrum(self, frames: NDArray) -> NDArray[np.complex64]:
        lead = frames.shape[:-2]
        rows = np.zeros((*lead, self.side, self.size), np.float32)
        rows[..., : self.side] = frames
        out = np.zeros((*lead, self.size, self.size // 2 + 1), np.complex64)
        r2c(rows, axes=(-1,), out=out[..., : self.side, :])
        return c2c(out, axes=(-2,), out=out)

    def frames(self, spectrum: NDArray[np.complex64]) -> NDArray[np.float32]:
        """The inverse of `spectrum`. Overwrites its argument."""
        c2c(spectrum, axes=(-2,), forward=False, inorm=2, out=spectrum)
        rows = spectrum[..., : self.side, :]
        return c2r(rows, axes=(-1,), lastsize=self.size, forward=False, inorm=2)[..., : self.side]

    def __call__(self, frames: NDArray, transfer: NDArray) -> NDArray[np.float32]:
        """Frames (time, y, x) under a `transfer`, a few at a time to stay in the cache."""
        out = np.empty(frames.shape, np.float32)
        for t in range(0, len(frames), BLOCK):
            out[t : t + BLOCK] = self.frames(self.spectrum(frames[t : t + BLOCK]) * transfer)
        return out

    def transfer(self, sky: NDArray, *, pixels: bool = True) -> NDArray[np.complex64]:
        """What multiplies a PSF's spectrum to give the frame of `sky`, as the `pixels` blur it."""
        return self.spectrum(sky) * (self._kernel if pixels else self._kernel / abs(self._kernel))

    def transfer_adjoint(self, spectrum: NDArray[np.complex64]) -> NDArray[np.float32]:
        """From Σ conj(PSF spectrum) × residual spectrum to the gradient on the sky."""
        return self.frames(spectrum * self._kernel.conj())
