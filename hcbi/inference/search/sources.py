"""Point sources: found at peaks of the score.

Sources are rows of (dx, dy, contrast), with offsets from the star in pixels.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hcbi.inference.newton import best_latents
from hcbi.inference.observed import Observed
from hcbi.inference.search.evidence import (
    Evidence,
    SnrMaps,
    at_sources,
    sky_energy,
    snr_maps,
    weigh,
)
from hcbi.inference.search.first_guess import Guess
from hcbi.model.fused.convolution import Convolution
from hcbi.model.grid import Grid
from hcbi.model.object import Render, make_sources, render
from hcbi.model.operators import evaluate

TRIAL_ABOVE, MEASURE_ABOVE = 3.5, 4.5  # S/N in the mean frame, and in the finished map
MOST_SOURCES = 100
BROAD_SIGMA = 5.0  # λ/D


class Thresholds(NamedTuple):
    """The S/N for a source to enter the model.

    A false source can take a static speckle's place and then look ever more significant, so only
    unmistakable ones enter from the `mean` frame, or from the score for `sure`. Fainter ones wait
    for a cold score, and enter on `trial`. Only those stay that earn the S/N `kept`.
    """

    mean: float = 10.0
    sure: float = 8.0
    trial: float = 3.0
    kept: float = 5.0

    @classmethod
    def of(cls, guess: Guess) -> "Thresholds":
        """In long exposures the static aberration mimics whatever is late."""
        return cls(4.4, *[MEASURE_ABOVE] * 3) if guess.blurred else cls()


def at_peaks(image: NDArray, sources: NDArray) -> NDArray:
    """The values at the sources of an image that is as sharp as the PSF."""
    return ndimage.map_coordinates(image, sources.T[1::-1] + len(image) // 2, mode="nearest")


def heights(sources: NDArray, found: SnrMaps) -> NDArray:
    """The S/N of fitted sources, with what they have left in the maps."""
    return sources[:, 2] / at_sources(found.error, sources) + at_sources(found.residual, sources)


def in_place(sources: NDArray, grid: Grid, inner_radius: float) -> NDArray[np.bool_]:
    """Which sources lie in the searched field. Of two that have merged, the older does."""
    places = sources[:, 0] + 1j * sources[:, 1]
    merged = np.tril(abs(places[:, None] - places) < 0.7 * grid.instrument.sampling, -1).any(1)
    return grid.searched(places.real, places.imag, inner_radius) & ~merged


def revise(
    sources: NDArray, found: SnrMaps, grid: Grid, inner_radius: float, least: float
) -> tuple[NDArray[np.bool_], NDArray]:
    """Which of the sources to keep, and new ones where the residual's S/N exceeds `least`."""
    sampling = grid.instrument.sampling
    places = sources[:, 0] + 1j * sources[:, 1]
    keep = (heights(sources, found) > min(least / 2, 4)) & in_place(sources, grid, inner_radius)
    pixels = np.arange(grid.side) - grid.side // 2
    snr = np.where(grid.searched(pixels, pixels[:, None], inner_radius), found.residual, 0)
    peaks = snr == ndimage.maximum_filter(snr, 2 * round(1.5 * sampling) + 1)
    # The rings and speckles of a bright source vanish once it is fitted, so the bright go first.
    peaks &= snr > max(least, 0.15 * snr.max())
    y, x = np.array(sorted(np.argwhere(peaks), key=lambda at: -snr[*at]), int).reshape(-1, 2).T
    contrast = 0.8 * (snr * found.error)[y, x]
    new = np.column_stack([x - grid.side // 2, y - grid.side // 2, contrast])
    apart = (abs((new[:, 0] + 1j * new[:, 1])[:, None] - places) > 1.2 * sampling).all(1)
    return keep, new[apart][: MOST_SOURCES - keep.sum()]


def plain_sources(observed: Observed, guess: Guess, inner_radius: float, least: float) -> NDArray:
    """The sources that stand out in the mean frame, with an S/N above `least`.

    They are in the model from the start, or the static aberration would learn to mimic them.
    """
    grid, convolution, sources = observed.grid, Convolution(observed.grid), np.zeros((0, 3))
    core = grid.radius < 0.8
    scale = 1.0 if grid.instrument.mask else observed.image[core].sum() / guess.image[core].sum()
    psf = scale * guess.psf
    halo = guess.image if grid.instrument.mask else psf
    spectrum, weight = convolution.spectrum(psf), observed.weight.sum(0)
    # In a smooth halo the sources raise the very scatter that judges them, so they are fitted on
    # trial first. Among speckles that would peel off the speckles.
    trial = min(least, TRIAL_ABOVE) if guess.blurred else least
    for last in np.arange(10) >= 7:
        passed = grid.throughput * render(sources, grid.side)
        companions = convolution.frames(spectrum * convolution.transfer(passed))
        residual = observed.image - companions - scale * guess.image
        residual -= observed.profile(np.clip(residual, -halo, halo))[grid.rings]
        precision = weight / (halo.clip(0) + grid.read_variance)
        cubes = (x[None] for x in (psf, precision * residual, precision))
        evidence = Evidence(*weigh(convolution, *cubes)).behind(grid)
        if len(sources):
            sources = stepped(sources, render(sources, grid.side), evidence, psf[None], grid)
        stars = np.vstack([guess.stars, sources])
        found = snr_maps(evidence, grid, stars=stars)
        keep, new = revise(sources, found, grid, inner_radius, trial)
        distance = np.linalg.norm(new[:, None, :2] - guess.stars[:, :2], axis=-1)
        new = new[(distance > 2 * grid.instrument.sampling).all(1)]
        sources = np.vstack([sources[keep], new[: 0 if last else 1 + int(keep.sum())]])
    return np.vstack(
        [guess.stars, sources[sources[:, 2] > least * at_sources(found.error, sources)]]
    )


def stepped(
    sources: NDArray, shown: NDArray, evidence: Evidence, stars: NDArray, grid: Grid, steps: int = 1
) -> NDArray:
    """The sources after Newton `steps` on the `evidence` that was left by the `shown` image.

    `stars` are some of the PSFs, (time, y, x).
    """
    if not len(sources):
        return sources
    # A halo that is not quite the guessed one would otherwise pull on every source.
    broad = ndimage.gaussian_filter(evidence.score, BROAD_SIGMA * grid.instrument.sampling)
    evidence, rows = evidence._replace(score=evidence.score - broad), make_sources(sources)
    energy = sky_energy(evidence, stars, shown) @ Render(len(sources), grid.side) @ rows
    step = best_latents(energy, {}, steps=steps, directions=10)["sources"]
    return evaluate(rows, {"sources": step.clip(-0.6, 0.6)})
