"""Companions next to the star in long exposures, with the optics learned from a calibrator.

A long exposure holds no fast speckles that would tell the static aberration from a companion.
But the mean frame is the static PSF convolved with an *even* halo, and a pupil cannot give every
such image the lopsidedness that a companion does. That is the idea of kernel phases. Here the mean
frame is fitted by Gauss-Newton steps, and all that is not a source is marginalised.
"""

from dataclasses import dataclass, field, replace

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray
from scipy import linalg, ndimage

from hcbi.assumptions import BRIGHT
from hcbi.inference.newton import Hamiltonian, Quadratic, descend
from hcbi.inference.search.evidence import Evidence, SnrMaps, at_sources, snr_maps
from hcbi.model import Grid, Model
from hcbi.model.mean_frame import TAPER, MeanFrame
from hcbi.model.object import render_slopes
from hcbi.model.operators import Differentiable, Latents, Linear, Point, domain, filled

#: The fitted square's half-width, and its margin that is not searched, in λ/D.
FIELD, RIM = 7.0, 1.2
#: A broad band's shortest wavelengths set the sharpest detail.
COLOURS = 4
MODEL_ERROR = 0.003
TRIAL_ABOVE, KEEP_ABOVE, MOST_TRIALS = 4.0, 7.0, 6
#: The factors on the noise in each step, from afar and from a fit that is nearly right.
COLD, WARM = (30, 9, 3, 1, 1, 1), (3, 1, 1, 1, 1)
#: A fit of up to so many times the cost is as good.
AS_GOOD = 1.5
SOURCE_STEP = np.array([0.5, 0.5, 0.1])  # pixels, pixels, contrast


@dataclass(frozen=True)
class Near:
    """What the mean frame says within `radius` pixels of the star. The maps are NaN beyond that.

    They are those of `SnrMaps`. With a radius of zero, it says nothing.
    """

    sources: NDArray = field(default_factory=lambda: np.zeros((0, 3)))
    residual: NDArray | float = np.nan
    error: NDArray | float = np.nan
    radius: float = 0.0

    def holds(self, sources: NDArray) -> NDArray[np.bool_]:
        """Which of some sources lie within the radius."""
        return np.hypot(*sources.T[:2]) < self.radius

    def patch(self, found: SnrMaps) -> SnrMaps:
        """The maps of a whole field, with these in their middle."""
        pairs = (self.residual, found.residual), (self.error, found.error)
        return SnrMaps(*(np.where(np.isnan(inner), outer, inner) for inner, outer in pairs))


@dataclass
class _Fit:
    """Latents are `origin` + `width` × `xi`. `offset` is what the calibrator's fit has left.

    `cost` is twice the fit's energy.
    """

    origin: NDArray
    width: NDArray
    xi: NDArray
    sources: NDArray
    offset: NDArray | float = 0.0
    cost: float = np.inf


