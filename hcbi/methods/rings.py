"""Averages over rings about the star, in which a map's statistics change slowly."""

import numpy as np
from numpy.typing import NDArray

STEP = 0.25


class Rings:
    """Overlapping rings with a Gaussian profile, one every quarter of a λ/D.

    Parameters
    ----------
    radii : ndarray, (y, x)
        Each pixel's distance from the star in λ/D.
    width, growth : float
        A ring's standard deviation is ``width + growth * radius``, in λ/D.
    """

    def __init__(self, radii: NDArray, *, width: float, growth: float = 0.0) -> None:
        self.radii = radii
        self.bins = np.rint(radii / STEP).astype(int).ravel()
        self.nodes = np.arange(self.bins.max() + 1) * STEP
        distance = (self.nodes - self.nodes[:, None]) / (width + growth * self.nodes[:, None])
        # The floor lets a ring with no pixels of its own take the field's average.
        self.window = np.exp(-0.5 * distance**2) + 1e-12

    def average(self, values: NDArray, weights: NDArray) -> NDArray[np.float64]:
        """The weighted mean in each ring. A pixel of weight 0 may be NaN."""
        total = self.window @ self._binned(np.where(weights > 0, values * weights, 0))
        return total / np.maximum(self.window @ self._binned(weights), 1e-300)

    def products(self, maps: NDArray, weights: NDArray) -> NDArray[np.float64]:
        """The mean products of `maps` (map, y, x) in each ring, as (ring, map, map)."""
        moments = np.empty((len(self.nodes), len(maps), len(maps)))
        for i, j in zip(*np.triu_indices(len(maps)), strict=True):
            moments[:, i, j] = moments[:, j, i] = self.average(maps[i] * maps[j], weights)
        return moments

    def count(self, used: NDArray[np.bool_]) -> NDArray[np.float64]:
        """The effective number of `used` pixels in each ring's average."""
        counts = self._binned(used)
        return (self.window @ counts) ** 2 / np.maximum(self.window**2 @ counts, 1e-300)

    def histograms(self, values: NDArray, edges: NDArray, radii: NDArray) -> NDArray[np.float64]:
        """Weighted counts (radius, bin) of `values` in the rings nearest `radii`."""
        counts, *_ = np.histogram2d(
            self.bins, values.ravel(), [np.arange(len(self.nodes) + 1), edges]
        )
        return self.window[abs(radii[:, None] - self.nodes).argmin(1)] @ counts

    def spread(self, profile: NDArray) -> NDArray[np.float64]:
        """A map from one value per ring."""
        return np.interp(self.radii, self.nodes, profile)

    def _binned(self, values: NDArray) -> NDArray:
        return np.bincount(self.bins, values.ravel(), len(self.nodes))


def ring_quantiles(
    values: NDArray, radii: NDArray, *, width: float, quantile: float = 0.5
) -> tuple[NDArray, NDArray, NDArray]:
    """The mean radius, a quantile and the number of the finite `values` in disjoint rings."""
    finite = np.isfinite(values)
    values, radii = values[finite], radii[finite]
    ring = (radii // width).astype(int)
    counts = np.bincount(ring)
    # Small integers are sorted by radix, and each ring's values then fit in the cache.
    ordered = values[np.argsort(ring.astype(np.min_scalar_type(len(counts))), kind="stable")]
    shown, starts = counts > 0, np.cumsum(counts) - counts
    for start, count in zip(starts.tolist(), counts.tolist(), strict=True):
        ordered[start : start + count].sort()
    places = (starts + quantile * (counts - 1))[shown]
    quantiles = np.interp(places, np.arange(len(ordered)), ordered) if len(ordered) else ordered
    return np.bincount(ring, radii)[shown] / counts[shown], quantiles, counts[shown]
