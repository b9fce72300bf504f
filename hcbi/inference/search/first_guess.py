"""What the frames tell of the wavefront's spectrum before any wavefront is fitted.

The halo's profile gives the spatial spectrum, the speckles' lifetime the temporal one, and their
contrast how much of the halo the exposure has blurred beyond the reach of one wavefront a frame.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, optimize

from hcbi.inference.observed import Observed
from hcbi.model.grid import Grid

FROZEN_CONTRAST = 0.7  # rms over mean; ideal speckles have 1, less what band and statics take
CUTOFF = 0.25  # the temporal spectrum's knee, in cycles per lifetime


@dataclass(frozen=True)
class Guess:
    """A first prior.

    Attributes
    ----------
    moving, static : ndarray
        Variances of the phase's Hartley modes in rad², (frequency, ky, kx) and (ky, kx).
    psf, floor : ndarray
        Electrons of the star's long exposure, and of its blurred halo alone, (y, x).
    lifetime : float
        Frames after which the halo's autocovariance has halved.
    frozen : float
        The share of the moving phase that holds still during an exposure.
    """

    moving: NDArray[np.float32]
    static: NDArray[np.float32]
    psf: NDArray[np.float64]
    floor: NDArray[np.float64]
    lifetime: float
    frozen: float

    @property
    def blurred(self) -> bool:
        """Whether the exposures are long: most of the moving phase changes within one."""
        return self.frozen < 0.5


def first_guess(observed: Observed) -> Guess:
    """Match the halo's profile, lifetime and contrast."""
    grid, exposure = observed.grid, LongExposure(observed.grid)
    flux, knots, log_power = _fit_profile(observed, exposure)
    lifetime, contrast = _speckle_statistics(observed)
    frozen = float(np.clip(contrast / FROZEN_CONTRAST, 0.02, 1))

    def split(cycles: NDArray) -> tuple[NDArray, NDArray]:
        # Optics are figured worst at low orders, while the AO corrects those best.
        total, share = (
            _power(cycles, knots, log_power),
            0.1 + 0.5 / (1 + (cycles / 11) ** 4),
        )
        return total * (1 - share), total * share

    moving, static = split(exposure.cycles)
    kept = np.exp(-(1 - frozen) * moving.mean()) * exposure(frozen * moving + static)
    psf = flux * exposure(moving + static)
    floor = (psf - flux * kept).clip(0)
    moving, static = split(grid.cycles)
    temporal = (1 + (fft.fftfreq(grid.period) * lifetime / CUTOFF) ** 2) ** -1.5
    moving = np.multiply.outer(temporal / temporal.mean(), frozen * moving)
    return Guess(moving.astype(np.float32), static.astype(np.float32), psf, floor, lifetime, frozen)


