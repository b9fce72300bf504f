"""Compile kernels with numba, and keep them on disk for as long as they are right."""

import functools
import hashlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
import platformdirs

# numba makes these settings as it loads, so type checkers cannot see them.
config: Any = numba.config


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return ``numba.njit`` with these options, and with a cache that is never out of date.

    numba checks only the file that defines a kernel, and lets all types of CPU write one index.
    Here the cache's folder changes with the CPU, with the versions of the libraries, and with
    every file in the kernel's package. So a kernel may call only into its own package.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        folder, usual = _cache_folder(Path(inspect.getfile(function)).parent), config.CACHE_DIR
        # numba reads this as it decorates. The user's own kernels keep their usual place.
        config.CACHE_DIR = folder or usual
        try:
            return numba.njit(cache=folder is not None, **options)(function)
        finally:
            config.CACHE_DIR = usual

    return decorate


@functools.cache
def _cache_folder(package: Path) -> str | None:
    """The folder for a package's kernels, in the first place that can be written."""
    versions = sys.version, numba.__version__, llvm.llvm_version_info, np.__version__
    host = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    chosen = config.CPU_NAME, config.CPU_FEATURES, bool(config.ENABLE_AVX)
    sources = [path.read_bytes() for path in sorted(package.glob("[!.]*.py"))]
    key = hashlib.sha256(repr((versions, host, chosen, sources)).encode()).hexdigest()[:24]
    for place in filter(None, (config.CACHE_DIR, platformdirs.user_cache_dir("hcbi"))):
        with suppress(OSError):
            return _writable(Path(place, key))
    with suppress(OSError):
        private = Path(tempfile.gettempdir(), f"hcbi-cache-{os.getuid()}")
        private.mkdir(0o700, exist_ok=True)
        # The cache holds code, and anyone may have made a folder of this name.
        if private.lstat().st_uid == os.getuid():
            return _writable(private / key)
    return None


def _writable(folder: Path) -> str:
    """Make the folder, and raise OSError unless a file can be written in it."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    return str(folder)
