"""Count lines for any embedding and norm, making the matrix one row of bits at a time.

Every bit of a row carries its own line: a column as the row stands, a diagonal once the row is
shifted by its index. Time is O(N²) and memory O(N). Series come from `prepare`.
"""

import numpy as np
from numpy.typing import NDArray

from ..progress import Span, Track, cut
from .simd import (
    BITS,
    LANES,
    WORDS,
    Reals,
    at_most,
    bit,
    if_at_most,
    inline,
    kernel,
    larger,
    load,
    lowest_bit,
    magnitude,
    popcount,
    splat,
    store,
    total,
)

MAXIMUM, MANHATTAN, SQUARED = range(3)
# Lines up to this length are counted in bulk; longer ones, being fewer, are followed singly.
DEPTH = 12

Bits = NDArray[np.uint64]
Geometry = tuple[int, int, int, int]  # states, dim, delay, metric
#: What passes from row to row: band, reached and tally of `_extend`, since and excess of `_follow`.
Lines = tuple[Bits, Bits, Bits, NDArray[np.int64], NDArray[np.int64]]


def prepare(series: NDArray[np.float64]) -> NDArray[np.float64]:
    """The samples and their negatives, with +∞ for gaps in both.

    A gap is then infinitely far from everything, itself included, and no NaN upsets a maximum.
    Gaps added at the end let whole vectors be read past the last state.
    """
    both = np.full((2, len(series) + LANES), np.inf)
    np.copyto(both[:, :-LANES], (series, -series), where=~np.isnan(series))
    return both


@inline
def _distances(x: NDArray[np.float64], i: int, j: int, geometry: Geometry) -> Reals:
    """Distances from state i to states j, j + 1, ...; squared for the Euclidean norm."""
    _, dim, delay, metric = geometry
    distance = load(x, j) + splat(x[1, np.uintp(i)])
    distance = distance * distance if metric == SQUARED else magnitude(distance)
    for k in range(1, dim):
        gap = load(x, j + k * delay) + splat(x[1, np.uintp(i + k * delay)])
        if metric == SQUARED:
            distance = distance + gap * gap
        elif metric == MANHATTAN:
            distance = distance + magnitude(gap)
        else:
            distance = larger(distance, magnitude(gap))
    return distance


