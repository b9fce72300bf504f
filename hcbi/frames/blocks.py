"""Work on a sequence block by block."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from rqa.parallel import threads

BLOCK_PIXELS = 400_000


def for_each_block(
    work: Callable[[slice], None], shape: tuple[int, ...], *, only: NDArray[np.bool_] | None = None
) -> None:
    """Call `work` in threads with slices of the time axis, cut the same for any thread count.

    With `only`, blocks that hold none of the frames it marks are skipped.
    """
    count, height, width = shape
    step = max(1, BLOCK_PIXELS // (height * width))
    blocks = [slice(start, min(start + step, count)) for start in range(0, count, step)]
    with ThreadPoolExecutor(threads()) as pool:
        list(pool.map(work, [block for block in blocks if only is None or only[block].any()]))


def working_memory(shape: tuple[int, ...]) -> int:
    """About how many bytes the blocks in progress take, or the overview's frames if more."""
    return 40 * max(BLOCK_PIXELS, shape[1] * shape[2]) * max(threads(), 8)
