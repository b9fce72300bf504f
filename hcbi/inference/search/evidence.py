"""What the residuals say about the sky, and the detection map that follows.

The score, the log likelihood's slope by the contrast at each place, averaged over wavefronts from
the posterior, is the slope of the marginal likelihood: the best linear test for a faint source.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from hcbi.inference.newton import Quadratic
from hcbi.methods.noise import OUTLIER, radial_noise
from hcbi.model.fused.convolution import Convolution
from hcbi.model.grid import Grid
from hcbi.model.operators import Linear, domain
from hcbi.skymap import SkyMap

# What the wavefront leaves of a faint companion's score at a brightness of 1; from simulations.
RESPONSE = 0.28
SECOND_STAR = 0.05  # From this contrast on, a source's own residuals count as noise.
#: Its PSF ends half a frame from it. From so many λ/D before, noise is higher by this × contrast.
CUT_MARGIN, CUT_NOISE = 2.5, 3.0
#: What is wider than so many λ/D belongs to the floor.
SMOOTH_SIGMA = 2.0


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


def sky_energy(evidence: Evidence, stars: NDArray, sky: NDArray) -> Quadratic:
    """The likelihood of the contrast (y, x) near the `sky` that gave the `evidence`.

    Neighbouring places share their information as the PSFs in `stars`, (time, y, x), overlap.
    """
    power = np.square(abs(fft.fft2(stars))).mean(0)
    overlap = np.sqrt(power / power.mean())[:, : len(sky) // 2 + 1]
    root, space = np.sqrt(evidence.information.clip(0)), domain(*sky.shape)

    def spread(image: NDArray) -> NDArray:
        return fft.irfft2(fft.rfft2(image) * overlap, sky.shape)

    factor = Linear(space, space, lambda x: spread(root * x), lambda x: root * spread(x))
    return Quadratic(factor, sky, evidence.score)


@dataclass(frozen=True)
class SnrMaps:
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
        sigma = grid.core_sigma
        offsets = np.arange(grid.side)[:, None] - np.arange(grid.side)
        peak = np.exp(-0.5 * (offsets / sigma) ** 2)
        return self.residual + peak @ fitted @ peak / self.error


def snr_maps(
    evidence: Evidence,
    grid: Grid,
    *,
    absorbed: bool = True,
    brightness: float = 1.0,
    stars: NDArray | None = None,
    outlier: float = OUTLIER,
) -> SnrMaps:
    """Scale the score to unit variance at every radius.

    A fitted wavefront has `absorbed` some of it, and more so at a high `Observed.brightness`.
    `stars` are the fitted sources, as rows of (dx, dy, contrast). Peaks above `outlier` sigma do
    not count as noise.
    """
    root = np.sqrt(evidence.information.clip(1e-6 * evidence.information.max()))
    score = evidence.score / root
    score -= ndimage.gaussian_filter(score, SMOOTH_SIGMA * grid.instrument.sampling)
    seen = evidence.floor_information > 0
    camera, middle = grid.instrument, (grid.side // 2, grid.side // 2)
    shown = np.where(seen & (grid.radius > 0.9), score, np.nan)
    sky = SkyMap(shown, camera.pixel_scale, middle, "score", camera.resolution)
    scatter = radial_noise(sky, outlier=outlier)
    # What the wavefront absorbs of a companion, it also absorbs of the noise.
    # The power is fitted to simulations over this range.
    most = float(np.clip(brightness, 0.01, 10)) ** -0.1
    response = RESPONSE * np.minimum(scatter**2 / 0.4, most) if absorbed else 1.0
    error = scatter / (response * root)
    # What the model gets wrong around the star, it also gets wrong around a second one.
    profile = ndimage.median(error, grid.rings, np.arange(grid.rings.max() + 1))
    variance = error**2
    y, x = np.indices(error.shape) - grid.side // 2
    for dx, dy, contrast in () if stars is None else stars[stars[:, 2] > SECOND_STAR]:
        around = np.interp(np.hypot(x - dx, y - dy), np.arange(len(profile)), profile)
        variance += contrast**2 * (around**2 - error**2).clip(0)
        beyond = (np.maximum(abs(x - dx), abs(y - dy)) - grid.side / 2) / camera.sampling
        variance += (CUT_NOISE * contrast * error * (beyond + CUT_MARGIN).clip(0, 1)) ** 2
    return SnrMaps(score / scatter * error / np.sqrt(variance), np.sqrt(variance))
