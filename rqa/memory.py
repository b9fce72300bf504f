"""How much memory this process can still take."""

import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def available_memory(ranks: int = 1) -> int:
    """Return the bytes left within the limits of the node, container, batch job and process.

    Parameters
    ----------
    ranks : int
        Count for so many processes like this one together. They share the node and their control
        group, but ``ulimit -v`` and ``ulimit -d`` hold for each alone.
    """
    used = psutil.Process().memory_info()
    left = [psutil.virtual_memory().available, *(limit - used.rss for limit in _cgroup_limits())]
    # Only Linux reports the size of the data segment.
    sizes = {resource.RLIMIT_AS: used.vms, resource.RLIMIT_DATA: getattr(used, "data", 0)}
    for kind, size in sizes.items():
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            left.append(ranks * (limit - size))
    return max(min(left), 0)


def _cgroup_limits() -> Iterator[int]:
    """The limits of this process's control groups, of version 1 or 2, and of those above them."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            # A container sees its own group at the top, and a group without a limit says "max".
            with suppress(OSError, ValueError):
                yield int((_CGROUPS / controllers / folder / name).read_text())
