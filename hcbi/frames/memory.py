"""Refuse a job that cannot fit in memory, and keep a long one from growing."""

import ctypes
import gc
import platform
from contextlib import suppress
from pathlib import Path

import psutil

from hcbi.errors import InputError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # of glibc's malloc.h


def available_memory() -> int:
    """Bytes that this process can still take, within the limits of its container or batch job."""
    available = psutil.virtual_memory().available
    with suppress(OSError):
        group = Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip()
        for folder in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):
                limit = int(Path("/sys/fs/cgroup", folder, "memory.max").read_text())
                available = min(available, limit - psutil.Process().memory_info().rss)
    return available


def release_memory() -> None:
    """Hand freed memory back to the system, and from now on every large array as it is freed.

    glibc otherwise moves cubes of frames into its heap, whose holes grow from segment to segment.
    """
    gc.collect()  # operators and figures hold their arrays in cycles
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 8 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 64 << 20)
        libc.malloc_trim(0)


def require_memory(needed: float, job: str, advice: str) -> None:
    """Raise InputError, naming `job` and giving `advice`, unless `needed` bytes are available."""
    available = available_memory()
    if needed > available:
        raise InputError(
            f"{job} need {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB is "
            f"available; {advice}"
        )
