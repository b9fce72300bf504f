"""A whole reconstruction: first guess, hot start, variational inference."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from threadpoolctl import threadpool_limits

from hcbi._runtime.memory import release_memory
from hcbi._runtime.mpi import Team, from_lead, together
from hcbi._runtime.progress import Progress
from hcbi._runtime.storage import State, as_state, from_state
from hcbi.errors import InputError
from hcbi.frames import Sequence
from hcbi.frames.timeline import FEWEST_FRAMES
from hcbi.inference import presets
from hcbi.inference.checkpoint import Checkpoint, fingerprint, stored_cadence
from hcbi.inference.observing import check as check_frames
from hcbi.inference.observing import observe
from hcbi.inference.own_priors import OwnPriors
from hcbi.inference.problem import Problem, identify_priors, pose
from hcbi.inference.reconstruction import Reconstruction, gather_result
from hcbi.inference.search.cooling import Task
from hcbi.inference.search.hot_start import HotStart
from hcbi.inference.search.pilot import Pilot
from hcbi.inference.search.tally import Start
from hcbi.inference.settings import Inference
from hcbi.inference.timing import instants
from hcbi.inference.variational.posterior import Posterior, measured_by, settled
from hcbi.model import Model
from rqa.parallel import threads


def check(sequence: Sequence, inference: Inference, *, comm: Any = None) -> None:
    """Raise InputError at once if HCBI cannot run on these frames with these settings."""
    with together(comm):
        check_frames(sequence, inference, comm=comm)
        identify_priors(sequence, inference)


def reconstruct(
    sequence: Sequence,
    inference: Inference | None = None,
    *,
    model: Model | Callable[[Model], Model] | None = None,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    trusted: bool = False,
    pilot: Pilot | None = None,
    posterior: bool = True,
    comm: Any = None,
    progress: bool = True,
) -> Reconstruction:
    """Infer the sky and the wavefront of every frame.

    Parameters
    ----------
    sequence : Sequence
    inference : Inference, optional
    model : Model or callable, optional
        In place of the preset's model, which `make_model` gives; or a function that edits that.
    seed : int
        Fixes the result, whatever the number of ranks and threads, on one type of CPU.
    checkpoint : path, optional
        A file to save the state in, and to resume from if it exists.
    trusted : bool
        True vouches that the checkpoint is this job's. If the frames then differ a little from
        those that it was made from, it serves as a beginning and is not refused.
    pilot : Pilot, optional
        Of a reconstruction a few seconds away, or of a calibrator star.
    posterior : bool
        False leaves out the variational stage that follows a search. The maps are the same, but the
        wavefront has no samples or errors.
    comm : MPI communicator, optional
        All its ranks call with the same arguments, and get the same result.
    progress : bool
        Show a bar, and χ² after each stage and iteration.

    Raises
    ------
    InputError
        If the job cannot run, or the checkpoint is another job's.
    """
    inference, team = inference or Inference(), Team(comm, threads())
    if model is not None:
        inference = replace(
            inference, model=(lambda _: model) if isinstance(model, Model) else model
        )
    if sequence.striped and inference.searches:
        inference = replace(inference, column_bias=True)
    # A threaded BLAS adds in an order of its own, and the chain is chaotic.
    with (
        threadpool_limits(1),
        closing(team),
        closing(Progress(shown=progress and team.leads)) as bar,
    ):
        asked = inference.cadence, inference.search
        if inference.cadence is None and not inference.by_frame:
            # A search goes on as it began, and a pilot's spectrum holds only at its own cadence.
            cadence = from_lead(comm, stored_cadence, checkpoint)
            cadence = cadence or (pilot.cadence if pilot else None)
            usable = cadence and instants(len(sequence.times), cadence) >= FEWEST_FRAMES
            inference = replace(inference, cadence=cadence) if usable else inference
        with together(comm):
            check_frames(sequence, inference, comm=comm)
            problem = replace(pose(sequence, inference), brief=inference.searches and not posterior)
        if len(set(team.gather([problem.identity]))) > 1:
            raise InputError("the priors differ between the ranks; seed any random numbers in them")
        guide = pilot and (pilot.static.tobytes(), pilot.calibrates)
        facts = inference.without_priors(), seed, problem.identity, guide
        identity = fingerprint(problem.observed, *facts, *filter(None, asked))
        saved = Checkpoint(checkpoint, identity, team, trusted, problem.observed.cadence)
        state = _Stages(problem, seed, pilot, team, saved, bar).finish(saved.load(problem))
        release_memory()
        return gather_result(problem, state, seed)


@dataclass(frozen=True)
class _Stages:
    problem: Problem
    seed: int
    pilot: Pilot | None
    team: Team
    checkpoint: Checkpoint
    progress: Progress

    def finish(self, state: State) -> State:
        """Go on from a state to the one that holds the `posterior`."""
        problem, unmoved = self.problem, frozenset[str]()
        if "posterior" in state:
            return state
        if not problem.inference.searches:
            latents = state.get("mean") or presets.prior_draw(problem.model, self.seed)
        else:
            if "start" not in state:
                state = {"start": as_state(self._hot_start(state))}
                self.checkpoint.save(state)
                release_memory()
            start = from_state(Start, state["start"])
            (problem, latents), unmoved = settled(problem, start), measured_by(start, problem.model)
            latents |= state.get("mean", {})
        posterior = Posterior(problem, self.seed, self.team, self.progress, unmoved)
        for state in posterior.iterations(latents, state):  # noqa: B020
            # A later job may want the whole posterior.
            if not problem.brief:
                self.checkpoint.save(state)
        return state

    def _hot_start(self, state: State) -> Start:
        problem = self.problem
        pilot = self.pilot or self._off_mask()
        search = HotStart(problem, seed=self.seed, team=self.team, pilot=pilot)
        if "carried" in state:
            search.begin_with(state)
        elif state:
            search.restore(state)
        later = 0 if problem.brief else problem.schedule.iterations * sum(problem.schedule.work())
        for done in search.rounds():
            rest, chi2 = search.ahead(), search.tally.chi2
            self.progress.advance(done.stage, done.work, later + sum(r.work for r in rest), chi2)
            if done.stage != (rest[0].stage if rest else None):
                self.progress.say(f"{done.stage:6s} β {done.beta:.3f}  χ² {chi2:.3f}")
            self.checkpoint.save_if_due(search.state)
        return search.result()

    def _off_mask(self) -> Pilot | None:
        """What frames of the star off the mask tell, if their wavefront is found.

        A mask hides the core, whose light ties all speckles together and so guides a search.
        """
        problem = self.problem
        frames, cadence = problem.sequence.unocculted, problem.observed.cadence
        if frames is None or instants(int(frames.valid.any((1, 2)).sum()), cadence) < FEWEST_FRAMES:
            return None
        inference = replace(problem.inference.without_priors(), cadence=cadence)
        grid = replace(problem.observed.grid, frames=instants(len(frames.times), cadence))
        observed = observe(frames, inference, replace(grid, mask_places=None))
        model, guess = presets.build(observed, inference, OwnPriors())
        plain = Problem(frames, inference, observed, model, guess, OwnPriors())
        search = HotStart(plain, seed=self.seed, team=self.team)
        for _ in search.rounds():
            if search.plan()[search.tally.round].does(Task.COLD):
                break
        return search.pilot() if search.found else None
