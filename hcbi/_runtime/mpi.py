"""Work and errors shared between MPI ranks and threads, with no effect on the results.

`comm` is None for a single process.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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


def on_threads(job: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`map` on this process's threads."""
    from rqa.parallel import threads

    with ThreadPoolExecutor(threads()) as pool:
        return list(pool.map(job, items))


class Team:
    """The ranks of a communicator, each with so many `threads`, at one calculation."""

    def __init__(self, comm: Any = None, threads: int = 1) -> None:
        self.comm, self.threads, self.leads = comm, threads, leads(comm)
        self._pool = ThreadPoolExecutor(threads)

    def close(self) -> None:
        """End the threads."""
        self._pool.shutdown()

    def part(self, count: int) -> range:
        """This rank's consecutive part of `count` jobs."""
        if self.comm is None:
            return range(count)
        each, more = divmod(count, self.comm.size)
        start = self.comm.rank * each + min(self.comm.rank, more)
        return range(start, start + each + (self.comm.rank < more))

    def map(self, job: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Run this rank's jobs on its threads."""
        return list((self._pool.map if self.threads > 1 else map)(job, items))

    def sum(self, parts: Iterable[Any]) -> Any:
        """Add the parts of all ranks, in an order that does not depend on who holds which."""
        from nifty8.utilities import allreduce_sum  # Slow to import, and only HCBI needs it.

        return allreduce_sum(parts, self.comm)

    def gather(self, parts: list[T]) -> list[T]:
        """The parts of all ranks in order, on every rank."""
        return parts if self.comm is None else sum(self.comm.allgather(parts), [])
