"""Exact counts of recurrent points without the N × N matrix.

Everything is counted as *runs*: ``runs[l]`` is the number of places where l recurrent points stand
in a row, so a line of length L holds L − l + 1 of them and ``runs[1]`` is the number of points.
Importing this package loads numba, so the rest of `rqa` does it only when it must count.
"""

import functools
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from ..embedding import Reals, complete_states
from ..progress import Track, cut
from ..settings import Settings
from . import boxes, grid, ranks, rows
from .simd import kernel

_HUGE = float(np.finfo(float).max)
_METRICS = {"maximum": rows.MAXIMUM, "manhattan": rows.MANHATTAN, "euclidean": rows.SQUARED}
# Below this many samples no grid pays, and a whole batch is counted in one compiled call.
_LONG = 50_000


def count_runs(batch: Reals, radius: Reals, settings: Settings, track: Track) -> NDArray[np.int64]:
    """Count the runs of each series, as an array (series, diagonal or vertical, length).

    Without histograms, only the lengths 1, the shortest line and one more are sure to be filled.
    """
    states = settings.states(batch.shape[1])
    lines = settings.shortest_lines(states)
    theiler = settings.windows(states)
    longest = states + 2 if settings.histograms else max(lines) + 1
    runs = np.zeros((len(batch), 2, longest + 1), np.int64)
    limits = _limits(radius, settings)

    if settings.dim == 1 and not settings.histograms and max(lines) <= boxes.MOST_AXES:
        _count_by_rank(batch, limits, lines, theiler, runs, track)
    else:
        geometry = _geometry(batch.shape[1], settings)
        for x, limit, out in zip(batch, limits, runs, strict=True):
            rows.count_runs(rows.prepare(x), geometry, limit, theiler, out, track)

    runs[:, 0] *= 2
    if theiler[0] == 0:
        _add_main_diagonal(complete_states(batch, settings), runs[:, 0])
    return runs