class LongExposure:
    """The mean PSF under a Gaussian phase: the telescope's transfer function × exp(-D/2)."""

    def __init__(self, grid: Grid) -> None:
        size, period = 2 * grid.pupil, grid.cells * grid.instrument.sampling
        k = fft.fftfreq(size) * grid.cells
        self.cycles = np.hypot(k[:, None], k)
        self._transfer = fft.ifft2(abs(fft.fft2(grid.aperture, (size, size))) ** 2).real
        turns = (
            np.outer(np.arange(grid.side) - grid.side // 2, fft.fftfreq(size, 1 / size)) / period
        )
        self._dft = np.exp(-2j * np.pi * turns) / period

    def __call__(self, power: NDArray) -> NDArray:
        covariance = fft.ifft2(power).real
        transfer = self._transfer * np.exp(covariance - covariance[0, 0])
        return (self._dft @ transfer @ self._dft.T).real


def _power(cycles: NDArray, knots: NDArray, log_power: NDArray) -> NDArray:
    """A spectrum from its knots. Beyond the field, where nothing is seen, it is Kolmogorov's."""
    return np.exp(np.interp(cycles, knots, log_power)) * (cycles / knots[-1]).clip(1) ** (-11 / 3)


def _fit_profile(observed: Observed, exposure: LongExposure) -> tuple[float, NDArray, NDArray]:
    """The star's flux, and an isotropic log spectrum at knots in cycles per diameter."""
    grid = observed.grid
    knots = np.linspace(1, grid.radius[0].min() ** 0.5, 16) ** 2
    # Clipping keeps a bright companion out of its ring's mean.
    typical = np.array(ndimage.median(observed.image, grid.rings, np.arange(grid.rings.max() + 1)))
    profile = observed.profile(np.minimum(observed.image, 3 * abs(typical[grid.rings])))
    faint, used = 30 * (grid.read_variance / grid.frames) ** 0.5, slice(int(0.6 * grid.side))

    def misfit(x: NDArray) -> NDArray:
        model = np.exp(x[0]) * exposure(_power(exposure.cycles, knots, x[1:]))
        # Errors are 4% where the profile is bright, and the noise's where it is faint.
        error = np.arcsinh(observed.profile(model) / faint) - np.arcsinh(profile / faint)
        return np.concatenate([error[used] / 0.04, 1.5 * np.diff(x[1:], 2), 0.3 * (x - start)])

    shape = 1 / (1 + (knots / 5) ** 2)
    shape *= 0.7 / _power(exposure.cycles, knots, np.log(shape)).mean()
    start = np.log([1.1 * observed.flux, *shape])
    best = optimize.least_squares(misfit, start, loss="soft_l1", max_nfev=15, ftol=1e-3).x
    return float(np.exp(best[0])), knots, best[1:]


def _speckle_statistics(observed: Observed) -> tuple[float, float]:
    """The halo's lifetime in frames, and its rms over its mean, both without the noise."""
    grid, halo = observed.grid, observed.outskirts
    start = observed.weight.any((1, 2)).argmax()
    data, weight = (x[start : start + 600, halo] for x in (observed.data, observed.weight))
    seen = weight > 0
    mean = observed.image[halo].astype(np.float32)
    scale = 1 / (abs(mean) + np.float32(grid.read_variance**0.5))
    series = seen * (data - mean) * scale
    lags = np.arange(1, np.clip(len(series) // 3, 3, 40))
    covariance = [
        np.vdot(series[n:], series[:-n]) / max((seen[n:] & seen[:-n]).sum(), 1) for n in lags
    ]
    lifetime = np.interp(-0.5 * covariance[0], -np.minimum.accumulate(covariance), lags)
    # Lag zero also holds speckles that live for one frame, but needs the noise to be as stated.
    noise = np.mean((mean.clip(0) + grid.read_variance) * scale**2)
    variance = max(np.vdot(series, series) / max(seen.sum(), 1) - 1.7 * noise, covariance[0], 0)
    return float(lifetime), float(np.sqrt(variance / np.mean((mean * scale) ** 2)))


def phase_information(observed: Observed, floor: NDArray | float = 0.0) -> NDArray[np.float64]:
    """One frame's Fisher information on each Hartley mode of the phase, (ky, kx), in rad⁻².

    Pure photon noise gives 2 × the photons in a pupil cell for every mode. A mode of k cycles
    copies the PSF to k λ/D, where read noise and the `floor` drown part of the light.
    """
    grid = observed.grid
    light = (observed.image - floor).clip(0.1 * observed.halo)
    visible = observed.weight.mean(0) * light / (light + floor + grid.read_variance)
    radii = np.arange(grid.side // 2) / grid.instrument.sampling
    psf, visible = (
        np.interp(grid.cycles, radii, observed.profile(x)[: len(radii)]) for x in (light, visible)
    )
    seen = fft.ifft2(fft.fft2(psf / psf.sum()) * fft.fft2(visible)).real
    return 2 * light.sum() * (grid.aperture**2).max() * seen
