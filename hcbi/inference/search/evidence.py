"""What the residuals say about the sky, and the detection map that follows.

The score, the log likelihood's slope by the contrast at each place, averaged over wavefronts from
the posterior, is the slope of the marginal likelihood: the best linear test for a faint source.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hcbi.model.fused.convolution import Convolution
from hcbi.model.grid import Grid

# What the wavefront leaves of a faint companion's score at a brightness of 1; from simulations.
RESPONSE = 0.28
CORE_SIGMA = 0.43  # of a Gaussian like the PSF's core, in λ/D
SMOOTH_SIGMA = 2.0  # what is wider than this, in λ/D, belongs to the floor


class Evidence(NamedTuple):
    """Sums over frames, each (y, x).

    Attributes
    ----------
    score, information
        Slope and curvature of the log likelihood by contrast, with the PSFs held fixed.
    floor_score, floor_information
        The same by electrons of floor.
    """

    score: NDArray
    information: NDArray
    floor_score: NDArray
    floor_information: NDArray


def weigh(convolution: Convolution, star: NDArray, slope: NDArray, precision: NDArray) -> NDArray:
    """The `Evidence` of some frames as one array, for adding up.

    The arguments are (time, y, x): the star's frames, weight × (data / model - 1), and
    weight / variance.
    """
    total = convolution.spectrum(np.zeros_like(star[0]))
    for t in range(0, len(star), 8):
        pair = convolution.spectrum(star[t : t + 8]).conj() * convolution.spectrum(slope[t : t + 8])
        total += pair.sum(0)
    precision = precision.sum(0)
    square = convolution.spectrum(np.square(star).mean(0)).conj() * convolution.spectrum(precision)
    images = [convolution.transfer_adjoint(spectrum) for spectrum in (total, square)]
    return np.array([*images, slope.sum(0), precision], float)


@dataclass(frozen=True)
class Significance:
    """Maps on the model's grid, (y, x).

    Attributes
    ----------
    residual : ndarray
        The S/N of what the fitted sky leaves.
    error : ndarray
        The standard deviation of a contrast.
    """

    residual: NDArray
    error: NDArray

    def including(self, fitted: NDArray, grid: Grid) -> NDArray:
        """The S/N of the whole sky: each source of the `fitted` image returns as a clean peak."""
        sigma = CORE_SIGMA * grid.instrument.sampling
        offsets = np.arange(grid.side)[:, None] - np.arange(grid.side)
        peak = np.exp(-0.5 * (offsets / sigma) ** 2)
        return self.residual + peak @ fitted @ peak / self.error


def significance(
    evidence: Evidence, grid: Grid, *, absorbed: bool = True, brightness: float = 1.0
) -> Significance:
    """Scale the score to unit variance at every radius.

    A fitted wavefront has `absorbed` some of it, and more so at a high `Observed.brightness`.
    """
    root = np.sqrt(evidence.information.clip(1e-6 * evidence.information.max()))
    score = evidence.score / root
    score -= ndimage.gaussian_filter(score, SMOOTH_SIGMA * grid.instrument.sampling)
    seen = evidence.floor_information > 0
    scatter = _radial_scatter(score, seen & (grid.radius > 0.9), grid)
    # What the wavefront absorbs of a companion, it also absorbs of the noise.
    most = float(np.clip(brightness, 0.01, 10)) ** -0.1  # fitted to simulations over this range
    response = RESPONSE * np.minimum(scatter**2 / 0.4, most) if absorbed else 1.0
    return Significance(score / scatter, scatter / (response * root))


def _radial_scatter(image: NDArray, used: NDArray[np.bool_], grid: Grid) -> NDArray:
    """The rms about each radius, (y, x), clipped so that companions do not count."""
    rings, square = grid.rings[used], image[used] ** 2
    radii = np.arange(grid.rings.max() + 1)
    width = 0.12 * radii + 0.5 * grid.instrument.sampling
    near = np.exp(-0.5 * ((radii[:, None] - radii) / width[:, None]) ** 2) + 1e-12
    area = near @ np.bincount(rings, minlength=len(radii))
    variance = np.full(len(radii), np.median(square) / 0.455)
    for _ in range(8):
        # A Gaussian cut off at 2.5 σ keeps 0.978 of its mean square.
        clipped = np.minimum(square, 6.25 * variance[rings])
        variance = near @ np.bincount(rings, clipped, len(radii)) / area / 0.978
    return np.interp(grid.radius * grid.instrument.sampling, radii, np.sqrt(variance) + 1e-12)
