"""Share the segments between array tasks and groups of ranks, and keep each result in a file."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hcbi._runtime.locks import locked
from hcbi._runtime.mpi import from_lead, together
from hcbi._runtime.stopping import stop_if_asked
from hcbi._runtime.storage import State, read_state, write_state
from hcbi.observations.outcome import Outcome
from hcbi.observations.plan import Plan, Segment
from hcbi.observations.segment import analyse, analyse_in_turn

FOLDER, CHECKPOINT = "segments", "checkpoint.h5"


class Store:
    """The segments' files in an output folder."""

    def __init__(self, output: Path, plan: Plan) -> None:
        self.output, self.plan = output, plan

    def path(self, segment: Segment, ending: str = ".h5") -> Path:
        """The segment's file, or with another `ending` one that goes with it."""
        return self.output / FOLDER / (segment.name + ending)

    def done(self, segment: Segment) -> bool:
        """Whether it has a result. One that was left out has not, and is tried again."""
        return self.path(segment).exists()

    def outcomes(self) -> Iterator[tuple[Segment, Outcome]]:
        """Read the segments that are done or left out, one by one and in order."""
        for segment in self.plan.segments:
            path = self.path(segment, ".h5" if self.done(segment) else ".failed.h5")
            if path.exists():
                yield segment, Outcome.from_state(read_state(path))

    def piloted(self, index: int) -> State:
        """What a segment's pilot has handed on to it, if that is another and is done."""
        pilot = self.plan.segments[number := self.plan.pilot_of(index)]
        known = number != index and self.done(pilot)
        return read_state(self.path(pilot)).get("pilot", {}) if known else {}

    def analysed(
        self, learned: State, comm: Any, preview: Callable[[Outcome], None] | None
    ) -> Iterator[tuple[Segment, Outcome]]:
        """Do all that is left, and return every outcome. The arguments are those of `analyse`.

        Frames in one piece have their posterior in the output folder itself, and no other file.
        """
        if self.plan.joined:
            self.work(learned, slice(None), comm)
            stop_if_asked(comm)
            return self.outcomes()
        files = {"checkpoint": self.output / CHECKPOINT, "posterior": self.output}
        return analyse_in_turn(self.plan, comm, learned=learned, preview=preview, **files)

    def work(self, learned: State, part: slice, comm: Any) -> None:
        """Analyse the segments that are not done. All ranks call.

        Of the pilots, each with those that follow it, only a `part` is taken.
        """
        plan, size = self.plan, comm.size if comm else 1
        pilots = list(map(plan.pilot_of, range(len(plan.segments))))
        mine = set(sorted(set(pilots))[part])

        def left() -> tuple[list[int], list[int]]:
            undone = [
                n for n, s in enumerate(plan.segments) if pilots[n] in mine and not self.done(s)
            ]
            return [n for n in undone if n in mine], [n for n in undone if n not in mine]

        for wave in waves(*from_lead(comm, left), size):
            groups = min(size, len(wave))
            colour = comm.rank * groups // size if comm else 0
            group = comm.Split(colour, comm.rank) if groups < size else None
            with together(comm):
                for index in wave[colour::groups]:
                    stop_if_asked(group)
                    self._analyse(index, learned, group)
            if group:
                group.Free()

    def _analyse(self, index: int, learned: State, comm: Any) -> None:
        plan, segment = self.plan, self.plan.segments[index]
        lock = self.output / FOLDER / f".{segment.name}.lock"
        # The first segment shares its checkpoint with a run of that segment alone.
        checkpoint = self.path(segment, ".checkpoint.h5") if index else self.output / CHECKPOINT
        keep = index == 0 or plan.settings.segments.posteriors

        def begin() -> tuple[bool, State]:
            busy = f"another job is working on frames {segment.start}:{segment.stop}"
            stack.enter_context(locked(lock, busy=busy))
            return self.done(segment), learned | self.piloted(index)

        def end(outcome: Outcome) -> None:
            failed = self.path(segment, ".failed.h5")
            write_state(failed if outcome.failure else self.path(segment), outcome.as_state())
            how = f"left out: {outcome.failure}" if outcome.failure else "done"
            where = f"{index + 1} of {len(plan.segments)} (frames {segment.start}:{segment.stop})"
            sys.stderr.write(f"Segment {where} is {how}\n")
            if not outcome.failure:
                for path in (failed, lock, *[checkpoint] * bool(index)):
                    path.unlink(missing_ok=True)

        with ExitStack() as stack:
            done, start = from_lead(comm, begin)
            if not done:
                posterior = self.path(segment, "") if keep else None
                files: dict = {"checkpoint": checkpoint, "posterior": posterior}
                from_lead(comm, end, analyse(plan, index, comm, learned=start, **files))


def waves(pilots: list[int], others: list[int], ranks: int) -> list[list[int]]:
    """Lists of segments to be done in turn, the pilots first.

    As long as there is one for each rank they go singly; the rest get several ranks each.
    """
    parts = []
    for segments in (pilots, others):
        singly = len(segments) // ranks * ranks
        parts += [segments[:singly], segments[singly:]]
    return [part for part in parts if part]
