"""Stop at a batch system's signal, at a moment when all work so far is saved."""

import errno
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_received: list[int] = []


@contextmanager
def on_signals() -> Iterator[None]:
    """Within the block, SIGTERM and SIGUSR1 ask for a stop instead of ending the process."""
    numbers = signal.SIGTERM, signal.SIGUSR1
    before = [signal.signal(number, lambda n, _: _received.append(n)) for number in numbers]
    try:
        yield
    finally:
        _received.clear()
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def asked(comm: Any) -> bool:
    """Whether any rank has had a signal. All must call."""
    return bool(_received) if comm is None else any(comm.allgather(bool(_received)))


def stop_if_asked(comm: Any) -> None:
    """Raise InterruptedError on all ranks if any has had a signal."""
    if asked(comm):
        raise InterruptedError(errno.EINTR, "stopped by a signal; the same command resumes")
