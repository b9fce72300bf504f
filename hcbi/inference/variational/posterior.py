"""The variational stage: from a starting point to averages over the posterior's samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray

from hcbi._runtime.mpi import Team
from hcbi._runtime.progress import Progress
from hcbi._runtime.storage import State
from hcbi.inference.newton import nearest
from hcbi.inference.presets import lit_pixels
from hcbi.inference.problem import Problem
from hcbi.inference.search.tally import Seen, Start
from hcbi.inference.variational import mgvi
from hcbi.inference.variational.preconditioner import metric_diagonal, phase_information
from hcbi.inference.variational.summary import is_of_sky, marginal_deviations, summarise
from hcbi.model import Model, Screen, ShiftedPoisson, make_screen, make_static_screen
from hcbi.model.atmosphere import from_modes
from hcbi.model.auxiliary import fade
from hcbi.model.operators import Latents, constant, evaluate, filled, holding, keys


def settled(problem: Problem, start: Start) -> tuple[Problem, Latents]:
    """The problem with all that the hot start has learned, and the latents of its mean.

    The learned spectra, the shading and the refined optics are held from here on.
    """
    model, observed, latents = problem.model, problem.observed, dict(start.latents)
    grid, optics, atmosphere, static = model.grid, model.beams, model.atmosphere, model.static
    optics = optics.weighted(start.transmission)
    table = (holding(x, latents, optics.refining) for x in (optics.amplitudes, optics.offsets))
    optics = replace(optics, **dict(zip(("amplitudes", "offsets"), table, strict=True)))
    precision = np.float32 if problem.inference.tuned else np.float64
    if atmosphere.adaptive:
        power = start.moving_power.astype(precision)
        atmosphere = make_screen(observed.grid, power, str(atmosphere.key))
    if static and static.adaptive:
        static = make_static_screen(grid, start.static_power, str(static.key))
    if static and static.key:
        latents[static.key] = start.static / np.sqrt(start.static_power, dtype=float)
    if atmosphere.key and atmosphere.phase.domain[atmosphere.key].shape == start.moving.shape:
        # Cold, the chain has had the screen's own spectrum.
        kind = getattr(atmosphere.amplitude, "dtype", float)
        latents[atmosphere.key] = start.moving / np.sqrt(start.moving_power, dtype=kind)
    else:
        phase = from_modes(observed.grid)(constant(start.moving)).val
        open_cells = (grid.aperture / grid.aperture.max()) ** 2
        free = holding(atmosphere.phase, latents, model.hyperparameters)
        latents |= nearest(free, phase, phase_information(observed).mean() * open_cells)
    model = replace(model, atmosphere=atmosphere, static=static, optics=optics, shading=None)
    observed = start.signature.removed_from(observed)
    pairs = zip(problem.channels, start.seen[1:], strict=True)
    channels = tuple(_settled_channel(*pair, model, start.transmission) for pair in pairs)
    if problem.inference.as_published:
        # The search's point sources have only stood in for bright pixels.
        latents["pixels"] = lit_pixels(start.sources, grid.side)
    else:
        model = model.with_sources(start.sources)
    return replace(problem, model=model, observed=observed, channels=channels), latents


def _settled_channel(problem: Problem, seen: Seen, first: Model, transmission: NDArray) -> Problem:
    """A further camera's problem, with the wavefront and the jitter of the `first` model."""
    model, cells = problem.model, first.grid.pupil
    factor = first.grid.instrument.wavelength / model.grid.instrument.wavelength
    optics = model.beams.weighted(transmission).delayed(factor * seen.difference[:cells, :cells])
    screens = {
        name: screen and Screen(screen.phase.scale(factor))
        for name, screen in (("atmosphere", first.atmosphere), ("static", first.static))
    }
    model = replace(model, optics=optics, shading=None, **screens).with_sources(seen.sources)  # type: ignore[arg-type]
    return replace(problem, model=model, held=seen.latents)


def likelihood_of(
    problem: Problem, frames: ift.Operator, each: Callable = map, *, precise: bool = False
) -> ift.Operator:
    """The energy of all cameras, given the first one's `frames`. The others add no latents."""
    model, tuned = problem.model, problem.inference.tuned
    kind = "f8" if precise or not tuned else "f4"

    def energy(one: Problem, frames: ift.Operator) -> ift.Operator:
        cubes = (np.asarray(x, kind) for x in (one.observed.data, one.observed.weight))
        return one.model.energy(frames, *cubes)

    screens = (screen.phase for screen in (model.atmosphere, model.static) if screen)
    total, shared = energy(problem, frames), keys(*screens, model.jitter_x, model.jitter_y)
    for one in problem.channels:
        own = one.model.frames(tuned=tuned, each=each)
        total = total + energy(one, holding(own, one.held, keys(own) - shared))
    return total


