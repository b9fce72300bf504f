"""Stop within ten seconds of a signal.

Work that can be saved looks for the signal with `stop_if_asked` once it has saved. No other stage
needs a check: the `deadline` ends it, and the job resumes from its last saved state.
"""

import errno
import os
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

#: The words and the exit code after a batch system's signal, and after Ctrl-C.
STOPPED = "stopped by a signal; the same command resumes", os.EX_TEMPFAIL
INTERRUPTED = "interrupted; the same command resumes", 130

_BATCH_SIGNALS = signal.SIGTERM, signal.SIGUSR1
_received: list[int] = []


def deadline() -> AbstractContextManager:
    """Within the block, end the job if it has not stopped by itself soon after a signal."""
    from rqa.deadline import after_signals  # Imported late, since `hcbi --help` must be quick.

    endings = {signal.SIGINT: INTERRUPTED, **dict.fromkeys(_BATCH_SIGNALS, STOPPED)}
    return after_signals({n: (f"hcbi: {words}", code) for n, (words, code) in endings.items()})


@contextmanager
def on_signals() -> Iterator[None]:
    """Within the block, SIGTERM and SIGUSR1 ask for a stop instead of ending the process."""
    before = [signal.signal(number, lambda n, _: _received.append(n)) for number in _BATCH_SIGNALS]
    try:
        yield
    finally:
        _received.clear()
        for number, handler in zip(_BATCH_SIGNALS, before, strict=True):
            signal.signal(number, handler)


def asked(comm: Any) -> bool:
    """Whether any rank has had a signal. All must call."""
    return bool(_received) if comm is None else any(comm.allgather(bool(_received)))


def stop_if_asked(comm: Any) -> None:
    """Raise InterruptedError on all ranks if any has had a signal."""
    if asked(comm):
        raise InterruptedError(errno.EINTR, STOPPED[0])
