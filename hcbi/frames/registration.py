"""Find the star's core in each frame, and follow it through the frames where it breaks up."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from hcbi.frames.fourier import regrid
from hcbi.frames.stars import BRIGHT, Stars, find_stars

PEAKS = 4
# A peak lower than this share of the frame's highest is never taken for the core.
CONTENDER = 0.4
# The price of a jump of λ/D or more between frames, in the logarithm of the peak's height.
JUMP_COST = 1.5
# A core is fragmented if another peak reaches this share of its height.
RIVAL = 0.7
# Registration allows for a second star from this S/N on.
STAR_SNR = 5


def smooth(frames: NDArray[np.float32], sampling: float) -> NDArray[np.float32]:
    """Frames (time, y, x) under a Gaussian as wide as the core: the matched filter."""
    return ndimage.gaussian_filter(frames, 0.4 * sampling, axes=(1, 2), truncate=3)


def matched(frames: NDArray[np.float32], sampling: float, stars: Stars | None) -> NDArray:
    """Frames (time, y, x) under the matched filter of all their `stars`.

    Its highest peak lies on the first star, even if another is as bright.
    """
    smoothed = smooth(frames, sampling)
    if stars is None:
        return smoothed
    total = smoothed.copy()
    for offset, contrast in zip(stars.offsets, stars.contrasts, strict=True):
        moved = ndimage.shift(smoothed, (0, -offset.imag, -offset.real), order=1, mode="nearest")
        total += np.float32(contrast) * moved
    return total / np.float32(1 + np.sum(stars.contrasts**2))


def bright_stars(frames: NDArray[np.float32], sampling: float) -> Stars | None:
    """The stars of frames (time, y, x) that are not registered; None if one outshines all else."""
    smoothed = smooth(frames, sampling)
    places, heights = find_peaks(smoothed)
    origins, shape = places[:, 0] - places[heights[:, 0].argmax(), 0], frames.shape[1:]
    if np.quantile(heights[:, 1] / heights[:, 0], 0.9) > CONTENDER:
        # The highest peak may be either star. The whole pattern fits in only one place.
        spectra = fft.rfft2(smoothed - smooth(smoothed, 4 * sampling))
        overlap = fft.irfft2(spectra * spectra[heights[:, 0].argmax()].conj(), shape)
        origins = find_peaks(fft.fftshift(overlap, (1, 2)))[0][:, 0] - np.array(shape[::-1]) // 2
    image = regrid(frames, origins, (shape[0], shape[1])).mean(0, dtype=float)
    return find_stars(image, sampling, snr=STAR_SNR, faintest=BRIGHT)


def find_peaks(smoothed: NDArray[np.float32]) -> tuple[NDArray, NDArray]:
    """The highest local maxima of each frame, highest first.

    Returns
    -------
    places : ndarray, (time, PEAKS, 2)
        (x, y) to a fraction of a pixel.
    heights : ndarray, (time, PEAKS)
        Positive, and next to zero where the frame has too few maxima.
    """
    rows = np.maximum(np.maximum(smoothed[:, :-2], smoothed[:, 2:]), smoothed[:, 1:-1])
    highest = np.maximum(np.maximum(rows[..., :-2], rows[..., 2:]), rows[..., 1:-1])
    maxima = np.where(smoothed[:, 1:-1, 1:-1] == highest, highest, 0).reshape(len(smoothed), -1)
    t = np.arange(len(smoothed))
    places, heights = np.empty((t.size, PEAKS, 2)), np.empty((t.size, PEAKS))
    for rank in range(PEAKS):
        index = maxima.argmax(1)
        heights[:, rank] = np.maximum(maxima[t, index], 1e-9)
        maxima[t, index] = 0
        y, x = np.add(np.unravel_index(index, highest.shape[1:]), 1)
        steps = np.array([[-1], [0], [1]])
        cuts = np.array([smoothed[t, y, x + steps], smoothed[t, y + steps, x]], float)
        # The top of the Gaussian through three samples.
        before, top, after = np.log(np.maximum(cuts, 1e-9)).swapaxes(0, 1)
        offset = 0.5 * (after - before) / np.maximum(2 * top - before - after, 1e-9)
        places[:, rank] = ([x, y] + np.clip(offset, -0.5, 0.5)).T
    return places, heights


def follow_core(places: NDArray, heights: NDArray, sampling: float) -> NDArray[np.intp]:
    """Which of each frame's peaks is the core: the highest, unless that would make it hop.

    In poor seeing a speckle can outshine the core for some frames. This is the Viterbi path that
    weighs the peaks' heights against the jumps between them.
    """
    ratio = heights / heights[:, :1]
    costs = np.where(ratio > CONTENDER, -np.log(ratio), np.inf)
    choice = np.zeros(len(costs), np.intp)
    if not np.isfinite(costs[:, 1:]).any():
        return choice
    total, came_from = costs[0], np.zeros(costs.shape, np.intp)
    for t in range(1, len(costs)):
        jumps = ((places[t, :, None] - places[t - 1]) ** 2).sum(-1) / sampling**2
        routes = total + JUMP_COST * np.minimum(jumps, 1)
        came_from[t] = routes.argmin(1)
        total = routes.min(1) + costs[t]
    choice[-1] = total.argmin()
    for t in range(len(costs) - 1, 0, -1):
        choice[t - 1] = came_from[t, choice[t]]
    return choice


def fragmented(heights: NDArray, choice: NDArray[np.intp], selection: float) -> NDArray[np.bool_]:
    """The frames whose core has a rival, and is below `selection` times the median core.

    Either sign alone is harmless: a close pair always has a rival, and a cloud dims a whole core.
    """
    t = np.arange(len(choice))
    core, rival = heights[t, choice], heights[t, (choice == 0).astype(int)]
    return (core < selection * np.median(core)) & (rival > RIVAL * core)
