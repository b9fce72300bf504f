"""Companions next to the star in long exposures, with the optics learned from a calibrator.

A long exposure holds no fast speckles that would tell the static aberration from a companion.
But the mean frame is the static PSF convolved with an *even* halo, and a pupil cannot give every
such image the lopsidedness that a companion does. That is the idea of kernel phases. Here the mean
frame is fitted by Gauss-Newton steps, and all that is not a source is marginalised.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, ndimage

from hcbi.inference.search.evidence import Evidence, Significance, significance
from hcbi.inference.search.sources import at_sources
from hcbi.model.grid import Grid
from hcbi.model.mean_frame import TAPER, MeanFrame
from hcbi.model.object import render_slopes

FIELD, RIM = 7.0, 1.2  # λ/D: the fitted square's half-width, and its margin that is not searched
COLOURS = 4  # a broad band's shortest wavelengths set the sharpest detail
MODEL_ERROR = 0.003
TRIAL_ABOVE, KEEP_ABOVE, MOST_TRIALS = 4.0, 7.0, 6
SOURCE_STEP = np.array([0.5, 0.5, 0.1])  # pixels, pixels, contrast


class Near(NamedTuple):
    """What the mean frame says within `radius` pixels of the star. The maps are NaN beyond that.

    They are those of `Significance`. With a radius of zero, it says nothing.
    """

    sources: NDArray = np.zeros((0, 3))
    residual: NDArray | float = np.nan
    error: NDArray | float = np.nan
    radius: float = 0.0

    def holds(self, sources: NDArray) -> NDArray[np.bool_]:
        """Which of some sources lie within the radius."""
        return np.hypot(*sources.T[:2]) < self.radius

    def patch(self, found: Significance) -> Significance:
        """The maps of a whole field, with these in their middle."""
        pairs = (self.residual, found.residual), (self.error, found.error)
        return Significance(*(np.where(np.isnan(inner), outer, inner) for inner, outer in pairs))


@dataclass
class _Fit:
    """Latents are `origin` + `width` × `xi`. `offset` is what the calibrator's fit has left."""

    origin: NDArray
    width: NDArray
    xi: NDArray
    sources: NDArray
    offset: NDArray | float = 0.0


def fit_near(grid: Grid, image: NDArray, calibrator: NDArray, inner_radius: float) -> Near:
    """Find and measure the sources in a mean frame, (y, x) in electrons, given a calibrator's."""
    margin = max(grid.side // 2 - round(FIELD * grid.instrument.sampling), 0)
    square = np.s_[margin : grid.side - margin, margin : grid.side - margin]
    model = MeanFrame(replace(grid, side=grid.side - 2 * margin, colours=COLOURS))
    radius = model.grid.side / 2 - RIM * grid.instrument.sampling
    searched = (model.grid.radius >= inner_radius) & (model.grid.rings < radius)
    # A flat wavefront is a saddle of the likelihood.
    xi = 0.3 * np.random.default_rng(0).standard_normal(model.size) * model.is_phase
    first = _Fit(0 * xi, 1 + 0 * xi, xi, np.zeros((0, 3)))
    first, left, _ = _search(model, first, calibrator[square], searched)
    second = _Fit(first.xi, model.drift, 0 * xi, np.zeros((0, 3)), left)
    second, _, found = _search(model, second, image[square], searched)
    maps = (np.where(model.grid.rings < radius, x, np.nan) for x in (found.residual, found.error))
    residual, error = (np.pad(x, margin, constant_values=np.nan) for x in maps)
    return Near(second.sources, residual, error, radius)


def _search(
    model: MeanFrame, fit: _Fit, image: NDArray, searched: NDArray[np.bool_]
) -> tuple[_Fit, NDArray, Significance]:
    """Add sources one by one. Each raises the scatter that judges it, so is fitted on trial."""
    grid = model.grid
    fit, left, evidence = _converge(model, fit, image, (30, 9, 3, 1, 1, 1))
    found = significance(evidence, grid, absorbed=False)
    for _ in range(MOST_TRIALS):
        formal = evidence.score / np.sqrt(evidence.information)
        y, x = np.unravel_index(np.where(searched, formal, 0).argmax(), formal.shape)
        if formal[y, x] < TRIAL_ABOVE:
            break
        new = x - grid.side // 2, y - grid.side // 2, formal[y, x] ** 2 / evidence.score[y, x]
        trial = replace(fit, sources=np.vstack([fit.sources, new]))
        trial, trial_left, evidence = _converge(model, trial, image, (3, 1, 1, 1, 1))
        after, last = significance(evidence, grid, absorbed=False), trial.sources[-1:]
        if last[0, 2] < KEEP_ABOVE * at_sources(after.error, last)[0]:
            break
        fit, left, found = trial, trial_left, after
    return fit, left, found


def _converge(
    model: MeanFrame, fit: _Fit, image: NDArray, dampings: tuple[float, ...]
) -> tuple[_Fit, NDArray, Evidence]:
    """One step for each factor on the noise. Return the residual, and the marginal evidence."""
    grid, flux = model.grid, image.sum()
    data = ndimage.convolve(image, TAPER, mode="nearest").ravel() / flux
    variance = (image.clip(0).ravel() + grid.read_variance) / flux**2 / grid.frames
    variance += MODEL_ERROR**2 * (data**2 + 9 * np.median(data) ** 2)
    xi, sources, eye = fit.xi, fit.sources, np.eye(len(data))
    for count, damping in enumerate(dampings):
        light, slopes, psfs = model(fit.origin + fit.width * xi, sources)
        left = data - light - fit.offset
        # A detector's flaws must not bend the optics.
        weight = (variance * np.sqrt(1 + left**2 / (4 * damping * variance))) ** -0.5
        slopes, psfs = weight[:, None] * slopes * fit.width, weight[:, None] * psfs
        up, across = render_slopes(sources, grid.side)
        moves = SOURCE_STEP[:, None, None] * up[..., None] * across[:, :, None]
        moves, nuisance = psfs @ moves.reshape(-1, len(data)).T, slopes @ slopes.T
        covariance = linalg.cho_factor(nuisance + moves @ moves.T + damping * eye)
        pull = linalg.cho_solve(covariance, weight * left + slopes @ xi)
        length = 0.6 if count < len(dampings) - 2 else 1.0
        xi = xi + length * (slopes.T @ pull - xi)
        sources = sources + length * SOURCE_STEP * (moves.T @ pull).reshape(-1, 3)
    whitened = linalg.solve_triangular(
        linalg.cholesky(nuisance + eye, lower=True), psfs, lower=True
    )
    maps = np.array([psfs.T @ pull, np.square(whitened).sum(0), 0 * data, 1 + 0 * data])
    return replace(fit, xi=xi, sources=sources), left, Evidence(*maps.reshape(4, *image.shape))
