"""The chain's gradient for a resolved star.

The chain holds all but the star's own PSF still during a round. A star's width changes every
speckle, so it has to be applied at every step.
"""

import numpy as np
from numpy import float32 as f4
from numpy.typing import NDArray
from scipy import fft

from hcbi.inference.gradient import Frames
from hcbi.model.detector import LEAST_VARIANCE
from hcbi.model.fused import kernels
from hcbi.model.fused.kernels import Array
from hcbi.model.fused.optics import fold_frames, unfold_frames

BLOCK = 10


class Resolved:
    """The blur by a `star`'s image, (y, x). It wraps around; the background makes up for that."""

    def __init__(self, star: NDArray) -> None:
        self.side, self.visibility = len(star), fft.rfft2(fft.ifftshift(star).astype(f4))

    def blur(self, folded: Array, *, adjoint: bool = False) -> Array:
        """Of folded frames."""
        spectrum = fft.rfft2(unfold_frames(folded, self.side))
        spectrum *= self.visibility.conj() if adjoint else self.visibility
        return fold_frames(fft.irfft2(spectrum, overwrite_x=True))

    def gradient(
        self, screens: Array, static: Array, frames: Frames, optics: tuple, shading: Array
    ) -> float:
        """`hcbi.inference.gradient.gradient`, with the star's light blurred."""
        work, colours, chi2 = kernels.scratch(optics), len(optics[1]), 0.0
        slopes, fields = (np.empty((BLOCK, colours, *work[n].shape), f4) for n in (2, 3))
        for start in range(0, len(frames.data), BLOCK):
            at = slice(start, start + BLOCK)
            data, weight, background, flux, star, scale, score = (cube[at] for cube in frames)
            waves = list(zip(screens[at], slopes, fields, star, strict=False))
            for screen, slope, wave, psf in waves:
                psf[:] = kernels.psf(screen + static, optics, slope, wave, work)
            seen = self.blur(star)
            total = np.einsum("tqp,tqp->t", weight, seen)[:, None, None] + f4(1e-20)
            factor = flux[:, None, None] / total
            model = np.maximum(factor * seen + background, LEAST_VARIANCE)
            pull = weight * (model - data) / model
            chi2 += float(np.vdot(pull, model - data))
            scale[:] = factor.ravel()
            star *= factor
            score -= pull
            pull -= weight * (np.einsum("tqp,tqp->t", pull, seen)[:, None, None] / total)
            screens[at] = 0
            images = self.blur(factor * pull, adjoint=True)
            for (screen, slope, wave, _), image in zip(waves, images, strict=True):
                kernels.pullback(image, optics, slope, wave, work, screen)
        screens[len(frames.data) :] = 0
        half = optics[2].shape[3]
        kernels.unfold(work[5], 2 * half, 2 * half - 1, half, shading)
        return chi2
