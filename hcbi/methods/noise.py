"""The scatter of a map at each distance from the star, with its sources left out."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hcbi.assumptions import INNER, OUTLIER, RING_WIDTH
from hcbi.methods.background import disc, mirrored, radial_profile
from hcbi.methods.rings import Rings, ring_quantiles
from hcbi.skymap import SkyMap

#: At first, peaks of so many sigma are taken for sources, and the highest within so many λ/D.
SUSPECT, FEW_SPECKLES = 3.0, 3.0
#: This share of a map's pixels lies nearer the star than its corners.
CORNERS = 0.95


def standardise(
    sky: SkyMap,
    shape: NDArray | float = 1.0,
    *,
    least: NDArray | float = 0.0,
    outlier: float = OUTLIER,
    taken: NDArray[np.bool_] | bool = False,
) -> tuple[SkyMap, NDArray[np.float64]]:
    """A map in units of its own noise, and that noise.

    The noise is `shape` times a function of the radius, and at `least` that. Pixels within `INNER`,
    and exact zeros, with which other software marks masked pixels, become NaN. The other arguments
    are those of `radial_noise`.
    """
    values = np.where((sky.radii >= INNER) & (sky.values != 0), sky.values, np.nan)
    values = values - radial_profile(sky.like(values))
    scatter = radial_noise(sky.like(values / shape), outlier=outlier, taken=taken)
    noise = np.maximum(shape * scatter, least)
    return sky.like(values / noise), noise


def followed(snr: SkyMap, used: NDArray[np.bool_], shapes: NDArray) -> NDArray:
    """Which of some `shapes`, (shape, y, x), the `used` pixels' noise follows best."""
    if not used.any():
        return shapes[0]
    there = shapes[:, used]
    cost = np.log(np.mean((snr.values[used] / there) ** 2, 1)) / 2 + np.log(there).mean(1)
    return shapes[cost.argmin()]


def noise_rings(sky: SkyMap) -> Rings:
    """The rings in which a map's noise is measured. Its corners, which are small, share one."""
    radii = sky.radii
    return Rings(
        np.minimum(radii, np.quantile(radii[np.isfinite(sky.values)], CORNERS)), width=RING_WIDTH
    )


def radial_noise(
    sky: SkyMap, *, outlier: float = OUTLIER, taken: NDArray[np.bool_] | bool = False
) -> NDArray[np.float64]:
    """The standard deviation at each pixel's radius, of a map that has no radial profile.

    What lies beyond `outlier` sigma is left out, and so are the pixels that are `taken` by known
    sources. So are NaN and exact zeros. The result is NaN if nothing else remains.
    """
    values = np.where(sky.values != 0, sky.values, np.nan)
    if not np.isfinite(values).any():
        return np.full(values.shape, np.nan)
    rings = noise_rings(sky.like(values))

    def without(sources: NDArray[np.bool_]) -> NDArray[np.bool_]:
        # A source also disturbs the place opposite it, where the star's light mirrors its own.
        out = ndimage.binary_dilation(sources, disc(sky.sampling)) | taken
        clear = np.isfinite(values) & ~out & (mirrored(sky.like(1.0 * out)) != 1)
        return clear if clear.sum() > 0.2 * np.isfinite(values).sum() else np.isfinite(values)

    # A source near the star would raise the noise enough to hide in it. So every suspect is left
    # out at first, and those that the noise of the rest explains come back.
    snr = values / _rough(values, rings.radii, without(np.zeros(values.shape, bool)))
    inner = np.where(np.isfinite(snr) & (rings.radii < FEW_SPECKLES), snr, 0)
    sources = (abs(snr) > SUSPECT * outlier / OUTLIER) | (inner > 0.9 * inner.max())
    for turn in range(4):
        clear, before = without(sources), sources
        if turn < 2:
            rough = _rough(values, rings.radii, clear)
        variance = rings.average((values / rough) ** 2, clear)
        noise = rough * np.sqrt(rings.spread(np.where(variance > 0, variance, 1)))
        if np.array_equal(sources := abs(values) > outlier * noise, before):
            break
    return noise


def _rough(values: NDArray, radii: NDArray, used: NDArray[np.bool_]) -> NDArray[np.float64]:
    """A first robust profile. Noise falls steeply outwards, and this makes wide rings uniform."""
    sizes = np.where(used, abs(values), np.nan)
    nodes, scatter, counts = ring_quantiles(sizes, radii, width=0.5, quantile=0.68)
    return np.exp(np.interp(radii, nodes, _local_lines(nodes, np.log(scatter), counts)))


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
