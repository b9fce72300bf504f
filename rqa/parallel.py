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
_RANKS_IN_JOB = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_RANKS_ON_NODE = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE")


class LaunchError(RuntimeError):
    """Several tasks were started, and MPI cannot make one job of them."""


@functools.cache
def world() -> Intracomm | None:
    """Return ``MPI.COMM_WORLD`` if a launcher started several ranks, and None otherwise.

    MPI is loaded only then, since a launcher lets each of its tasks start MPI only once. An
    uncaught exception on one rank aborts the whole job, which would otherwise wait for ever.

    Raises
    ------
    LaunchError
        If MPI does not see the tasks that were started. Each would do the whole work.
    """
    started = _tasks_started()
    if started == 1 or not (started or _launched()):
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        advice = "load the site's MPI, or install the mpich package"
        raise LaunchError(f"several tasks need MPI ({cause}): {advice}") from error

    comm = MPI.COMM_WORLD
    if started and started != comm.size:
        advice = "use the mpiexec of the MPI library that mpi4py loads"
        if "SLURM_STEP_NUM_TASKS" in os.environ:
            advice = f"give srun --mpi=pmi2 for MPICH or --mpi=pmix for Open MPI, or {advice}"
        raise LaunchError(f"{started} ranks were started but MPI sees {comm.size}: {advice}")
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


def _tasks_started() -> int | None:
    # mpiexec is asked first, since it uses srun to start one helper on each node. SLURM_NTASKS
    # would count what a batch job may use, and of `srun --pty bash` only one task runs commands.
    by_srun = () if "SLURM_PTY_PORT" in os.environ else ("SLURM_STEP_NUM_TASKS",)
    return _from_environment(*_RANKS_IN_JOB, *by_srun)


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
