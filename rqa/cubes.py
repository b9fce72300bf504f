"""Maps of the measures over a cube: tiles for memory and MPI ranks, batches for threads."""

from __future__ import annotations

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import parallel
from .embedding import as_samples
from .progress import cancelled_on_exit
from .quantification import Measures, combine, quantify
from .settings import Settings, whole_number

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

TILE_SAMPLES = 2**25
# Large enough to hide the cost of Python, small enough to stay in cache.
_BATCH_SAMPLES = 2**17

Tile = tuple[slice, ...]


def maps(
    cube: Any,
    dim: int = 1,
    delay: int = 10,
    threshold: float = 1.0,
    min_line: int = 3,
    *,
    axis: int = 0,
    threads: int | None = None,
    comm: Intracomm | None = None,
    progress: bool = False,
    tile_samples: int = TILE_SAMPLES,
    **options: Any,
) -> Measures:
    """Quantify the recurrences of every pixel of a cube.

    Parameters
    ----------
    cube : array_like, shape (time, ...)
        Two or more axes. Anything with a shape that takes slices (a memory map, an HDF5 data
        set) is read one tile at a time. NaN, infinite and masked samples are gaps.
    dim, delay, threshold, min_line, **options
        As for `measures`. Each pixel is normalised by its own standard deviation.
    axis : int
        The time axis.
    threads : int, optional
        By default, the cores that this process may use.
    comm : mpi4py.MPI.Intracomm, optional
        Ranks that share the tiles. All must call with the same cube, and all get the maps.
    progress : bool
        Show a progress bar on standard error (of rank 0's share).
    tile_samples : int
        Most samples to read at once, though never less than one whole series.

    Returns
    -------
    Measures
        Arrays with the cube's other axes, in order. A pixel that is constant (if normalised) or
        has fewer than two complete states is NaN.
    """
    from tqdm import tqdm

    settings = Settings(dim, delay, threshold, min_line, **options)
    cube = cube if hasattr(cube, "shape") else np.asarray(cube)
    if len(cube.shape) < 2:
        raise ValueError(f"a cube has two or more axes, not shape {cube.shape}; use measures")
    axis = normalize_axis_index(axis, len(cube.shape))
    samples, shape = cube.shape[axis], (*cube.shape[:axis], *cube.shape[axis + 1 :])
    settings.states(samples)
    if 0 in shape:
        raise ValueError(f"the cube has no pixels: its shape is {cube.shape}")
    threads = parallel.threads() if threads is None else whole_number("threads", threads, least=1)

    rank, ranks = (0, 1) if comm is None else (comm.rank, comm.size)
    pixels = whole_number("tile_samples", tile_samples, least=1) // samples
    if ranks > 1:  # several tiles each, so that uneven ones even out
        pixels = min(pixels, math.prod(shape) // (8 * ranks))
    tiles = _tiles(shape, max(pixels, 1))[rank::ranks]

    done = []
    total = sum(math.prod(side.stop - side.start for side in tile) for tile in tiles)
    bar = tqdm(total=total, unit="pixel", disable=not progress or rank > 0)
    with bar, ThreadPoolExecutor(threads) as pool, cancelled_on_exit() as track:

        def analyse(series: np.ndarray) -> Measures:
            return Measures(**quantify(as_samples(series), settings, track).as_dict())

        for tile in tiles:
            block = np.asanyarray(cube[(*tile[:axis], slice(None), *tile[axis:])])
            series = np.moveaxis(block, axis, -1).reshape(-1, samples)
            step = max(1, min(_BATCH_SAMPLES // samples, len(series) // threads))
            parts = []
            for part in pool.map(analyse, np.split(series, range(step, len(series), step))):
                parts.append(part)
                bar.update(len(part.rr))
            done.append((tile, combine(parts, np.concatenate)))
            del block, series  # before the next tile is read

    if comm is not None:
        done = list(itertools.chain.from_iterable(comm.allgather(done)))

    def paste(values: list[np.ndarray]) -> np.ndarray:
        image = np.empty(shape, values[0].dtype)
        for (tile, _), value in zip(done, values, strict=True):
            image[tile] = value.reshape(image[tile].shape)
        return image

    return combine([part for _, part in done], paste)


def _tiles(shape: tuple[int, ...], pixels: int) -> list[Tile]:
    """Cover `shape` with tiles of at most `pixels`, whole along the last axes where they fit."""
    cuts = []
    for size in reversed(shape):
        step = max(1, min(size, pixels))
        cuts.append([slice(start, min(start + step, size)) for start in range(0, size, step)])
        pixels //= size
    return list(itertools.product(*reversed(cuts)))
