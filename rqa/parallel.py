"""Where this process runs: alone or as an MPI rank, and on how many cores."""

from __future__ import annotations

import functools
import os
import re
import sys
import time
from types import TracebackType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

# Set by Hydra (MPICH, Intel MPI) and Slurm's PMI-2; by Open MPI; by any PMIx launcher.
_RANK = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK")
_RANKS_IN_JOB = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_RANKS_ON_NODE = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE")


@functools.cache
def world() -> Intracomm | None:
    """Return ``MPI.COMM_WORLD`` under an MPI launcher, and None otherwise.

    MPI is loaded only under a launcher. There, an uncaught exception on one rank aborts the
    whole job, which would otherwise wait for that rank for ever.
    """
    if not _launched():
        return None
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    started = _from_environment(*_RANKS_IN_JOB)
    if started and started != comm.size:
        raise RuntimeError(
            f"{started} ranks were started but MPI sees {comm.size}: "
            "use the mpiexec of the MPI library that mpi4py loads"
        )
    report = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        report(kind, error, trace)
        abort(comm, 1)

    sys.excepthook = hook
    return comm


def abort(comm: Intracomm, code: int) -> None:
    """End every rank with the exit `code`, once what this one has printed is out."""
    sys.stderr.flush()
    time.sleep(0.5)  # or the launcher may end before it has passed the message on
    comm.Abort(code)


def threads() -> int:
    """Return the number of threads this process may keep busy.

    That is its share of the node's cores, capped by its CPU affinity and by ``OMP_NUM_THREADS``.
    Nothing is communicated, so a rank may call this alone.
    """
    cores = _allowed_cores(os.getpid())
    if _launched():
        # A pinned rank sees only its own cores. Process 1 sees the node's, or the container's.
        on_node = _from_environment("SLURM_CPUS_ON_NODE") or _allowed_cores(1)
        cores = min(cores, on_node // (_from_environment(*_RANKS_ON_NODE) or 1))
    return max(1, min(cores, _from_environment("OMP_NUM_THREADS") or cores))


def _launched() -> bool:
    return any(name in os.environ for name in _RANK)


def _allowed_cores(pid: int) -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(pid))
    return os.cpu_count() or 1


def _from_environment(*names: str) -> int | None:
    """Leading integer of the first variable that has one; Slurm writes ``4(x2),3``."""
    for name in names:
        if number := re.match(r"\s*\d+", os.environ.get(name, "")):
            return int(number.group())
    return None
