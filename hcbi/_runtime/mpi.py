"""Work and errors shared between MPI ranks. `comm` is None for a single process."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from platform import node
from typing import Any, TypeVar

from hcbi.errors import InputError

T = TypeVar("T")


def world() -> Any:
    """The communicator of all ranks. Raises InputError if MPI cannot join the started tasks."""
    from rqa import parallel  # Imported late, since `hcbi --help` must be quick.

    try:
        return parallel.world()
    except parallel.LaunchError as error:
        raise InputError(str(error)) from None


def leads(comm: Any) -> bool:
    """Whether this is the rank that writes and prints."""
    return comm is None or comm.rank == 0


def on_node(comm: Any) -> int:
    """How many ranks share this one's node, itself included. All must call."""
    return 1 if comm is None else comm.allgather(node()).count(node())


@contextmanager
def together(comm: Any) -> Iterator[None]:
    """If the block meets bad input or a file error on any rank, raise that error on all."""
    failure = None
    try:
        yield
    except (InputError, OSError) as error:
        failure = error
    for first in [failure] if comm is None else comm.allgather(failure):
        if first is not None:
            raise first


def from_lead(comm: Any, function: Callable[..., T], *arguments: Any) -> T:
    """Call on the first rank. All get the result, or its bad input or file error."""
    result: Any = None
    with together(comm):
        if leads(comm):
            result = function(*arguments)
    return result if comm is None else comm.bcast(result)


def share(jobs: Sequence[Callable[[], T]], comm: Any) -> list[T]:
    """Run each job on one rank, and return all results in order on every rank."""
    if comm is None:
        return [job() for job in jobs]
    with together(comm):
        mine = [job() for job in jobs[comm.rank :: comm.size]]
    parts = comm.allgather(mine)
    return [parts[index % comm.size][index // comm.size] for index in range(len(jobs))]
