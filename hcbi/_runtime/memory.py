"""Refuse a job that cannot fit in memory, and keep a long one from growing."""

import ctypes
import gc
import platform
import sys
from importlib import import_module

from hcbi.errors import InputError
from rqa.memory import available_memory


def release_memory() -> None:
    """Hand freed memory back to the system.

    glibc moves cubes of frames into its heap, whose holes would grow from segment to segment.
    """
    gc.collect()  # Operators and figures hold their arrays in cycles.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def import_for_good(*modules: str) -> None:
    """Import modules, and keep the garbage collector from going through their objects ever again.

    That takes a second in a short run. It is for a process of our own, before any data are loaded.
    """
    if fresh := [name for name in modules if name not in sys.modules]:
        gc.disable()
        try:
            for name in fresh:
                import_module(name)
            gc.freeze()
        finally:
            gc.enable()


def require_memory(needed: float, job: str, advice: str, *, ranks: int = 1) -> None:
    """Raise InputError, naming `job` and giving `advice`, unless there is enough memory.

    Each of so many `ranks` on this node takes `needed` bytes.
    """
    needed, available = ranks * needed, available_memory(ranks)
    if needed > available:
        raise InputError(
            f"{job} need {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB is "
            f"available; {advice}"
        )
