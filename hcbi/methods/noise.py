"""The scatter of a map at each distance from the star, with its sources left out."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hcbi.methods.background import disc
from hcbi.methods.rings import Rings, ring_quantiles
from hcbi.skymap import SkyMap

#: The standard deviation in λ/D of the ring in which noise is measured.
RING_WIDTH = 1.2
#: A pixel this many sigma from zero is left out of the noise, with its neighbours.
OUTLIER = 4.0
#: Speckles seldom rise above this many sigma. A fit to their tail leaves out only what does.
BRIGHT = 15.0


def radial_noise(sky: SkyMap, *, outlier: float = OUTLIER) -> NDArray[np.float64]:
    """The standard deviation at each pixel's radius, of a map that has no radial profile.

    What lies beyond `outlier` sigma is left out. So are NaN and exact zeros, with which other
    software marks masked pixels. The result is NaN if nothing else remains.
    """
    radii = sky.radii
    values = np.where(sky.values != 0, sky.values, np.nan)
    nodes, scatter, counts = ring_quantiles(abs(values), radii, width=0.5, quantile=0.68)
    if not len(nodes):
        return np.full(values.shape, np.nan)
    # Noise falls steeply outwards, so a first robust profile makes the wide rings homogeneous.
    rough = np.exp(np.interp(radii, nodes, _local_lines(nodes, np.log(scatter), counts)))
    rings = Rings(radii, width=RING_WIDTH)
    noise = rough
    for _ in range(3):
        clear = clear_of_sources(sky.like(values / noise), above=outlier)
        variance = rings.average((values / rough) ** 2, clear)
        noise = rough * np.sqrt(rings.spread(np.where(variance > 0, variance, 1)))
    return noise


def clear_of_sources(snr: SkyMap, *, above: float = OUTLIER, by: float = 1.0) -> NDArray[np.bool_]:
    """The finite pixels that are more than `by` λ/D from any value beyond ±`above`."""
    near = ndimage.binary_dilation(abs(snr.values) > above, disc(by * snr.sampling))
    return np.isfinite(snr.values) & ~near


def _local_lines(x: NDArray, y: NDArray, counts: NDArray) -> NDArray:
    """Smooth `y` by local linear regression, which keeps a slope at the ends."""
    distance = x - x[:, None]
    weights = counts * np.exp(-0.5 * (distance / RING_WIDTH) ** 2)
    s0, s1, s2 = (np.sum(weights * distance**power, 1) for power in range(3))
    s2 = s2 + 1e-3 * s0
    return (s2 * (weights @ y) - s1 * ((weights * distance) @ y)) / (s0 * s2 - s1**2)
