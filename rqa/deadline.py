"""End a command soon after a signal, whatever it is computing or waiting for."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from . import parallel

#: After a signal, a command has this many seconds in which to stop by itself.
GRACE = 5.0


@contextmanager
def after_signals(endings: Mapping[int, tuple[str, int]]) -> Iterator[None]:
    """End the job, on all ranks, if the block is still running `GRACE` seconds after a signal.

    Nothing is unwound, as after a kill, so the block must write its files atomically.

    Parameters
    ----------
    endings : mapping
        For each signal, the line to print and the exit code. Only signals that have a handler in
        Python are seen; SIGINT has one by default.
    """
    if threading.current_thread() is not threading.main_thread():
        yield  # Signals are the business of the main thread.
        return
    # Python runs a handler only between bytecodes, but writes to this pipe at once, even in the
    # middle of compiled code or of a wait for other ranks.
    arrivals, announce = os.pipe()
    os.set_blocking(announce, False)
    before, finished = signal.set_wakeup_fd(announce), threading.Event()

    def watch() -> None:
        while number := os.read(arrivals, 1):
            if number[0] in endings and not finished.wait(GRACE):
                _end(*endings[number[0]])

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        finished.set()
        os.close(announce)
        watcher.join()
        os.close(arrivals)


def _end(line: str, code: int) -> None:
    try:
        if (comm := parallel.world()) is not None and comm.rank > 0:
            time.sleep(1.5)  # If the first rank had the signal too, it alone should speak.
        print(line, file=sys.stderr, flush=True)
        if comm is not None:
            parallel.abort(comm, code)
    finally:
        os._exit(code)
