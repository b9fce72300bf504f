"""Long work goes in short steps, between which it can be interrupted and show its progress.

Compiled code sees no Ctrl-C, so no call of a kernel may take long.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

#: Yields the steps of a stage, given those and the stage's name.
Track = Callable[[Sequence[Any], str], Iterable[Any]]
Span = tuple[int, int]  # start, stop

#: The work of a step, in distances between two samples. That is about a tenth of a second.
STEP_WORK = 2**28
#: A stage that ends within this many seconds shows no bar.
DELAY = 1.0


def cut(count: int, work: int, multiple: int = 1) -> list[Span]:
    """Cut `count` items that each take `work` into steps, whose size is a `multiple` of items."""
    size = multiple * max(1, STEP_WORK // max(1, work * multiple))
    return [(start, min(start + size, count)) for start in range(0, max(count, 1), size)]


def silent(steps: Sequence[Any], stage: str) -> Iterable[Any]:
    """A `Track` that shows nothing."""
    return steps


def shown(steps: Sequence[Any], stage: str) -> Iterable[Any]:
    """A `Track` with a bar on standard error, which is redrawn less often in a log file."""
    from tqdm import tqdm

    pause = 0.1 if sys.stderr.isatty() else 2 * DELAY
    return tqdm(steps, stage, unit="step", delay=DELAY, mininterval=pause, leave=False)


@contextmanager
def cancelled_on_exit() -> Iterator[Track]:
    """Yield a `Track` for other threads, which ends their work once the block is left.

    Only the main thread gets a KeyboardInterrupt, and it would then wait for the others.
    """
    left = threading.Event()

    def track(steps: Sequence[Any], stage: str) -> Iterator[Any]:
        for step in steps:
            if left.is_set():
                raise CancelledError(stage)
            yield step

    try:
        yield track
    finally:
        left.set()