def fit_near(whole: Model, image: NDArray, calibrator: NDArray, inner_radius: float) -> Near:
    """Find and measure the sources in a mean frame, (y, x) in electrons, given a calibrator's."""
    grid = whole.grid
    margin = max(grid.side // 2 - round(FIELD * grid.instrument.sampling), 0)
    square = np.s_[margin : grid.side - margin, margin : grid.side - margin]
    model = MeanFrame(_near_grid(whole, grid.side - 2 * margin))
    radius = model.grid.side / 2 - RIM * grid.instrument.sampling
    searched = (model.grid.radius >= inner_radius) & (model.grid.rings < radius)
    # A flat wavefront is a saddle of the likelihood.
    xi = 0.3 * np.random.default_rng(0).standard_normal(model.size) * model.is_phase
    first = _Fit(0 * xi, 1 + 0 * xi, xi, np.zeros((0, 3)))
    first, left, _ = _search(model, first, calibrator[square], searched)

    def target(first: _Fit, left: NDArray, sources: NDArray) -> _Fit:
        return _Fit(first.xi, model.drift, 0 * xi, sources, left)

    second, _, found = _search(
        model, target(first, left, np.zeros((0, 3))), image[square], searched
    )
    # A companion that the optics mimic in the calibrator shows in the target, on the other side.
    apart = np.linalg.norm(second.sources[:, None, :2] - first.sources[:, :2], axis=-1)
    if len(own := np.flatnonzero((apart > grid.instrument.sampling).all(1))):
        mirrored = np.vstack([first.sources, second.sources[own[0]] * (-1, -1, 1)])
        other, left, _ = _converge(
            model, replace(first, sources=mirrored), calibrator[square], COLD
        )
        rest = target(other, left, np.delete(second.sources, own[0], 0))
        rest, _, evidence = _converge(model, rest, image[square], COLD)
        moved = other.sources[-1] - mirrored[-1]
        stays = np.hypot(*moved[:2]) < 1 and moved[2] > -mirrored[-1, 2] / 2
        if stays and rest.cost < AS_GOOD * second.cost:
            second, found = rest, _snr_maps(evidence, model.grid)
    maps = (np.where(model.grid.rings < radius, x, np.nan) for x in (found.residual, found.error))
    residual, error = (np.pad(x, margin, constant_values=np.nan) for x in maps)
    return Near(second.sources, residual, error, radius)


def _near_grid(model: Model, side: int) -> Grid:
    """The grid of a small field, with whatever the model's beams do to the stated aperture."""
    old, new = model.grid, replace(model.grid, side=side, colours=COLOURS, transmission=1.0)
    stated = replace(old, transmission=1.0).aperture
    aperture = model.beams.aperture()
    factor = np.divide(aperture, stated, out=np.ones_like(stated), where=stated > 0)
    places = (np.indices((new.pupil,) * 2) - (new.pupil - 1) / 2) * new.pitch / old.pitch
    cells = places + (old.pupil - 1) / 2
    return replace(
        new, transmission=ndimage.map_coordinates(factor, cells, order=1, mode="nearest")
    )


def _search(
    model: MeanFrame, fit: _Fit, image: NDArray, searched: NDArray[np.bool_]
) -> tuple[_Fit, NDArray, SnrMaps]:
    """Add sources one by one. Each raises the scatter that judges it, so is fitted on trial."""
    grid = model.grid
    fit, left, evidence = _converge(model, fit, image, COLD)
    found = _snr_maps(evidence, grid)
    for _ in range(MOST_TRIALS):
        formal = evidence.score / np.sqrt(evidence.information)
        y, x = np.unravel_index(np.where(searched, formal, 0).argmax(), formal.shape)
        if formal[y, x] < TRIAL_ABOVE:
            break
        new = x - grid.side // 2, y - grid.side // 2, formal[y, x] ** 2 / evidence.score[y, x]
        trial = replace(fit, sources=np.vstack([fit.sources, new]))
        trial, trial_left, evidence = _converge(model, trial, image, WARM)
        after, last = _snr_maps(evidence, grid), trial.sources[-1:]
        if last[0, 2] < KEEP_ABOVE * at_sources(after.error, last)[0]:
            break
        fit, left, found = trial, trial_left, after
    return fit, left, found


def _snr_maps(evidence: Evidence, grid: Grid) -> SnrMaps:
    """What a drifting aberration leaves has a heavy tail, which has to count as noise."""
    return snr_maps(evidence, grid, outlier=BRIGHT)


class _Frame(Differentiable):
    """The mean frame near a fit, of `xi` and of the sources' moves, in one array of latents."""

    def __init__(self, model: MeanFrame, fit: _Fit) -> None:
        self.model, self.fit, self.start = model, fit, np.append(fit.xi, 0 * fit.sources)
        self.light, slopes, self.psfs = model(fit.origin + fit.width * fit.xi, fit.sources)
        up, across = render_slopes(fit.sources, model.grid.side)
        moves = SOURCE_STEP[:, None, None] * up[..., None] * across[:, :, None]
        self.slopes = np.hstack(
            [slopes * fit.width, self.psfs @ moves.reshape(-1, len(self.light)).T]
        )
        super().__init__({"near": domain(len(self.start))}, domain(len(self.light)))

    def moved(self, latents: NDArray) -> _Fit:
        """The fit that these latents stand for."""
        xi, moves = np.split(latents, [len(self.fit.xi)])
        return replace(
            self.fit, xi=xi, sources=self.fit.sources + SOURCE_STEP * moves.reshape(-1, 3)
        )

    def at(self, x: Latents, *, derivatives: bool) -> Point:
        # The solver takes one step, so it asks for derivatives only at the start.
        fit = self.moved(x["near"])
        light = self.model.value(fit.origin + fit.width * fit.xi, fit.sources)
        return Point(
            light, lambda step: self.slopes @ step["near"], lambda y: {"near": y @ self.slopes}
        )


def _converge(
    model: MeanFrame, fit: _Fit, image: NDArray, dampings: tuple[float, ...]
) -> tuple[_Fit, NDArray, Evidence]:
    """One step for each factor on the noise. Return the residual, and the marginal evidence."""
    grid, flux = model.grid, image.sum()
    data = ndimage.convolve(image, TAPER, mode="nearest").ravel() / flux
    variance = (image.clip(0).ravel() + grid.read_variance) / flux**2 / grid.frames
    variance += MODEL_ERROR**2 * (data**2 + 9 * np.median(data) ** 2)
    eye = np.eye(len(data))
    for count, damping in enumerate(dampings):
        frame = _Frame(model, fit)
        left = data - frame.light - fit.offset
        # A detector's flaws must not bend the optics.
        weight = (damping * variance * np.sqrt(1 + left**2 / (4 * damping * variance))) ** -0.5
        slopes = weight[:, None] * frame.slopes
        covariance = linalg.cho_factor(slopes @ slopes.T + eye)
        pull = linalg.cho_solve(covariance, weight * left + slopes @ frame.start)
        energy = Quadratic.diagonal(weight**2, data - fit.offset) @ frame
        length = 0.6 if count < len(dampings) - 2 else 1.0
        best = descend(
            Hamiltonian(energy),
            filled(frame.domain, {"near": frame.start}),
            _exact_inverse(frame.domain, slopes, covariance),
            steps=1,
            directions=1,
            limit=lambda step, length=length: length * step,  # type: ignore[misc]
        )
        fit = frame.moved(best["near"].val)
    nuisance, psfs = slopes[:, : len(fit.xi)], weight[:, None] * frame.psfs
    root = linalg.cholesky(nuisance @ nuisance.T + eye, lower=True)
    information = np.square(linalg.solve_triangular(root, psfs, lower=True)).sum(0)
    maps = np.array([psfs.T @ pull, information, 0 * data, 1 + 0 * data])
    misfit = 8 * np.sum(np.sqrt(1 + left**2 / (4 * variance)) - 1)
    fit = replace(fit, cost=fit.xi @ fit.xi + misfit)
    return fit, left, Evidence(*maps.reshape(4, *image.shape))


def _exact_inverse(latents: ift.MultiDomain, slopes: NDArray, covariance: tuple) -> Linear:
    """The metric's inverse, by Woodbury's identity. Conjugate gradients then need one step."""

    def times(x: Latents) -> Latents:
        return {"near": x["near"] - linalg.cho_solve(covariance, slopes @ x["near"]) @ slopes}

    return Linear(latents, latents, times, times)
