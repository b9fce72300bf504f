"""Share the segments between array tasks and groups of ranks, and keep each result in a file."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hcbi._runtime.locks import locked
from hcbi._runtime.mpi import from_lead, together
from hcbi._runtime.stopping import stop_if_asked
from hcbi._runtime.storage import State, read_state, write_state
from hcbi.methods import Method
from hcbi.observations.plan import Plan, Segment
from hcbi.observations.segment import analyse

FOLDER, CHECKPOINT = "segments", "checkpoint.h5"


class Store:
    """The segments' files in an output folder."""

    def __init__(self, output: Path, plan: Plan) -> None:
        self.output, self.plan = output, plan

    def path(self, segment: Segment, ending: str = ".h5") -> Path:
        """Of the segment's result; with another `ending`, of what goes with it."""
        return self.output / FOLDER / (segment.name + ending)

    def done(self, segment: Segment) -> bool:
        """Whether it has a result. One that was left out has not, and is tried again."""
        return self.path(segment).exists()

    def states(self) -> Iterator[tuple[Segment, State]]:
        """Of the segments that are done or left out, in order."""
        for segment in self.plan.segments:
            if self.done(segment):
                yield segment, read_state(self.path(segment))
            elif self.path(segment, ".failed.h5").exists():
                yield segment, read_state(self.path(segment, ".failed.h5"))

    def work(self, own: Mapping[str, Method], calibration: State, part: slice, comm: Any) -> None:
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
                    self._analyse(index, own, calibration, group)
            if group:
                group.Free()

    def _analyse(
        self, index: int, own: Mapping[str, Method], calibration: State, comm: Any
    ) -> None:
        plan, segment = self.plan, self.plan.segments[index]
        pilot, lock = (
            plan.segments[plan.pilot_of(index)],
            self.output / FOLDER / f".{segment.name}.lock",
        )
        # The first segment shares its checkpoint with a run of that segment alone.
        checkpoint = self.path(segment, ".checkpoint.h5") if index else self.output / CHECKPOINT
        keep = index == 0 or plan.settings.segments.posteriors

        def begin() -> tuple[bool, State]:
            busy = f"another job is working on frames {segment.start}:{segment.stop}"
            stack.enter_context(locked(lock, busy=busy))
            piloted = read_state(self.path(pilot)) if self.done(pilot) else {}
            return self.done(segment), calibration | piloted.get("pilot", {})

        def end(state: State) -> None:
            failed = self.path(segment, ".failed.h5")
            write_state(failed if "failure" in state else self.path(segment), state)
            how = f"left out: {state['failure']}" if "failure" in state else "done"
            where = f"{index + 1} of {len(plan.segments)} (frames {segment.start}:{segment.stop})"
            sys.stderr.write(f"Segment {where} is {how}\n")
            if "failure" not in state:
                for path in (failed, lock, *[checkpoint] * bool(index)):
                    path.unlink(missing_ok=True)

        with ExitStack() as stack:
            done, start = from_lead(comm, begin)
            if not done:
                posterior = self.path(segment, "") if keep else None
                files = {"checkpoint": checkpoint, "posterior": posterior}
                state = analyse(plan, index, own, comm, pilot=start, **files)
                from_lead(comm, end, state)


def waves(pilots: list[int], others: list[int], ranks: int) -> list[list[int]]:
    """Lists of segments to be done in turn, the pilots first.

    As long as there is one for each rank they go singly; the rest get several ranks each.
    """
    parts = []
    for segments in (pilots, others):
        singly = len(segments) // ranks * ranks
        parts += [segments[:singly], segments[singly:]]
    return [part for part in parts if part]