def measured_by(start: Start, model: Model) -> frozenset[str]:
    """The latents that the chain's many wavefronts have measured better than a few samples can."""
    measured = frozenset(start.latents) | keys(model.alpha) | {"sources", "pixels"}
    return measured - keys(model.jitter_x, model.jitter_y) - {"star"}


@dataclass(frozen=True)
class Posterior:
    """The iterations of the problem's schedule, which leave the means of `unmoved` as they are."""

    problem: Problem
    seed: int
    team: Team
    progress: Progress
    unmoved: frozenset[str] = frozenset()

    def iterations(self, latents: Latents, state: State) -> Iterator[State]:
        """Go on from a `state`, and yield the next after each. The last holds the `posterior`."""
        problem, team, state = self.problem, self.team, dict(state)
        model, observed, inference = problem.model, problem.observed, problem.inference
        chi2 = list(state.get("chi2", ()))
        count = len(chi2) + 1 if problem.brief else problem.schedule.iterations
        data, weight = (
            np.asarray(x, "f4" if inference.tuned else "f8")
            for x in (observed.data, observed.weight)
        )
        noise = ShiftedPoisson(data, weight, observed.grid.read_variance)
        for iteration in range(len(chi2), count):
            fades = model.auxiliary and not inference.searches
            share = fade(iteration, count, problem.schedule.fading) if fades else 0.0
            frames = model.frames(fade=share, tuned=inference.tuned, each=team.map)
            likelihood = likelihood_of(problem, frames, team.map)
            mean = filled(likelihood.domain, latents)
            if problem.brief:
                samples = mgvi.Samples(mean, [0 * mean] * team.leads, 1)
            else:
                with ift.random.Context(np.random.SeedSequence((self.seed, 5, iteration))):
                    diagonal = metric_diagonal(model, observed, mean, likelihood, fade=share)
                samples = self._iterate(likelihood, mean, diagonal, iteration)
            latents = latents | samples.mean.val
            if share and iteration == (count - 1) // 4:
                screens = filter(None, (model.atmosphere, model.auxiliary))
                state["early"] = np.array([evaluate(s.phase, latents) for s in screens], "f4")
            if iteration + 1 < count:
                fits = (np.nanmean(noise.chi2(frames.force(x).val)) for x in samples.local())
                scale = max(observed.cadence, 1) / observed.share_measured
                chi2.append(scale * team.sum(fits) / samples.number)
            else:
                posterior = summarise(problem, samples, latents, frames, noise, team)
                if inference.scheme != "map" and not problem.brief:
                    # After a search, the map's measured noise gives the sky's.
                    listed = {
                        name: part
                        for name, part in model.parameters.items()
                        if not (inference.searches and is_of_sky(model, name))
                    }
                    posterior |= marginal_deviations(
                        listed, likelihood, samples.mean, latents, diagonal, team
                    )
                state["posterior"] = posterior
                chi2.append(np.nanmean(posterior["chi2"]))
            state |= {"mean": samples.mean.val, "chi2": np.array(chi2)}
            yield state
            left = (count - len(chi2)) * sum(problem.schedule.work())
            self.progress.advance(inference.scheme, 0, left, chi2[-1])
            self.progress.say(
                f"{inference.scheme} iteration {len(chi2)} of {count}  χ² {chi2[-1]:.3f}"
            )

    def _iterate(
        self, likelihood: ift.Operator, mean: ift.MultiField, diagonal: Latents, iteration: int
    ) -> mgvi.Samples:
        plan, inference, work = (
            self.problem.schedule,
            self.problem.inference,
            self.problem.schedule.work(),
        )
        later = (plan.iterations - iteration - 1) * sum(work)
        # Where the floor is near zero its samples could only add light, in large blobs.
        model = self.problem.model
        floor = (keys(model.floor) & self.unmoved) - keys(*model.parameters.values())

        def tick() -> None:
            done = work.pop(0)
            self.progress.advance(inference.scheme, done, later + sum(work))

        with np.errstate(all="ignore"):
            return mgvi.iterate(
                likelihood,
                mean,
                diagonal,
                scheme=inference.scheme,
                schedule=plan,
                point_estimates=model.hyperparameters | floor,
                unmoved=self.unmoved,
                stream=(self.seed, 6, iteration),
                team=self.team,
                tick=tick,
            )
