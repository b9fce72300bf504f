"""The progress bar, and the lines that a batch job's log keeps."""

import sys
import time
from collections.abc import Callable
from contextvars import ContextVar

from tqdm import tqdm

FORMAT = "{desc:14s} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"
#: A rehearsal times at least this many seconds of work.
REHEARSED = 1.5

_rehearsing = ContextVar("rehearsing", default=False)


class _Rehearsed(Exception):
    """Carries the seconds that the rest of a reconstruction would take."""


def rehearse(reconstruct: Callable[[], object]) -> float:
    """The seconds that `reconstruct` would take, from its first steps. It must use one rank."""
    start, token, left = time.monotonic(), _rehearsing.set(True), 0.0
    try:
        reconstruct()
    except _Rehearsed as early:
        (left,) = early.args
    finally:
        _rehearsing.reset(token)
    return time.monotonic() - start + left


class Progress:
    """Work is counted in one-colour gradients. `shown` is false on all ranks but one."""

    def __init__(self, *, shown: bool) -> None:
        self._shown = shown
        self._first: float | None = None
        self._work = 0.0
        pause = 0.2 if sys.stderr.isatty() else 30.0
        self._bar = tqdm(
            total=1,
            desc="HCBI",
            maxinterval=60.0,
            bar_format=FORMAT,
            disable=not shown,
            smoothing=0,
            mininterval=pause,
            leave=False,
        )

    def advance(self, stage: str, work: float, left: float, chi2: float | None = None) -> None:
        """Count `work` as done, with `left` still to do."""
        if _rehearsing.get():
            self._time(work, left)
        self._bar.total = self._bar.n + work + left
        self._bar.set_description_str(f"HCBI {stage}", refresh=False)
        if chi2 is not None:
            self._bar.set_postfix_str(f"χ² {chi2:.3f}", refresh=False)
        self._bar.update(work)

    def _time(self, work: float, left: float) -> None:
        # The first step also loads or compiles the kernels.
        if self._first is None:
            self._first = time.monotonic()
            return
        self._work += work
        if (seconds := time.monotonic() - self._first) > REHEARSED and self._work:
            raise _Rehearsed(seconds / self._work * left)

    def say(self, line: str) -> None:
        """Print a line above the bar."""
        if self._shown:
            self._bar.write(f"HCBI {line}", file=sys.stderr)

    def close(self) -> None:
        """Take the bar away."""
        self._bar.close()
