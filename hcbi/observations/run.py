"""`hcbi run` in its folder: the frames in one piece, or segment by segment."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from hcbi import inference
from hcbi._runtime.memory import require_memory
from hcbi._runtime.mpi import from_lead, on_node, together
from hcbi._runtime.stopping import stop_if_asked
from hcbi._runtime.storage import State, atomic
from hcbi.errors import InputError
from hcbi.frames import Sequence
from hcbi.frames.recording import FilePath, Frames, Recording
from hcbi.inference.settings import FILES
from hcbi.instrument import Instrument
from hcbi.methods import Method
from hcbi.observations import analysis
from hcbi.observations import calibrator as calibration
from hcbi.observations.analysis import Result
from hcbi.observations.folder import read_record
from hcbi.observations.job import FINDINGS_FILES, Job
from hcbi.observations.join import Join
from hcbi.observations.plan import Plan
from hcbi.observations.segment import as_pilot
from hcbi.observations.store import CHECKPOINT, FOLDER, Store
from hcbi.settings import Settings

PENDING = "HCBI has not finished: these are the results of the quick methods alone."


def files_of_run(settings: Settings) -> tuple[str, ...]:
    """What a run in one piece writes."""
    return (*FINDINGS_FILES, *((CHECKPOINT, *FILES) if "hcbi" in settings.methods else ()))


@dataclass(frozen=True, eq=False)
class Run:
    """A checked job and its plan. Under MPI every rank calls each method."""

    job: Job
    plan: Plan
    own: Mapping[str, Method]
    calibrator: Sequence | None = None

    @classmethod
    def of(
        cls,
        frames: Frames,
        instrument: Instrument | FilePath | None,
        output: FilePath,
        settings: Settings,
        own: Mapping[str, Method],
        calibrator: Frames | None,
        comm: Any,
    ) -> Self:
        """Raise InputError if the job cannot run, or not in `output`. Nothing is written."""
        known = from_lead(comm, lambda: read_record(output).get("plan", {}))
        preparation = settings.preparation
        recording = Recording.shared(frames, instrument, preparation, comm, known.get("files", ()))
        plan = Plan.shared(recording, settings, own, known, comm)
        names, star, digests = files_of_run(settings), None, None
        if plan.joined:
            names += (FOLDER, "segments.ecsv")
        if calibrator is not None:
            star, digests = calibration.load(calibrator, instrument, settings, comm)
            names += calibration.FILES
        data = {"calibrator": digests}
        if "hcbi" in settings.methods and settings.inference.has_priors:
            identify = inference.identify_priors
            data["priors"] = from_lead(comm, lambda: identify(plan.sample(own), settings.inference))
        command = {"command": "run", "data": data, "own_methods": list(own)}
        job = Job.on_frames(command, recording, output, names, settings, comm, grows=plan.joined)
        return cls(job, plan, own, star)

    def whole(self) -> Result:
        """Do all that is left, and write the results."""
        if not self.plan.joined:
            return self._in_one_piece()
        with self.started():
            self.work(slice(None))
            stop_if_asked(self.job.comm)
            return self.join()

    @contextmanager
    def started(self, *, shared: bool = False) -> Iterator[None]:
        """As `Job.started`, with the plan in the record."""
        job, plan = self.job, self.plan
        ranks = on_node(job.comm)
        with together(job.comm):
            advice = "take shorter segments with --segment, or fewer ranks on a node"
            require_memory(plan.memory, f"the segments of {ranks} rank(s)", advice, ranks=ranks)

        def clear() -> None:
            # More frames or other angles may have changed the first segment.
            name = plan.segments[0].name
            if CHECKPOINT in job.folder.names and job.folder.record.get("checkpoint") != name:
                (job.path / CHECKPOINT).unlink(missing_ok=True)
                job.folder.note(checkpoint=name)

        with job.started(shared=shared, plan=job.on_lead(plan.describe)):
            job.on_lead(clear)
            yield

    def work(self, part: slice) -> None:
        """As `Store.work`."""
        Store(self.job.path, self.plan).work(self.own, self._calibration(), part, self.job.comm)

    def join(self) -> Result:
        """Join the segments that have finished, and write the results."""
        return self.job.on_lead(self._join, replace(self.job, comm=None))

    def _join(self, job: Job) -> Result:
        store, join = Store(job.path, self.plan), Join(self.plan, self.own)
        with job.folder.writing():
            for segment, state in store.states():
                join.add(segment, state)
            if not join.rows:
                raise InputError(f"no segment has finished in {job.path}")
            joined, first = join.conclude(), self.plan.segments[0]
            for name in FILES if store.done(first) else ():
                if (source := store.path(first, "") / name).exists():
                    with atomic(job.path / name) as copy:
                        shutil.copyfile(source, copy)
            if joined.object:
                joined.object[0].write(job.path / "object.fits", STD=joined.object[1])
            job.publish(joined.result, joined.failed, **joined.shown)
        return joined.result

    def _calibration(self) -> State:
        if self.calibrator is None:
            return {}
        with self.job.holding(self.job.folder.writing()):
            return calibration.pilot(
                self.calibrator, self.plan.settings, self.job.path, self.job.comm
            )

    def _in_one_piece(self) -> Result:
        job, settings, comm = self.job, self.plan.settings, self.job.comm
        with together(comm):
            sequence = self.plan.recording.load(*self.plan.segments[0][:2])
        analysis.check(sequence, settings, self.own, comm)
        with self.started():
            survey = analysis.survey(sequence, settings, self.own, comm)
            if "hcbi" in settings.methods and survey.methods and not job.finished:
                early = analysis.conclude(sequence, settings, survey)
                job.publish(replace(early, notes=(PENDING, *early.notes)), sequence=sequence)
                job.say(
                    f"The quick methods' results are in {job.path / 'report.html'}. HCBI starts."
                )
            pilot = as_pilot(self._calibration())
            fit = analysis.reconstruct(sequence, settings, job.path / CHECKPOINT, comm, pilot=pilot)
            result = analysis.conclude(sequence, settings, survey, fit)
            if fit is None:
                job.publish(result, sequence=sequence)
                return result
            job.on_lead(fit.write, job.path)
            shown = {"diagnostics": fit.diagnostics, "fit_pictures": analysis.pictures(fit)}
            # HCBI's own file keeps the normalisation that its posterior gave.
            job.publish(result, {"hcbi": analysis.hcbi_map(fit)}, sequence=sequence, **shown)
        return result
