"""A whole reconstruction: first guess, hot start, variational inference."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from hcbi._runtime.mpi import together
from hcbi._runtime.progress import Progress
from hcbi.errors import InputError
from hcbi.frames import Sequence
from hcbi.inference import presets
from hcbi.inference.checkpoint import Checkpoint, State, fingerprint
from hcbi.inference.observed import Observed, observe
from hcbi.inference.observed import check as check_frames
from hcbi.inference.own_fit import OwnFit, evaluate, filled
from hcbi.inference.own_priors import OwnPriors, load_priors
from hcbi.inference.reconstruction import Reconstruction, conclude
from hcbi.inference.search.first_guess import first_guess
from hcbi.inference.search.hot_start import HotStart
from hcbi.inference.search.pilot import Pilot
from hcbi.inference.search.tally import Start
from hcbi.inference.settings import Inference
from hcbi.inference.signature import Signature
from hcbi.inference.team import Team
from hcbi.inference.variational import mgvi
from hcbi.inference.variational.preconditioner import metric_diagonal
from hcbi.inference.variational.summary import summarise
from hcbi.model import Grid, Model, ShiftedPoisson
from hcbi.model.auxiliary import fade
from hcbi.model.object import render
from rqa.parallel import threads

METRIC_WORK = 4.0  # a metric application, in gradients of the hot start


def check(sequence: Sequence, inference: Inference, *, comm: Any = None) -> None:
    """Raise InputError at once if HCBI cannot run on these frames with these settings."""
    with together(comm):
        check_frames(sequence, inference, comm=comm)
        identify_priors(sequence, inference)


def identify_priors(sequence: Sequence, inference: Inference) -> str | None:
    """A digest of what the user's priors compute for these frames; None if there are none."""
    if not inference.has_priors:
        return None
    return load_priors(inference)(observe(sequence, inference).grid).identity()


def reconstruct(
    sequence: Sequence,
    inference: Inference | None = None,
    *,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    pilot: Pilot | None = None,
    comm: Any = None,
    progress: bool = True,
) -> Reconstruction:
    """Infer the sky and the wavefront of every frame.

    Parameters
    ----------
    sequence : Sequence
    inference : Inference, optional
    seed : int
        Fixes the result, whatever the number of ranks and threads, on one type of CPU.
    checkpoint : path, optional
        A file to save the state in, and to resume from if it exists.
    pilot : Pilot, optional
        Of a reconstruction a few seconds away, or of a calibrator star.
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
    if sequence.striped and inference.preset == "default":
        inference = replace(inference, column_bias=True)
    with together(comm):
        check_frames(sequence, inference, comm=comm)
    # A threaded BLAS adds in an order of its own, and the chain is chaotic.
    with (
        threadpool_limits(1),
        closing(team),
        closing(Progress(shown=progress and team.leads)) as bar,
    ):
        observed = observe(sequence, inference)
        with together(comm):
            priors = load_priors(inference)
            identity = (own := priors(observed.grid)).identity()
        if len(set(team.gather([identity]))) > 1:
            raise InputError("the priors differ between the ranks; seed any random numbers in them")
        unnamed = replace(inference, object=None, atmosphere=None, telescope=None, detector=None)
        guide = pilot and (pilot.static.tobytes(), pilot.calibrates)
        saved = Checkpoint(checkpoint, fingerprint(observed, unnamed, seed, identity, guide), team)
        job = _Job(sequence, observed, inference, priors, own, seed, pilot, team, saved, bar)
        return conclude(sequence, observed, inference, _with_own(job.finish(saved.load()), own))


def _with_own(state: State, own: OwnPriors) -> State:
    """The finished state, with the map and the sources of the user's model."""
    if "start" not in state:
        return state
    start, posterior = state["start"], state["posterior"]
    if not own.in_chain:
        new = {"sky": posterior["companions"]} | {k: posterior[k] for k in ("evidence", "sources")}
    elif own.object and own.object.sources:
        rows = evaluate(own.object.sources, state["own"])
        new = {
            "sky": start["sky"] + render(rows, len(start["sky"])),
            "sources": np.vstack([start["sources"], rows]),
        }
    else:
        return state
    return state | {"start": start | new}


