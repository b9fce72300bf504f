"""Inject the companions of each trial into the segments, and keep what the methods make of them."""

import functools
import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from hcbi._runtime.mpi import from_lead, leads, share
from hcbi._runtime.stopping import stop_if_asked
from hcbi._runtime.storage import State, read_state, write_state
from hcbi.compare.completeness import Trial
from hcbi.compare.sensitivity import with_sources
from hcbi.observations.join import Joined
from hcbi.observations.outcome import Outcome, packed, unpacked
from hcbi.observations.plan import Segment
from hcbi.observations.probes import evenly_spaced
from hcbi.observations.rotation.derotation import Orientation
from hcbi.observations.segment import analyse
from hcbi.observations.stacks import Mean
from hcbi.observations.store import CHECKPOINT, Store
from hcbi.skymap import SkyMap

FOLDER = "trials"
#: A companion raises every segment's map alike, so no more than so many need to show by how much.
MOST_SEGMENTS = 8


class Injections:
    """The `trials` of an observation that is `joined` already. All ranks of `comm` call."""

    def __init__(self, store: Store, joined: Joined, trials: list[Trial], comm: Any) -> None:
        self.store, self.plan, self.trials, self.comm = store, store.plan, trials, comm
        result, self.turning = joined.result, joined.turning
        self.grid = result.findings.detections["combined"].snr
        used = np.arange(1)
        if (table := result.segments) is not None:
            used = np.flatnonzero(table["weight"] > 0)
        self.indices = evenly_spaced(used.tolist(), MOST_SEGMENTS)

    def _path(self, segment: Segment, trial: Trial) -> Path:
        """Other angles or more frames give other trials, so a file is named for its content."""
        facts = (
            segment[:4],
            trial.methods,
            trial.seed,
            trial.places.tolist(),
            trial.contrasts.tolist(),
        )
        digest = hashlib.sha256(repr((facts, self.plan.orientation(segment))).encode()).hexdigest()
        return self.store.output / FOLDER / f"{segment.name}-{digest[:16]}.h5"

    def work(self, learned: State, held: Outcome | None) -> None:
        """Do the trials that have no file yet. `held` is the outcome of frames in one piece."""
        comm, step = self.comm, self.comm.size if self.comm else 1
        for index in self.indices:
            segment = self.plan.segments[index]
            if not (left := from_lead(comm, self._left, segment)):
                continue
            checkpoint = self.store.output / FOLDER / f"{segment.name}.checkpoint.h5"
            outcome = held or self._again(index, learned, checkpoint)
            jobs = [functools.partial(self._inject, segment, outcome, self.trials[n]) for n in left]
            quiet = None if leads(comm) else True
            for start in tqdm(range(0, len(jobs), step), "injecting", unit="round", disable=quiet):
                stop_if_asked(comm)
                share(jobs[start : start + step], comm)
            from_lead(comm, checkpoint.unlink, True)
            del outcome, jobs

    def _left(self, segment: Segment) -> list[int]:
        return [n for n, one in enumerate(self.trials) if not self._path(segment, one).exists()]

    def _again(self, index: int, learned: State, checkpoint: Path) -> Outcome:
        """A segment's outcome with its frames and its fit, which its file does not hold."""
        learned = learned | from_lead(self.comm, self.store.piloted, index)
        # The first segment's finished checkpoint is kept, and spares the search.
        checkpoint = checkpoint if index else self.store.output / CHECKPOINT
        options: dict = {"learned": learned, "checkpoint": checkpoint, "keep": True}
        return analyse(self.plan, index, self.comm, **options)

    def _inject(self, segment: Segment, outcome: Outcome, trial: Trial) -> None:
        rises, (sequence, survey, fit) = {}, (outcome.sequence, outcome.survey, outcome.fit)
        if sequence and survey:
            places = self.plan.orientation(segment).to_frames(trial.places)
            sources = survey.within(places, trial.contrasts)
            options: dict = {"seed": trial.seed + self.plan.seed(segment), "turn": segment.turn}
            quick = [name for name in trial.methods if name in survey.methods]
            rises = survey.rise(quick, *sources, **options)
            if "hcbi" in trial.methods and fit and fit.found:
                rises["hcbi"] = fit.rise(with_sources(sequence, *sources, **options))
        write_state(self._path(segment, trial), {name: packed(x) for name, x in rises.items()})

    def rises(self, number: int) -> dict[str, SkyMap]:
        """How a trial changes each method's joined map, as a contrast."""
        means: dict[str, Mean] = {}
        for segment in (self.plan.segments[index] for index in self.indices):
            for name, sky in read_state(self._path(segment, self.trials[number])).items():
                mean = means.setdefault(name, Mean(replace(self.grid, method=name)))
                mean.add(unpacked(sky, name), self.plan.orientation(segment))
        if turning := self.turning:
            # ADI sees the whole observation at once.
            trial, lying = self.trials[number], Orientation(0, self.plan.settings.rotation.mirrored)
            names = [name for name in trial.methods if name in turning.methods]
            sources = turning.within(lying.to_frames(trial.places), trial.contrasts)
            for name, sky in turning.rise(names, *sources, seed=trial.seed).items():
                means.setdefault(name, Mean(replace(self.grid, method=name))).add(sky, lying)
        return {name: mean.result() for name, mean in means.items()}
