"""Where the star is behind a mask, from its speckles, which all move with it.

Successive frames show nearly the same speckles, which tells each step. The static speckles tell
each frame's place less well, but without drift. Speckles come in pairs about the star, which tells
its own.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, linalg, ndimage

#: The speckles are followed up to so many λ/D from the middle of the halo.
REACH = 24.0
#: The star is sought within so many λ/D of where it is expected.
SEARCHED = 6.0
#: A correlation counts from so many times the scatter of those at other shifts.
SIGNIFICANT = 4.0
#: What is narrower than so many λ/D is no part of the halo.
MEDIAN_WIDTH = 7.0
PASSES = 3


def halo_middle(image: NDArray, sampling: float) -> NDArray[np.float64]:
    """The place (x, y) of the middle of the halo in a mean frame, to a few λ/D."""
    # The median and the root keep a bright companion or spot from outweighing the halo.
    step = max(int(sampling), 1)
    typical = ndimage.median_filter(
        image[::step, ::step], round(MEDIAN_WIDTH * sampling / step) | 1
    )
    image = typical.repeat(step, 0).repeat(step, 1)[: image.shape[0], : image.shape[1]]
    light = np.sqrt((image - np.quantile(image, 0.1)).clip(0))
    light = ndimage.gaussian_filter(light, 3 * sampling, mode="constant")
    return np.array(ndimage.center_of_mass((light - 0.7 * light.max()).clip(0))[::-1])


class Speckles:
    """The speckle patterns of `frames`, (time, y, x), with so many pixels per λ/D."""

    def __init__(self, frames: NDArray[np.float32], sampling: float) -> None:
        self._shape, self._sampling = frames.shape[1:], sampling
        ripples = frames - ndimage.gaussian_filter(frames, sampling, axes=(1, 2), truncate=3)
        # Every part of the halo has an equal say.
        power = ndimage.gaussian_filter(np.square(ripples).mean(0), 1.5 * sampling)
        from scipy.signal.windows import tukey  # Slow to import, and only needed behind a mask.

        taper = np.outer(*(tukey(side, 0.25) for side in self._shape))
        ripples *= (taper / np.sqrt(power + 1e-6 * power.max() + 1e-30)).astype(np.float32)
        self._fy, self._fx = fft.fftfreq(self._shape[0]), fft.rfftfreq(self._shape[1])
        matched = np.exp(
            -2 * (np.pi * 0.25 * sampling * np.hypot(self._fy[:, None], self._fx)) ** 2
        )
        self._spectra = fft.rfft2(ripples) * matched.astype(np.float32)

    def _aligned(self, track: NDArray) -> NDArray[np.complex64]:
        across, up = (
            np.exp(2j * np.pi * np.outer(x, f)).astype(np.complex64)
            for x, f in zip(track.T, (self._fx, self._fy), strict=True)
        )
        return self._spectra * up[:, :, None] * across[:, None]

    def track(self) -> NDArray[np.float64]:
        """Each frame's shift (dx, dy) in pixels, about their mean."""
        count, reach = len(self._spectra), SEARCHED * self._sampling
        track = np.zeros((count, 2))
        for _ in range(PASSES * (count > 1)):
            spectra = self._aligned(track)
            steps, sure = self._summits(spectra[1:] * spectra[:-1].conj(), reach)
            places, weights = self._summits(spectra * (spectra.sum(0) - spectra).conj(), reach)
            # A frame that tells nothing goes with its neighbours.
            sure, weights = sure + 1e-3, weights + 1e-6
            right = weights[:, None] * places - np.diff(sure[:, None] * steps, 1, 0, 0, 0)
            diagonal = weights + np.append(sure, 0) + np.append(0, sure)
            track += linalg.solveh_banded([np.append(0, -sure), diagonal], right)
        return track - track.mean(0)

    def centre(self, track: NDArray, near: NDArray) -> NDArray[np.float64] | None:
        """The place (x, y), `near` another, about which the frames are symmetric, if any."""
        spectra, place = self._aligned(track), np.array(near, float)
        # Static speckles do not average down, and would drown what the moving ones show.
        parts = np.square(spectra.mean(0)), np.square(spectra - spectra.mean(0)).sum(0)
        images = [fft.irfft2(part, self._shape) for part in parts]
        pairs = sum(
            part * abs(image).max() / (np.median(abs(image)) ** 2 + 1e-300)
            for part, image in zip(parts, images, strict=True)
        )
        for reach in (2 * SEARCHED * self._sampling, 1, 1):
            # A pattern's convolution with itself peaks at twice its centre.
            ramp = np.exp(4j * np.pi * (self._fy[:, None] * place[1] + self._fx * place[0]))
            (shift,), (weight,) = self._summits((pairs * ramp)[None], reach)
            place += shift / 2
        return place if weight else None

    def _summits(self, spectra: NDArray, reach: float) -> tuple[NDArray, NDArray]:
        """The shifts (dx, dy) within `reach` at which correlations peak, and their weights."""
        half = int(min(reach + 1, min(self._shape) / 2 - 1))
        lags, t = np.arange(-half, half + 1), np.arange(len(spectra))
        whole = fft.irfft2(spectra, self._shape)
        near = whole[:, lags[:, None], lags]
        inner = near[:, 1:-1, 1:-1]
        y, x = np.add(np.unravel_index(inner.reshape(len(t), -1).argmax(1), inner.shape[1:]), 1)
        beside = np.array([[-1], [0], [1]])
        before, top, after = np.stack([near[t, y, x + beside], near[t, y + beside, x]], 1)
        parts = 0.5 * (after - before) / np.maximum(2 * top - before - after, 1e-30)
        heights = top[0] / (1.48 * np.median(abs(whole[:, ::3, ::3]), (1, 2)) + 1e-30)
        return (lags[[x, y]] + parts.clip(-0.5, 0.5)).T, (heights > SIGNIFICANT) * heights**2