@dataclass(frozen=True)
class _Job:
    sequence: Sequence
    observed: Observed
    inference: Inference
    priors: Callable[[Grid], OwnPriors]
    own: OwnPriors
    seed: int
    pilot: Pilot | None
    team: Team
    checkpoint: Checkpoint
    progress: Progress

    def finish(self, state: State) -> State:
        """Go on from a state to the one that holds the `posterior`."""
        if "posterior" in state:
            return state
        if self.inference.preset == "paper":
            facts = self.observed, first_guess(self.observed), self.inference
            model = presets.paper_model(*facts, self.own)
            latents = state.get("mean") or presets.paper_latents(model, *facts, self.seed)
            return self._variational(model, latents, state)
        if "start" not in state:
            own = OwnFit(self.observed, self.own, state.pop("own", None))
            state = {"start": vars(self._hot_start(state, own)), "own": own.latents()}
            self.checkpoint.save(state)
        start = Start(**state["start"])
        clean = replace(self, observed=Signature(**start.signature).removed_from(self.observed))
        model = presets.default_model(self.observed, start, self.inference, self.priors)
        latents = state.get("mean") or presets.default_latents(
            model, self.observed, start, state["own"]
        )
        return clean._variational(model, latents, state)

    def _hot_start(self, state: State, own: OwnFit) -> Start:
        guess = own.guess(first_guess(self.observed))
        search = HotStart(
            self.observed,
            guess,
            self.inference,
            seed=self.seed,
            team=self.team,
            own=own,
            pilot=self.pilot,
        )
        if state:
            search.restore(state)
        later = presets.schedule(self.inference, self.own).iterations * sum(self._work())
        for done in search.rounds():
            rest, tally = search.ahead(), search.tally
            self.progress.advance(
                done.stage, done.work, later + sum(r.work for r in rest), tally.chi2
            )
            if done.stage != (rest[0].stage if rest else None):
                self.progress.say(f"{done.stage:6s} β {done.beta:.3f}  χ² {tally.chi2:.3f}")
            self.checkpoint.save_if_due(lambda: search.state() | {"own": own.state})
        return search.result()

    def _work(self) -> list[float]:
        """Of an iteration: the sampling, then each Newton step."""
        plan = presets.schedule(self.inference, self.own)
        sampling = plan.sample_pairs * plan.sampling_steps * METRIC_WORK
        newton = 3 * plan.sample_pairs * (plan.direction_steps + 2) * METRIC_WORK
        return [sampling] + [newton] * plan.newton_steps

    def _variational(self, model: Model, latents: dict[str, NDArray], state: State) -> State:
        observed, tuned, team = self.observed, self.inference.tuned, self.team
        count = presets.schedule(self.inference, self.own).iterations
        data, weight = (
            np.asarray(x, "f4" if tuned else "f8") for x in (observed.data, observed.weight)
        )
        energy = ShiftedPoisson(data, weight, observed.grid.read_variance)
        chi2, hot = list(state.get("chi2", ())), "start" in state
        for iteration in range(len(chi2), count):
            share = fade(iteration, count) if model.auxiliary else 0.0
            frames = model.frames(fade=share, tuned=tuned, each=team.map)
            samples = self._iterate(model, energy @ frames, latents, iteration, share)
            latents = samples._m.val
            if share and iteration == (count - 1) // 4:
                screens = filter(None, (model.atmosphere, model.auxiliary))
                state["early"] = np.array([s.phase.force(samples._m).val for s in screens], "f4")
            if iteration + 1 < count:
                fits = (np.nanmean(energy.chi2(frames(x).val)) for x in samples.local_iterator())
                chi2.append(team.sum(fits) / samples.n_samples)
            else:
                state["posterior"] = summarise(
                    samples,
                    model,
                    frames,
                    energy,
                    observed,
                    self.sequence,
                    team,
                    with_evidence=not (hot and self.own.in_chain),
                )
                chi2.append(np.nanmean(state["posterior"]["chi2"]))
            state |= {"mean": latents, "chi2": np.array(chi2)}
            self.checkpoint.save(state)
            name = f"{self.inference.scheme} iteration {len(chi2)} of {count}"
            self.progress.advance(
                self.inference.scheme, 0, (count - len(chi2)) * sum(self._work()), chi2[-1]
            )
            self.progress.say(f"{name}  χ² {chi2[-1]:.3f}")
        return state

    def _iterate(
        self,
        model: Model,
        likelihood: ift.Operator,
        latents: dict[str, NDArray],
        iteration: int,
        share: float,
    ) -> ift.ResidualSampleList:
        """One iteration from `latents`, with those not given at zero."""
        plan, scheme = presets.schedule(self.inference, self.own), self.inference.scheme
        mean = filled(likelihood.domain, latents)
        with ift.random.Context(np.random.SeedSequence((self.seed, 5, iteration))):
            diagonal = metric_diagonal(model, self.observed, mean, likelihood, fade=share)
        work, later = self._work(), (plan.iterations - iteration - 1) * sum(self._work())
        settling = self.inference.preset == "paper" and fade(iteration, plan.iterations) > 0

        def tick() -> None:
            done = work.pop(0)
            self.progress.advance(scheme, done, later + sum(work))

        with np.errstate(all="ignore"):
            return mgvi.iterate(
                likelihood,
                mean,
                diagonal,
                scheme=scheme,
                schedule=plan,
                # Until the wavefront has settled, sampled pixels would scatter false sources.
                point_estimates=model.hyperparameters | ({"pixels"} if settling else set()),
                stream=(self.seed, 6, iteration),
                team=self.team,
                tick=tick,
            )