@inline
def _fill(row: Bits, x: NDArray[np.float64], i: int, geometry: Geometry, limit: float) -> None:
    pieces = row.view(np.uint16)
    for piece in range(-(-geometry[0] // LANES)):
        pieces[piece] = at_most(_distances(x, i, piece * LANES, geometry), splat(limit))


@kernel
def fill_row(row: Bits, x: NDArray[np.float64], i: int, geometry: Geometry, limit: float) -> None:
    """Set bit j of `row` where state j is within `limit` of state i."""
    states, dim, delay, metric = geometry
    # Each constant gives the compiler a loop of its own, whose vectors stay in registers.
    if dim == 1:
        _fill(row, x, i, (states, 1, delay, MAXIMUM), limit)
    elif metric == SQUARED:
        _fill(row, x, i, (states, dim, delay, SQUARED), limit)
    elif metric == MANHATTAN:
        _fill(row, x, i, (states, dim, delay, MANHATTAN), limit)
    else:
        _fill(row, x, i, (states, dim, delay, MAXIMUM), limit)


def census(
    x: NDArray[np.float64], geometry: Geometry, offset: int, track: Track, limit: float
) -> tuple[int, float, float]:
    """Pairs j >= i + offset within `limit`, and the distances next below and above `limit`."""
    spans = track(_row_spans(geometry, geometry[0]), "choosing the radius")
    pairs, below, above = zip(
        *(_census(x, geometry, offset, limit, *s) for s in spans), strict=True
    )
    return sum(pairs), max(below), min(above)


def _row_spans(geometry: Geometry, rows: int) -> list[Span]:
    return cut(rows, geometry[0] * geometry[1])


@kernel
def _census(
    x: NDArray[np.float64], geometry: Geometry, offset: int, limit: float, start: int, stop: int
) -> tuple[int, float, float]:
    """`census` of the rows from `start` to `stop`."""
    pairs = 0
    bound, inside, outside = splat(limit), splat(0.0), splat(np.inf)
    for i in range(start, stop):
        for j in range(i + offset, geometry[0], LANES):
            distance = _distances(x, i, j, geometry)
            pairs += int(np.int64(popcount(at_most(distance, bound))))
            inside = larger(inside, if_at_most(distance, bound, distance, inside))
            beyond = if_at_most(distance, bound, outside, distance)
            outside = if_at_most(beyond, outside, beyond, outside)
    nearest = np.empty(2 * LANES)
    store(nearest, 0, inside)
    store(nearest, LANES, outside)
    below, above = 0.0, np.inf
    for lane in range(LANES):
        below, above = max(below, nearest[lane]), min(above, nearest[LANES + lane])
    return pairs, below, above


@kernel
def _extend(row: Bits, band: Bits, width: int, reached: Bits, tally: Bits, turned: Bits) -> None:
    """Lengthen every line by one row.

    ``reached[k]`` marks the lines now longer than k, and ``tally[k]`` sums their number. Points
    in `band` hold a line without lengthening it. `turned` gets the changes of ``reached[-1]``.
    """
    depth, words = reached.shape
    for word in range(0, width, WORDS):
        held = load(row, word) & load(band, word)
        live = load(row, word) ^ held
        longer = before = after = live
        for k in range(depth):
            store(tally, k * WORDS, load(tally, k * WORDS) + popcount(longer))
            before = load(reached, k * words + word)
            after = longer | (before & held)
            store(reached, k * words + word, after)
            longer = live & before
        store(turned, word, before ^ after)


@kernel
def _follow(
    turned: Bits,
    width: int,
    deepest: Bits,
    i: int,
    theiler: int,
    since: NDArray[np.int64],
    excess: NDArray[np.int64],
) -> None:
    """Note the row at which a line grew long; when it ends, record for how many rows it stayed."""
    for word in range(width):
        changes = turned[word]
        while changes:
            j = 64 * word + lowest_bit(changes)
            changes ^= bit(j)
            if deepest[word] & bit(j):
                since[j] = i
            else:
                skipped = min(i, j + theiler) - max(since[j], j - theiler + 1)
                excess[i - since[j] - max(skipped, 0)] += 1


def count_runs(
    x: NDArray[np.float64],
    geometry: Geometry,
    limit: float,
    theiler: tuple[int, int],
    runs: NDArray[np.int64],
    track: Track,
) -> None:
    """Fill ``runs[0, l]`` and ``runs[1, l]``, zero on entry, for diagonal and vertical runs.

    Diagonals are those above the main one. `theiler` holds the windows for the two directions.
    """
    states, longest = geometry[0], runs.shape[1] - 1
    lines = _no_lines(states, longest, theiler[1])
    for span in track(_row_spans(geometry, states + 1), "counting lines"):
        _add_rows(x, geometry, limit, theiler, longest, span, lines)
    _sum_up(states, lines, runs)


@kernel
def _no_lines(states: int, longest: int, theiler: int) -> Lines:
    """The lines before the first row. numba's arrays, unlike NumPy's, are aligned for vectors."""
    depth, words = min(longest, DEPTH), WORDS * (states // BITS + 1)
    band = np.zeros(words, np.uint64)
    for j in range(theiler - 1):
        band[j >> 6] |= bit(j)
    reached = np.zeros((2, depth, words), np.uint64)
    tally = np.zeros((2, depth, WORDS), np.uint64)
    since = np.zeros((2, 64 * words), np.int64)
    excess = np.zeros((2, states + longest + 1), np.int64)
    return band, reached, tally, since, excess


@kernel
def _add_rows(
    x: NDArray[np.float64],
    geometry: Geometry,
    limit: float,
    theiler: tuple[int, int],
    longest: int,
    span: Span,
    lines: Lines,
) -> None:
    """Carry the `lines` through the rows of `span`."""
    band, reached, tally, since, excess = lines
    states, (_, depth, words) = geometry[0], reached.shape
    row = np.zeros(2 * words + 2, np.uint64)
    diagonals, no_band, turned = np.zeros((3, words), np.uint64)

    for i in range(span[0], span[1]):
        if i < states:
            fill_row(row, x, i, geometry, limit)
        else:
            row[:] = 0  # ends the lines that reach the edge

        first = i + max(theiler[0], 1)
        width = max(states - first, 0) // 64 + 1
        tail, shift = row[first >> 6 :], np.uint64(first & 63)
        for word in range(width):
            carry = (tail[word + 1] << np.uint64(1)) << (np.uint64(63) - shift)
            diagonals[word] = (tail[word] >> shift) | carry
        _extend(diagonals, no_band, width, reached[0], tally[0], turned)
        if longest > depth:
            _follow(turned, width, reached[0, -1], i, 0, since[0], excess[0])

        if theiler[1]:
            for j in (i - theiler[1], i + theiler[1] - 1):
                if 0 <= j < states:
                    band[j >> 6] ^= bit(j)
        _extend(row, band, words, reached[1], tally[1], turned)
        if longest > depth:
            _follow(turned, words, reached[1, -1], i, theiler[1], since[1], excess[1])


@kernel
def _sum_up(states: int, lines: Lines, runs: NDArray[np.int64]) -> None:
    """Fill `runs` from the tallies of short lines and the lengths of long ones."""
    _, _, tally, _, excess = lines
    depth, longest = tally.shape[1], runs.shape[1] - 1
    for direction in range(2):
        for k in range(depth):
            runs[direction, k + 1] = total(load(tally, (direction * depth + k) * WORDS))
        reaching = 0  # lines that reach the current length
        for stayed in range(1, states + 1):
            reaching += excess[direction, stayed]
        for length in range(depth, longest):
            runs[direction, length + 1] = runs[direction, length] - reaching
            reaching -= excess[direction, length - depth + 1]
