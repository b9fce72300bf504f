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

from hcbi.inference.evidence import Evidence, Significance, significance
from hcbi.inference.sources import at_sources
from hcbi.model.grid import Grid
from hcbi.model.object import render, render_slopes

FIELD, RIM = 7.0, 1.2  # λ/D: the fitted square's half-width, and its margin that is not searched
COLOURS = 4  # a broad band's shortest wavelengths set the sharpest detail
MODEL_ERROR = 0.01
# Prior widths: the static phase in rad, the aperture's logarithm, and that at its edges.
PHASE, SHADING, EDGES = 0.5, 0.1, 0.3
# The share of those widths by which two stars may differ.
PHASE_DRIFT, SHADING_DRIFT = 0.4, 0.1
TRIAL_ABOVE, KEEP_ABOVE, MOST_TRIALS = 4.0, 6.0, 6
SOURCE_STEP = np.array([0.5, 0.5, 0.1])  # pixels, pixels, contrast
# Cutting off a bright core's spectrum rings along rows and columns. This filter ends that.
TAPER = np.outer([1, 2, 1], [1, 2, 1]) / 16


class Near(NamedTuple):
    """What the mean frame says within `radius` pixels of the star. Maps are NaN beyond that."""

    sources: NDArray
    found: Significance
    radius: float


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
    padded = (np.pad(x, margin, constant_values=np.nan) for x in maps)
    return Near(second.sources, Significance(*padded), radius)


def _search(
    model: "MeanFrame", fit: _Fit, image: NDArray, searched: NDArray[np.bool_]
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
    model: "MeanFrame", fit: _Fit, image: NDArray, dampings: tuple[float, ...]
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


class MeanFrame:
    """A tapered mean frame of unit flux: static PSF * halo * sky + a smooth floor.

    The standard normal latents are, in order, those of the static phase, of the aperture's
    logarithm, of the halo's pixels and of the floor.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid, side = grid, grid.side
        y, x = np.nonzero(grid.aperture)
        self._aperture, pixels = grid.aperture[y, x], np.arange(side) - side // 2
        axes = [(node[0], grid.fourier_matrix(*node, pixels)) for node in grid.band]
        self._colours = [
            (k, (m[:, None, y] * m[:, x]).reshape(side**2, -1).astype("c8")) for k, m in axes
        ]

        def root(rms: float, slope: float, extra: NDArray | float = 0.0) -> NDArray:
            power = (1 + (grid.cycles / 2) ** 2) ** -slope
            lagged = np.fft.ifft2(rms**2 * power / power.mean()).real
            alone = np.eye(len(y)) * (extra + 1e-6)
            return linalg.cholesky(lagged[y[:, None] - y, x[:, None] - x] + alone, lower=True)

        self._phase = root(PHASE, 1.5)
        self._shading = root(SHADING, 1.0, EDGES**2 * (self._aperture < 0.95 * grid.aperture.max()))
        lag = np.subtract.outer(np.arange(side), np.arange(side)) + side // 2 + side
        self._lags = (3 * side * lag[:, None, :, None] + lag[:, None]).reshape(side**2, -1)
        self._point = 1.0 * (grid.radius == 0)
        self._typical_halo, self._halo = self._halo_prior()
        knots = np.linspace(-side / 2, side / 2, 6)
        bumps = np.exp(-0.5 * ((pixels[:, None] - knots) / (knots[1] - knots[0])) ** 2)
        self._floor = FLOOR * np.kron(bumps, bumps)
        sizes = [len(y), len(y), self._halo.shape[1], self._floor.shape[1]]
        self.size, self._starts = sum(sizes), np.cumsum(sizes)[:-1]
        self.is_phase = np.arange(self.size) < len(y)
        self.drift = np.repeat([PHASE_DRIFT, SHADING_DRIFT, 1.0, 1.0], sizes)

    def _halo_prior(self) -> tuple[NDArray, NDArray]:
        """The typical blur by all that moves, (pixel,), and its even modes, (pixel, latent)."""
        radius, side = self.grid.radius, self.grid.side
        wings = (1 + (radius / 0.7) ** 2) ** -1.4
        wings[0] = wings[:, 0] = 0  # these pixels have no opposite
        wings = 0.3 * wings.ravel() / wings.sum()
        opposite = np.roll(np.arange(side**2).reshape(side, side)[::-1, ::-1], 1, (0, 1)).ravel()
        alone, core = np.diag(wings), ndimage.convolve(self._point, TAPER).ravel()
        even = (alone + alone[opposite])[:, np.arange(side**2) <= opposite]
        # Within the core a lopsided blur is no companion: a detector's tail, or uneven jitter.
        odd = ODD * (alone - alone[opposite])[:, radius.ravel() < 0.8]
        return 0.8 * core + wings, np.column_stack([core, even / 2**0.5, odd])

    def _blur(self, image: NDArray) -> NDArray:
        """The matrix, (pixel, pixel), that convolves with an image."""
        side = self.grid.side
        return np.pad(image.reshape(side, side), side).ravel()[self._lags]

    def __call__(self, latents: NDArray, sources: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The frame, (pixel,); and its slopes by the latents, and by each pixel's contrast."""
        phase, shading, halo, floor = np.split(latents, self._starts)
        phase, amplitude = self._phase @ phase, self._aperture * np.exp(self._shading @ shading)
        psf, by_phase, by_shading = 0.0, 0.0, 0.0
        for wavenumber, transform in self._colours:
            terms = transform * (amplitude * np.exp(1j * wavenumber * phase)).astype("c8")
            field = terms.sum(1)
            terms *= 2 * field.conj()[:, None]
            psf += abs(field) ** 2
            by_phase, by_shading = by_phase - wavenumber * terms.imag, by_shading + terms.real
        halo = self._typical_halo + self._halo @ halo
        sky = self._blur(self._point + render(sources, self.grid.side))
        of_psf, of_halo = self._blur(sky @ halo), self._blur(sky @ psf)
        slopes = [
            of_psf @ by_phase @ self._phase,
            of_psf @ by_shading @ self._shading,
            of_halo @ self._halo,
            self._floor,
        ]
        star = self._blur(psf) @ halo
        return sky @ star + self._floor @ floor, np.hstack(slopes), self._blur(star)


FLOOR, ODD = 2e-5, 0.3
