"""Lock files that hold across the nodes of a cluster."""

import errno
import fcntl
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hcbi.errors import InputError

# A POSIX lock belongs to the whole process, so it does not keep two jobs in one process apart.
_turns: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)
_shared: set[Path] = set()


@contextmanager
def locked(path: Path, *, busy: str | None = None, shared: bool = False) -> Iterator[None]:
    """Hold a lock file. The kernel frees it when the process ends, however it ends.

    Parameters
    ----------
    path : Path
    busy : str, optional
        If another job holds the lock, raise InputError with these words. By default, wait.
    shared : bool
        Admit other jobs that share the lock.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    path = path.resolve()
    with ExitStack() as held:
        if not (shared and path in _shared):
            if not _turns[path].acquire(blocking=not busy):
                raise InputError(busy)
            held.callback(_turns[path].release)
            kind = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (fcntl.LOCK_NB if busy else 0)
            file = held.enter_context(open(path, "a+"))
            try:
                fcntl.lockf(file, kind)  # Unlike flock, this reaches the other nodes of GPFS.
            except (BlockingIOError, PermissionError):
                raise InputError(busy) from None
            except OSError as error:
                # Lustre mounted with noflock has no locks of any kind. Every write is atomic still.
                if error.errno != errno.ENOSYS:
                    raise OSError(error.errno, error.strerror, str(path)) from None
            if shared:
                _shared.add(path)
                held.callback(_shared.remove, path)
        yield
