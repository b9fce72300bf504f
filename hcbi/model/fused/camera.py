"""`make_frames` as one float32 operator, over blocks of frames that fit in cache."""

from collections.abc import Callable

import numpy as np
from numpy import float32 as f4
from numpy.typing import NDArray

from hcbi.model.fused.convolution import Convolution
from hcbi.model.grid import Grid
from hcbi.model.operators import Differentiable, Point, domain

BLOCK = 6
Parts = dict[str, NDArray]


class FusedCamera(Differentiable):
    """From "psf", "sky", "floor" and "alpha" to frames in electrons, (time, y, x).

    `each` is a `map`, which may run the blocks on threads.
    """

    def __init__(self, grid: Grid, each: Callable = map) -> None:
        cube, image = domain(grid.frames, grid.side, grid.side), domain(grid.side, grid.side)
        super().__init__({"psf": cube, "sky": image, "floor": image, "alpha": cube[:1]}, cube)
        self.convolution, self.each = Convolution(grid), each
        self.blocks = [slice(t, t + BLOCK) for t in range(0, grid.frames, BLOCK)]

    def at(self, x: Parts, *, derivatives: bool) -> Point:
        convolution, flux = self.convolution, np.exp(2 * x["alpha"]).astype(f4)[:, None, None]
        transfer, floor, spectra = convolution.transfer(x["sky"]), x["floor"].astype(f4), {}
        frames = np.empty(self.target.shape, f4)

        def expose(at: slice) -> None:
            spectrum = convolution.spectrum(x["psf"][at])
            frames[at] = flux[at] * (convolution.frames(spectrum * transfer) + floor)
            if derivatives:
                spectra[at.start] = spectrum

        def tangent(step: Parts) -> NDArray:
            out, more = np.empty_like(frames), step["floor"].astype(f4)
            sky, brighter = convolution.transfer(step["sky"]), 2 * step["alpha"].astype(f4)

            def job(at: slice) -> None:
                change = convolution.spectrum(step["psf"][at])
                change *= transfer
                change += spectra[at.start] * sky
                out[at] = flux[at] * (convolution.frames(change) + more)
                out[at] += brighter[at, None, None] * frames[at]

            list(self.each(job, self.blocks))
            return out

        def pullback(slope: NDArray) -> Parts:
            psf, alpha, back = np.empty_like(frames), np.empty(len(frames)), transfer.conj()

            def job(at: slice) -> tuple[NDArray, NDArray]:
                scaled = np.multiply(flux[at], slope[at], dtype=f4)
                residual = convolution.spectrum(scaled)
                sky = (spectra[at.start].conj() * residual).sum(0)
                residual *= back
                psf[at] = convolution.frames(residual)
                alpha[at] = 2 * np.einsum("tyx,tyx->t", slope[at], frames[at])
                return sky, scaled.sum(0)

            sky, total = (np.sum(x, 0) for x in zip(*self.each(job, self.blocks), strict=True))
            images = {"sky": convolution.transfer_adjoint(sky), "floor": total}
            return {k: np.asarray(v, float) for k, v in images.items()} | {
                "psf": psf,
                "alpha": alpha,
            }

        list(self.each(expose, self.blocks))
        return Point(frames, tangent, pullback)
