"""The detector (Eq. 1 and Sec. 4): what the pixels record, and how likely the data are."""

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from hcbi.model.grid import Grid
from hcbi.model.operators import Linear, broadcast, constant, domain, normal, on_both_axes, window

# Rounding and the ringing of point sources can take a dark pixel's variance to zero.
LEAST_VARIANCE = 0.05


def make_frames(
    grid: Grid, psf: ift.Operator, sky: ift.Operator, floor: ift.Operator, alpha: ift.Operator
) -> ift.Operator:
    """p * s of Eq. 1 plus the floor, in electrons, (time, y, x). This is the float64 reference.

    The factor exp(α) on the wave of Eq. 4 is applied here, as its square on the light.
    """
    spectra = domain(grid.frames, grid.padded, grid.padded)
    sky_transfer = ift.makeOp(constant(grid.detector_transfer)) @ _spectrum(grid) @ sky
    product = (_spectrum(grid, grid.frames) @ psf) * (broadcast(spectra, 0) @ sky_transfer)
    convolved = _spectrum(grid, grid.frames).adjoint @ (product * grid.padded**-2)
    flux = broadcast(psf.target, 1, 2) @ (2 * alpha).exp()
    return flux * (convolved + broadcast(psf.target, 0) @ floor)


def _spectrum(grid: Grid, *lead: int) -> ift.LinearOperator:
    """The Fourier transform of real images, padded so that a convolution does not wrap around."""
    padded = domain(*lead, grid.padded, grid.padded)
    transform = Linear(padded, padded, fft.fft2, lambda x: fft.ifft2(x, norm="forward").real)
    return transform @ window(padded, (*lead, grid.side, grid.side)).adjoint


def make_floor(grid: Grid, guess: NDArray) -> ift.Operator:
    """Light that the pupil does not explain, (y, x): `guess` electrons times a smooth factor."""
    knots = np.linspace(0, grid.side - 1, 5)
    bumps = np.exp(-0.5 * ((np.arange(grid.side)[:, None] - knots) / knots[1]) ** 2)
    factor = on_both_axes(bumps) @ normal("floor", np.zeros((len(knots),) * 2), 0.15)
    return ift.makeOp(constant(guess.astype(float))) @ factor.exp()


class ShiftedPoisson(ift.LikelihoodEnergyOperator):
    """Photon and read noise: data + σ² is taken as Poisson with the mean model + σ².

    That has the right mean and variance at every brightness, and takes data that are negative
    or not whole. It computes in the precision of `data`.

    Parameters
    ----------
    data : ndarray, (time, y, x)
        In electrons.
    weight : ndarray, (time, y, x)
        Multiplies each pixel's energy; zero masks it.
    read_variance : float
        σ², in electrons².
    """

    def __init__(self, data: NDArray, weight: NDArray, read_variance: float) -> None:
        self._domain = domain(*data.shape)
        self._data, self._weight, self._read_variance = data, weight, read_variance
        super().__init__(
            ift.Adder(constant(data), neg=True), lambda x: self.get_metric_at(x).get_sqrt()
        )

    def variance(self, model: NDArray) -> NDArray:
        """Each pixel's variance in electrons², given the model's frames."""
        return np.maximum(model + self._read_variance, LEAST_VARIANCE)

    def chi2(self, model: NDArray) -> NDArray[np.float64]:
        """Each frame's χ² per unit of weight, (time,); NaN for a dropped frame."""
        total = (self._weight * (self._data - model) ** 2 / self.variance(model)).sum((1, 2))
        pixels = self._weight.sum((1, 2), dtype=float)
        return total / np.where(pixels > 0, pixels, np.nan)

    def apply(self, x: ift.Field | ift.Linearization) -> ift.Field | ift.Linearization:
        self._check_input(x)
        model = x.val if x.jac is None else x.val.val
        gradient, information, energy = np.empty_like(model), np.empty_like(model), 0.0
        for t in range(0, len(model), 8):  # a few frames at a time stay in cache
            at = slice(t, t + 8)
            mean, counts = self.variance(model[at]), self._data[at] + self._read_variance
            # Measured from a perfect fit, the terms are small enough for float32.
            terms = mean - counts - counts * np.log(mean / np.maximum(counts, LEAST_VARIANCE))
            energy += (self._weight[at] * terms).sum(dtype=float)
            information[at] = self._weight[at] / mean
            gradient[at] = information[at] * (mean - counts)
        if x.jac is None:
            return ift.Field.scalar(energy)
        slope = Linear(
            self._domain,
            self.target,
            lambda step: np.sum(step * gradient, dtype=float),
            lambda factor: float(factor) * gradient,
        )
        result = x.new(ift.Field.scalar(energy), slope)
        if not x.want_metric:
            return result
        return result.add_metric(ift.makeOp(constant(information), sampling_dtype=model.dtype))

    def get_transformation(self) -> tuple[np.dtype, ift.Operator]:
        """The map under which the noise is white, for geoVI."""
        shifted = ift.Adder(constant(np.full_like(self._data, self._read_variance)))
        root = shifted.clip(LEAST_VARIANCE, np.inf).sqrt()
        return self._data.dtype, ift.makeOp(constant(2 * np.sqrt(self._weight))) @ root