def fill_matrix(series: Reals, radius: Reals, settings: Settings) -> NDArray[np.bool_]:
    """The recurrence matrix of one series, before the Theiler window is applied."""
    geometry, x = _geometry(len(series), settings), rows.prepare(series)
    states, limit = geometry[0], _limits(radius, settings)[0]
    matrix, row = np.empty((states, states), bool), np.zeros(states // 64 + 1, np.uint64)
    for i in range(states):
        rows.fill_row(row, x, i, geometry, limit)
        matrix[i] = np.unpackbits(row.view(np.uint8), count=states, bitorder="little")
    return matrix


def radius_for_rate(series: Reals, states: int, settings: Settings, track: Track) -> float:
    """The smallest radius at which RR reaches ``settings.rate``, given the complete `states`."""
    theiler = settings.windows(len(series))[1]
    if settings.dim == 1:
        ascending = np.sort(series[~np.isnan(series)])
        census = functools.partial(ranks.census, series, ascending, max(theiler, 1))
    else:
        geometry = _geometry(len(series), settings)
        census = functools.partial(
            rows.census, rows.prepare(series), geometry, max(theiler, 1), track
        )
    # Through its decimal digits, so that 0.1 of 100 points is 10 and not a hair more.
    points = Fraction(str(settings.rate)) * states**2 - (0 if theiler else states)
    distance = _select(census, math.ceil(points / 2))
    if _squared(settings):
        distance = math.sqrt(distance)
    return distance if settings.inclusive else math.nextafter(distance, math.inf)


def _select(census: Callable[[float], tuple[int, float, float]], k: int) -> float:
    """The k-th smallest distance, by secant steps inside a bracket that snaps to real distances."""
    pairs, high, _ = census(_HUGE)
    k, low = min(k, pairs), 0.0
    if k <= 0:
        return 0.0
    (x0, n0), (x1, n1), step = (0.0, 0), (high, pairs), 0
    while low < high:
        step += 1
        probe = x1 + (k - n1) * (x1 - x0) / (n1 - n0) if n1 != n0 else math.nan
        if step % 4 == 0 or not low <= probe <= high:
            probe = low / 2 + high / 2
        n, inside, outside = census(max(low, min(probe, math.nextafter(high, 0))))
        low, high = (low, inside) if n >= k else (outside, high)
        (x0, n0), (x1, n1) = (x1, n1), (high, n) if n >= k else (low, n + 1)
    return high


def _squared(settings: Settings) -> bool:
    return settings.norm == "euclidean" and settings.dim > 1


def _geometry(samples: int, settings: Settings) -> rows.Geometry:
    delay = settings.delay if settings.dim > 1 else 1
    return settings.states(samples), settings.dim, delay, _METRICS[settings.norm]


def _limits(radius: Reals, settings: Settings) -> Reals:
    """The largest distance that recurs, as the kernels compute it: they all test ``<=``."""
    largest = np.minimum(radius, _HUGE) if settings.inclusive else np.nextafter(radius, 0)
    if not _squared(settings):
        return largest
    # The largest sum of squares whose rounded root is small enough is within a few ulps of this.
    with np.errstate(over="ignore", under="ignore"):
        square = np.minimum(largest**2, _HUGE)
        for _ in range(3):
            above = np.nextafter(square, _HUGE)
            square = np.where(np.sqrt(above) <= largest, above, square)
    return square


def _add_main_diagonal(complete: NDArray[np.bool_], runs: NDArray[np.int64]) -> None:
    size = runs.shape[1]
    for states, out in zip(complete, runs, strict=True):
        unbroken = np.diff(np.flatnonzero(np.r_[True, ~states, True])) - 1
        for length, lines in zip(*np.unique(unbroken, return_counts=True), strict=True):
            out[1 : length + 1] += lines * (length - np.arange(min(length, size - 1)))


def _count_by_rank(
    batch: Reals,
    limits: Reals,
    lines: tuple[int, int],
    theiler: tuple[int, int],
    runs: NDArray[np.int64],
    track: Track,
) -> None:
    gaps = np.isnan(batch)
    present = batch.shape[1] - np.count_nonzero(gaps, axis=1) if gaps.any() else None
    # NumPy's vectorised sort gives way to a slow one if it meets a NaN.
    orders = np.argsort(batch if present is None else np.where(gaps, np.inf, batch), axis=1)
    margin, length = max(lines) + max(theiler) + 1, lines[0]
    for s, (x, limit, out) in enumerate(zip(batch, limits, runs, strict=True)):
        order = orders[s] if present is None else orders[s, : present[s]]
        direct = len(order) < _LONG
        table = _count_one(x, order, limit, margin, lines, theiler, direct, out)
        if not direct:
            if bins := grid.best_bins(len(order), int(out[0, 1]), length):
                found = grid.diagonal_runs(table, order, margin, length, bins, track)
            else:
                # Whole chunks, in each of which a box tests hundreds of points at once.
                spans = cut(len(order), len(order) // 16, boxes.CHUNK)
                count = functools.partial(boxes.diagonal_runs, table, order, margin, length)
                found = np.sum([count(span) for span in track(spans, "counting lines")], 0)
            out[0, length + 1] += found[1]
            out[0, length] += found[0] if length > 1 else 0


@kernel
def _count_one(
    x: Reals,
    order: boxes.Indices,
    limit: float,
    margin: int,
    lines: tuple[int, int],
    theiler: tuple[int, int],
    direct: bool,
    runs: NDArray[np.int64],
) -> ranks.Intervals:
    """Fill the `runs` of one series; unless `direct`, the caller adds the diagonal lines."""
    table = ranks.intervals(x, order, limit, margin)
    for length in (1, lines[1], lines[1] + 1):
        runs[1, length] = ranks.vertical_runs(table, margin, theiler[1], length)
    if direct:
        runs[0, lines[0]], runs[0, lines[0] + 1] = boxes.diagonal_runs(
            table, order, margin, lines[0], (0, len(order))
        )
    runs[0, 1] = (ranks.vertical_runs(table, margin, np.int64(0), np.int64(1)) - len(order)) // 2
    ranks.remove_diagonals(table, margin, theiler[0], runs[0, : lines[0] + 2])
    return table
