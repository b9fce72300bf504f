"""Where probes are put, and the response that they show."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from hcbi.skymap import SkyMap
from hcbi.skymap.regrid import sample

#: A probe's distance in λ/D from every other, and from their mirror images.
APART, UNOPPOSED = 4.5, 2.5
#: The response is averaged over this standard deviation of the separation's logarithm.
SMOOTHING = 0.25


def scatter_places(
    grid: SkyMap,
    rng: np.random.Generator,
    *,
    nearest: float,
    apart: float = APART,
    avoid: Iterable[complex] = (),
    within: NDArray[np.bool_] | None = None,
) -> NDArray[np.complex128]:
    """Random places (dx + i dy in mas) on the finite part of `grid` that is `within`.

    They are `apart` λ/D from one another and from the places to `avoid`. Radii are tried from the
    `nearest`, in λ/D, outwards, so that the small inner rings get their share.
    """
    unit = grid.sampling * grid.pixel_scale
    radii = np.geomspace(nearest, max(grid.radii.max(), 3), 64)
    trials = radii[:, None] * np.exp(2j * np.pi * rng.uniform(size=(len(radii), 24)))
    taken = [place / unit for place in avoid]
    known = len(taken)
    allowed = room(grid, trials * unit)
    if within is not None:
        allowed &= sample(grid.like(1.0 * within), trials * unit, order=0) == 1
    for ring in np.where(allowed, trials, np.nan):
        free = ring[is_apart(ring, taken, apart)]
        taken.extend(free[:1])
    return np.array(taken[known:], complex) * unit


def room(grid: SkyMap, places: NDArray) -> NDArray:
    """Whether `grid` has values at each place, and 1 λ/D to every side but the star's."""
    unit = grid.sampling * grid.pixel_scale
    around = places[..., None] + unit * np.array([0, 1, 1j, -1, -1j])
    known = np.isfinite(sample(grid, around, order=0))
    return known[..., 0] & (known | (abs(around) < 1.4 * unit)).all(-1)


def is_apart(places: NDArray, others: Iterable[complex], apart: float) -> NDArray[np.bool_]:
    """Whether each place, in λ/D, is clear of `others` and of their mirror images."""
    taken = np.array(list(others), complex)
    clear = (abs(places[:, None] - taken) > apart) & (abs(places[:, None] + taken) > UNOPPOSED)
    return np.isfinite(places) & clear.all(1)


def neighbours(radii: NDArray, probes: NDArray) -> NDArray[np.float64]:
    """The weights, (radius, probe), that average over the probes of like separation."""
    weights = np.exp(-0.5 * (np.log(radii[:, None] / probes) / SMOOTHING) ** 2) + 1e-200
    return weights / weights.sum(1, keepdims=True)


def radial_response(sky: SkyMap, places: NDArray, gains: NDArray) -> NDArray[np.float64]:
    """The probes' mean gain at each pixel's radius; NaN where it is not positive."""
    seen = np.isfinite(gains)
    if not seen.any():
        return np.full(sky.values.shape, np.nan)
    radii = abs(sky.offsets).clip(sky.pixel_scale)
    nodes = np.linspace(np.log(radii.min()), np.log(radii.max()), 64)
    weights = neighbours(np.exp(nodes), abs(places[seen]))
    response = np.interp(np.log(radii), nodes, weights @ gains[seen])
    return np.where(response > 0, response, np.nan)
