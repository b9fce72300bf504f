"""The mean of many long exposures, near the star: small enough for dense slopes."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, ndimage

from hcbi.model.grid import Grid
from hcbi.model.object import render

# Prior widths: the static phase in rad, the aperture's logarithm, and that at its edges.
PHASE, SHADING, EDGES = 0.5, 0.1, 0.3
# The share of those widths by which two stars may differ.
PHASE_DRIFT, SHADING_DRIFT = 0.7, 0.1
#: The priors' widths, in units of a typical halo and of the star's flux.
HALO, FLOOR = 1.5, 2e-5
# Cutting off a bright core's spectrum rings along rows and columns. This filter ends that.
TAPER = np.outer([1, 2, 1], [1, 2, 1]) / 16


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
        # These pixels have no opposite.
        wings[0] = wings[:, 0] = 0
        wings = 0.3 * wings.ravel() / wings.sum()
        opposite = np.roll(np.arange(side**2).reshape(side, side)[::-1, ::-1], 1, (0, 1)).ravel()
        alone, core = np.diag(wings), ndimage.convolve(self._point, TAPER).ravel()
        even = (alone + alone[opposite])[:, np.arange(side**2) <= opposite]
        return 0.8 * core + wings, np.column_stack([core, HALO * even])

    def _blur(self, image: NDArray) -> NDArray:
        """The matrix, (pixel, pixel), that convolves with an image."""
        side = self.grid.side
        return np.pad(image.reshape(side, side), side).ravel()[self._lags]

    def __call__(self, latents: NDArray, sources: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The frame, (pixel,); and its slopes by the latents, and by each pixel's contrast."""
        psf, by_phase, by_shading = np.zeros(self.grid.side**2), 0.0, 0.0
        for wavenumber, terms in self._terms(latents):
            field = terms.sum(1)
            terms *= 2 * field.conj()[:, None]
            psf += abs(field) ** 2
            by_phase, by_shading = by_phase - wavenumber * terms.imag, by_shading + terms.real
        sky, halo, floor = self._parts(latents, sources)
        of_psf, of_halo = self._blur(sky @ halo), self._blur(sky @ psf)
        slopes = [
            of_psf @ by_phase @ self._phase,
            of_psf @ by_shading @ self._shading,
            of_halo @ self._halo,
            self._floor,
        ]
        star = self._blur(psf) @ halo
        return sky @ star + floor, np.hstack(slopes), self._blur(star)

    def value(self, latents: NDArray, sources: NDArray) -> NDArray:
        """The frame alone."""
        psf = sum(abs(terms.sum(1)) ** 2 for _, terms in self._terms(latents))
        sky, halo, floor = self._parts(latents, sources)
        return sky @ (self._blur(np.asarray(psf)) @ halo) + floor

    def _terms(self, latents: NDArray) -> Iterator[tuple[float, NDArray]]:
        """Each colour's wavenumber, and what each cell adds to its field, (pixel, cell)."""
        phase, shading, _, _ = np.split(latents, self._starts)
        phase, amplitude = self._phase @ phase, self._aperture * np.exp(self._shading @ shading)
        for wavenumber, transform in self._colours:
            yield wavenumber, transform * (amplitude * np.exp(1j * wavenumber * phase)).astype("c8")

    def _parts(self, latents: NDArray, sources: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The matrix that convolves with the sky; the halo; and the floor."""
        _, _, halo, floor = np.split(latents, self._starts)
        sky = self._blur(self._point + render(sources, self.grid.side))
        return sky, self._typical_halo + self._halo @ halo, self._floor @ floor
