"""Count the diagonal runs of a long series at m = 1 in less than quadratic time.

The ranks are cut into bins, and two bins either recur or do not. That rounds the boxes of
`boxes.py` to a grid, where cumulative sums count their points. Then, one axis after another, each
upper face moves back to its true place and the thin slab that it sweeps is counted exactly; by
symmetry the lower faces sweep as many. For l_min = 3 the best grid makes the time grow as N^1.6.
"""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..progress import Span, Track, cut
from .boxes import Indices, points_in_boxes
from .ranks import Intervals, Ranks
from .simd import WORDS, kernel, load, store

# Measured costs, in units of one pair tested by `points_in_boxes`.
_CELL_COST = 15
_FACE_COST = 3000
# Counts per vector. Lines of the grid are whole vectors long.
_STEP = 2 * WORDS

Bins = NDArray[np.uint16]


def best_bins(samples: int, pairs: int, length: int) -> int:
    """The quickest number of bins per axis, or 0 if testing all `pairs` directly is quicker."""
    best, lowest = 0, pairs
    for bins in range(_STEP - 2, 1024, _STEP):
        cells = (bins + 2) ** length
        if cells > 8 * samples:  # keeps memory linear
            break
        slabs = (length + 1) * samples * (samples // (3 * bins) + _FACE_COST)
        if (cost := _CELL_COST * cells * bins + slabs) < lowest:
            best, lowest = bins, cost
    return best


def diagonal_runs(
    table: Intervals, order: Indices, margin: int, length: int, bins: int, track: Track
) -> NDArray[np.int64]:
    """Count the runs of `length` and of ``length + 1`` points above the main diagonal."""
    rank, lower, upper = table
    n, times = len(order), order + margin
    true = upper[times].astype(np.intp)
    edges, first, last = _round(true, bins)
    cell = np.repeat(np.arange(len(edges), dtype=np.uint16), np.diff(edges, append=n + 1))[rank]

    cells = sliding_window_view(cell, length + 1)[times]
    present = cells < len(edges) - 1
    on_diagonal = [np.all(present[:, :run], axis=1).sum() for run in (length, length + 1)]
    runs = (_whole_cells(cells, edges, first, last, track) - on_diagonal) // 2
    del cells, present

    # The true faces, followed by the rounded ones.
    rounded = edges.astype(np.uint32)
    both = rank, np.r_[lower, rounded[first][cell]], np.r_[upper, rounded[last][cell]]
    slabs = _slabs(true, edges, last)
    for axis in range(length + 1):
        others, sorted_times = np.delete(np.arange(length + 1), axis), times - axis
        box_axes = others + len(rank) * (others < axis)
        for group, edge, sign in track(slabs, f"correcting faces, {axis + 1} of {length + 1}"):
            start, stop = np.minimum(true[group], edge), np.maximum(true[group], edge)
            members = sorted_times[start[0] : stop[-1]], sorted_times[group]
            ends = start - start[0], stop - start[0]
            fewer, every = points_in_boxes(both, others, box_axes, *members, *ends)
            runs += sign * fewer * (axis < length), sign * every
    return runs


def _round(true: Indices, bins: int) -> tuple[Indices, Indices, Indices]:
    """Bin edges, and for each bin the range of bins that it is taken to recur with.

    `true` is the upper face of each rank. One more bin, of the gaps, recurs with none.
    """
    n = len(true)
    # Edges where the face jumps: data of few levels then leave nothing to correct.
    edges = np.unique(np.r_[np.searchsorted(true, true[:: -(-n // bins)]), n])
    middles, own = (edges[:-1] + edges[1:]) // 2, np.arange(len(edges) - 1)
    last = np.maximum(np.searchsorted(middles, true[middles]), own + 1)
    first = np.searchsorted(last, own, "right")
    return edges, np.r_[first, 0], np.r_[last, 0]


def _slabs(true: Indices, edges: Indices, last: Indices) -> list[tuple[slice, int, int]]:
    """Ranks whose faces were rounded the same way to the same edge, with that edge and the sign."""
    slabs = []
    groups = edges[np.searchsorted(last[:-1], np.arange(len(edges) + 1))]
    for edge, (begin, end) in zip(edges, itertools.pairwise(groups), strict=True):
        short, beyond = begin + np.searchsorted(true[begin:end], (edge, edge + 1))
        slabs += [(slice(begin, short), edge, -1), (slice(beyond, end), edge, 1)]
    return [slab for slab in slabs if slab[0].stop > slab[0].start]


@kernel
def _cumulate(counts: Ranks, sums: Ranks, side: int) -> None:
    """Cumulative sums along all axes but the last of a flattened cube, two counts to a word."""
    source, target = counts.view(np.uint64), sums.view(np.uint64)
    stride = side // 2
    if stride == len(target):
        for word in range(stride):
            target[word] = source[word]
    while stride < len(target):
        for plane in range(0, len(target), stride * side):
            for at in range(plane, plane + stride, WORDS):
                store(target, at, load(source, at))
            for at in range(plane + stride, plane + stride * side, WORDS):
                store(target, at, load(source, at) + load(target, at - stride))
        source, stride = target, stride * side


def _whole_cells(
    cells: Bins, edges: Indices, first: Indices, last: Indices, track: Track
) -> NDArray[np.int64]:
    """Count the points in all rounded boxes. `cells` is sorted along axis 0, which is swept."""
    length, bins = cells.shape[1] - 1, len(edges) - 1
    side = (bins + 1) // _STEP * _STEP + _STEP
    counts, sums = np.zeros(side**length, np.uint32), np.zeros(side**length, np.uint32)
    runs = np.zeros(2, np.int64)
    for span in track(cut(bins, _CELL_COST * counts.size), "counting cells"):
        runs += _sweep(cells, edges, first, last, side, counts, sums, span)
    return runs


@kernel
def _sweep(
    cells: Bins,
    edges: Indices,
    first: Indices,
    last: Indices,
    side: int,
    counts: Ranks,
    sums: Ranks,
    span: Span,
) -> NDArray[np.int64]:
    """Add the bins of `span` to `counts`, and count in the boxes whose faces they pass."""
    length, bins = cells.shape[1] - 1, len(edges) - 1
    above = np.zeros((side, side), np.uint32)  # one point, cumulated along the last axis
    for own in range(side):
        above[own, own + 1 :] = 1
    steps, words = above.view(np.uint64), counts.view(np.uint64)
    corners = np.empty((1 << (length - 1), 2), np.int64)
    fewer = every = 0
    for edge in range(span[0] + 1, span[1] + 1):
        for j in range(edges[edge - 1], edges[edge]):
            line = 0
            for k in range(1, length):
                line = (line + cells[j, k] + 1) * side
            step = cells[j, length] * side // 2
            for word in range(0, side // 2, WORDS):
                at = line // 2 + word
                store(words, at, load(words, at) + load(steps, step + word))
        _cumulate(counts, sums, side)

        for own in range(bins):
            sign = int(last[own] == edge) - int(first[own] == edge)
            for i in range(edges[own], edges[own + 1] if sign else 0):
                corners[0, 0], corners[0, 1] = 0, sign
                for k in range(1, length):
                    known = 1 << (k - 1)
                    for c in range(known):
                        corners[known + c, 0] = (corners[c, 0] + first[cells[i, k]]) * side
                        corners[known + c, 1] = -corners[c, 1]
                        corners[c, 0] = (corners[c, 0] + last[cells[i, k]]) * side
                low, high = first[cells[i, length]], last[cells[i, length]]
                for c in range(len(corners)):
                    line, weight = corners[c, 0], corners[c, 1]
                    fewer += weight * sums[np.uintp(line + side - 1)]
                    every += weight * sums[np.uintp(line + high)]
                    every -= weight * sums[np.uintp(line + low)]
    return np.array([fewer, every])
