"""Find the true wavefront by cooling a Langevin chain, and fit the rest of the model with it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hcbi._runtime.mpi import Team
from hcbi._runtime.storage import State, as_state, from_state
from hcbi.assumptions import MODEL_ERROR, STUCK
from hcbi.inference.calibrator import Near, fit_near
from hcbi.inference.newton import nearest
from hcbi.inference.observed import Observed
from hcbi.inference.search import sources, twins
from hcbi.inference.search.census import Census
from hcbi.inference.search.claims import Claims
from hcbi.inference.search.cooling import Round, Task, schedule
from hcbi.inference.search.evidence import Evidence
from hcbi.inference.search.first_guess import Guess
from hcbi.inference.search.fit import Fit
from hcbi.inference.search.langevin import Chain
from hcbi.inference.search.pilot import Pilot
from hcbi.inference.search.refinement import coarse_spectrum, fine_screen, fine_spectrum
from hcbi.inference.search.response import Probes, response_map
from hcbi.inference.search.spectra import Spectra, at_period
from hcbi.inference.search.tally import Start, Tally
from hcbi.inference.search.target import Target
from hcbi.inference.search.wind import learn_spectra, learn_strength
from hcbi.inference.settings import Inference
from hcbi.inference.signature import Signature
from hcbi.model import Model
from hcbi.model.atmosphere import hartley
from hcbi.model.object import render
from hcbi.model.operators import evaluate

#: The agreement is that of the chain's running mean, which keeps this share from round to round.
MEMORY = 0.8
USUAL_UNITING = 3
#: A short sequence may agree at its one seam while a stretch of it is still wrong. So `unite` lasts
#: for at least so many frames times rounds, up to so many rounds.
UNITING_WORK, UNITING_ROUNDS = 800, 10
#: From this agreement on, stray frames are drawn anew: so often, and with so many rounds to follow.
MELT_FROM, MOST_MELTS, THAW_ROUNDS = 0.15, 3, 2
#: An unsettled map is made again, at most so often.
MOST_REMAKES = 2


class HotStart:
    """The `schedule`, one resumable round at a time."""

    def __init__(
        self,
        model: Model,
        observed: Observed,
        guess: Guess,
        inference: Inference,
        *,
        seed: int,
        team: Team,
        pilot: Pilot | None = None,
    ) -> None:
        self.observed, self.guess, self.inference, self.seed = observed, guess, inference, seed
        self.model, self.spectra = model, Spectra(model, guess, observed.grid)
        self.claims = Claims(model)
        target = Target(observed, team, fine=False)
        self.chain = Chain(target, *self._first_spectra(target), seed=seed)
        self._guided = pilot is not None and pilot.fits(observed.image)
        if pilot and self._guided:
            self._follow(pilot)
        plain = sources.Thresholds.of(guess).mean
        first = sources.plain_sources(observed, guess, inference.inner_radius, plain)
        self.near = Near()
        if pilot and pilot.calibrates and guess.blurred:
            # The chain's static aberration would mimic these sources, so it has to leave them be.
            self.near = fit_near(model, observed.image, pilot.image, inference.inner_radius)
        first = first[~self.near.holds(first) & self.claims.leave(first, {})]
        self.tally = Tally(Signature.none(observed))
        self.tally.revise(np.zeros(0, bool), np.vstack([self.near.sources, first]))
        # Where speckles last no longer than a frame, chunks have nothing to agree on.
        self.testable = not guess.blurred and guess.lifetime > 1.3
        least = min(UNITING_WORK // observed.grid.frames, UNITING_ROUNDS) * inference.effort
        self._uniting = round(least) if self.testable and not self._guided else 0
        self._faint = self.plan()[0].beta == 1

    def _first_spectra(self, target: Target) -> list[NDArray]:
        return [coarse_spectrum(power, target.grid.screen) for power in self.spectra.first()]

    def _follow(self, pilot: Pilot) -> None:
        chain = self.chain
        chain.static.field[:], chain.shading.field[:] = pilot.static, pilot.shading
        chain.static_power, chain.united = pilot.static_power, True
        chain.moving_power = at_period(pilot.moving_power, chain.grid.period)

    def plan(self) -> list[Round]:
        """The most rounds that the present attempt may take."""
        attempt, effort = self.tally.attempt, self.inference.effort
        guided = self._guided and not attempt
        return schedule(self.observed, self.guess, effort, attempt, guided=guided)

    def ahead(self) -> list[Round]:
        """The rounds that are likely to remain: most searches soon leave the stage `unite`."""
        rest = self.plan()[self.tally.round :]
        uniting = [n for n, later in enumerate(rest) if later.stage == "unite"]
        unlikely = uniting[max(USUAL_UNITING, self._uniting) :]
        likely = [later for n, later in enumerate(rest) if n not in unlikely]
        late = () if self.model.parameters else ("linger", "measure")
        return [later for later in likely if later.stage not in late]

    def rounds(self) -> Iterator[Round]:
        """Run the remaining rounds, yielding after each."""
        tally = self.tally
        while tally.round < len(plan := self.plan()):
            now = plan[tally.round]
            self._play(now)
            tally.round += 1
            first = [later.stage for later in plan].index
            uniting = now.stage == "unite" and tally.round < first("cool")
            if uniting and self._is_united() and tally.round >= first("unite") + self._uniting:
                tally.round = first("cool")
            elif tally.round == first("chill") and self._is_lost():
                self._try_again()
            elif tally.round == first("linger"):
                if self._start_map_again():
                    tally.round = first("settle")
                elif self.model.parameters:
                    tally.measure_anew()
                else:
                    tally.round = len(plan)
            yield now

    @property
    def agreement(self) -> twins.Agreement:
        """On a faint star, single draws scatter widely about the truth; their mean does not."""
        return twins.Agreement.of(self.tally.ends, self.chain.grid)

    def _is_united(self) -> bool:
        """Whether the chunks agree, and no stretch has strayed. One that has is begun anew."""
        if not self.testable:
            return True
        tally, agreement = self.tally, self.agreement
        due = tally.melts < MOST_MELTS and tally.round >= tally.thawed and not self._faint
        if due and agreement.value > MELT_FROM and twins.melt_strays(self.chain):
            tally.melts, tally.thawed = tally.melts + 1, tally.round + THAW_ROUNDS
        return agreement.whole and tally.round >= tally.thawed

    def _is_lost(self) -> bool:
        """Whether the chain is stuck in a false minimum, where sources would replace speckles.

        A star so faint that the search runs at β = 1 has none, and any agreement is worth keeping.
        """
        if not self.testable or (self._faint and self.agreement.found):
            return False
        return self.agreement.value < STUCK

    def _try_again(self) -> None:
        chain, tally = self.chain, self.tally
        if tally.attempt + 1 < self.inference.attempts:
            tally.attempt, tally.round, chain.united = tally.attempt + 1, 0, False
            tally.ends, tally.melts, tally.thawed = 0.0, 0, 0
            # A spectrum learned from a wrong wavefront has widened to fit it.
            chain.moving_power, chain.static_power, _ = self._first_spectra(chain.target)
            chain.shading.field[:] = 0
            for chunk in chain.chunks:
                chunk.static.field = chain.static.field.copy()

    def _refine(self) -> None:
        """Go on from the same state on the fine pupil."""
        coarse, target = self.chain, Target(self.observed, self.chain.team, fine=True)
        fields = coarse.static.field.copy(), coarse.shading.field.copy()
        learned = coarse.moving_power, coarse.static_power, coarse.shading_power
        self.tally.pilot, self.tally.ends = Pilot(*fields, *learned[:2], self.observed.image), 0.0
        chain = Chain(target, *map(fine_spectrum, learned, self.spectra.first()), seed=self.seed)
        chain.united, chain.steps, self.chain = True, coarse.steps, chain
        pairs = [(chain.static, coarse.static), (chain.shading, coarse.shading)]
        pairs += [(a.moving, b.moving) for a, b in zip(chain.chunks, coarse.chunks, strict=True)]
        for oscillator, source in pairs:
            oscillator.field[:] = fine_screen(source.field, coarse.grid, chain.grid)
        if not (self.model.static and self.model.static.key):
            self._hand_over_static()

    def _hand_over_static(self) -> None:
        """Give the chain's static phase to a model that has none, or one that is no screen."""
        chain, grid = self.chain, self.chain.grid
        rest = chain.static.field.copy()
        if self.model.static:
            part, cells = self.model.static.phase, np.s_[: grid.pupil, : grid.pupil]
            information = grid.frames * self.observed.flux * grid.aperture**2
            self.tally.latents |= nearest(part, rest[cells], information)
            rest[cells] -= evaluate(part, self.tally.latents)
        chain.static.field[:] = 0
        for chunk in chain.chunks:
            chunk.moving.field += rest

    @property
    def census(self) -> Census:
        """What keeps the list of sources."""
        facts = self.claims, self.near, self.guess, self.observed.grid
        return Census(self.tally, *facts, self.inference.inner_radius)

    def _play(self, now: Round) -> None:
        if now.does(Task.COLD) and not self.chain.target.fine:
            self._refine()
        chain, tally, inference = self.chain, self.tally, self.inference
        fit = Fit.of(self.model, tally, chain, haunted=len(self.claims.ghosts) > 0)
        if now.does(Task.STATIC) and not chain.united:
            twins.unite(chain)
        if now.does(Task.COLD):
            self.spectra.impose(chain, tally.latents)
        flawed = now.does(Task.COLD) and (inference.column_bias or inference.pixel_response)
        if not now.does(Task.MAP):
            tally.revise(self.claims.leave(tally.sources, tally.latents), np.zeros((0, 3)))
        data, shown = tally.signature.removed_from(self.observed).data, tally.sources
        if now.does(Task.PROBE):
            evidence: Evidence | None = self._probe(now, fit, data)
        else:
            # The first fall towards the data frees energy, which friction has to take away.
            fit.run(chain, now._replace(friction=0.05) if chain.steps == 0 else now, data)
            evidence = chain.target.evidence() if now.does(Task.SKY) or fit.has_object else None
        if now.does(Task.PROBE) or (now.does(Task.MAP) and not tally.count):
            # A static speckle that has mimicked a source is gone once that is fitted.
            tally.starlight = chain.target.starlight()
            maps = chain.target.unmimicked(), tally.starlight
            tally.response = response_map(tally.gains, *maps, self.observed.grid)
        if flawed and now.floor is None:
            tally.signature = tally.signature.learned(chain.target, inference)
        fit.step(chain, now, evidence, self.near.holds(shown))
        if evidence and now.does(Task.SKY):
            evidence = self.claims.without_knots(evidence, tally.latents, tally.response)
            self._count(now, evidence, shown)
        if now.does(Task.SPECTRA):
            learn_spectra(chain, shading=now.does(Task.SKY))
        elif now.does(Task.COLD) and self.model.parameters and self.model.atmosphere.adaptive:
            # The phase's strength trades against such parameters, and must not hold them back.
            learn_strength(chain)
        if not now.does(Task.COLD):
            twins.align_frames(chain)
        if chain.united:
            tally.ends = MEMORY * tally.ends + twins.ends(chain)

    def _probe(self, now: Round, fit: Fit, data: NDArray) -> Evidence:
        """Run a round with probes and then without, keep their gains, and return the second."""
        chain, tally, observed = self.chain, self.tally, self.observed
        last = Evidence(*tally.last_evidence)
        probes = Probes.near_threshold(last, observed.grid, self.census.fitted(), self.seed)
        fit.show(chain, now, data)
        score = fit.aside(chain, now, data + probes.light(observed, chain.target.frames())).score
        fit.run(chain, now, data)
        evidence = chain.target.evidence()
        tally.gains = probes.gains(evidence._replace(score=score - evidence.score))
        return evidence

    def _count(self, now: Round, evidence: Evidence, shown: NDArray) -> None:
        """Add a round, in which these sources were `shown`, to the map and the means."""
        tally = self.tally
        tally.last_evidence = np.array(evidence)
        if now.does(Task.MAP):
            tally.count += 1
            tally.evidence_sum = tally.evidence_sum + tally.last_evidence
            tally.source_sums = tally.source_sums + shown
        if now.does(Task.MEAN):
            self.chain.add_to_mean()
            tally.snapshots += 1
        if now.does(Task.SOURCES):
            last = self.plan()[tally.round + 1].does(Task.MAP)
            self.census.revise(evidence, shown, cold=now.beta == 1, last=last)

    def _start_map_again(self) -> bool:
        """Clear the sums if the map is unsettled. Return whether so."""
        tally = self.tally
        if again := tally.remakes < MOST_REMAKES and self.census.reopen():
            tally.remakes += 1
            tally.clear_sums()
            self.chain.clear_totals()
        return again

    def state(self) -> State:
        """Everything needed to go on, from all ranks."""
        chunks: State = {}
        for part in self.chain.team.gather([self.chain.snapshot()]):
            chunks |= part
        return {"chain": chunks, "tally": as_state(self.tally)}

    def restore(self, state: State) -> None:
        """Go on from a `state`, with any number of ranks."""
        if "pilot" in state["tally"]:
            self._refine()
        self.chain.restore(state["chain"])
        self.tally = from_state(Tally, state["tally"])

    def begin_with(self, state: State) -> None:
        """Take the wavefronts, spectra and sources of a `state` of a slightly different model.

        All that depends on the model's details is learned again. Other shapes are of no use.
        """
        fine, stored = "pilot" in state["tally"], state["chain"]["moving 0 field"].shape
        grid = replace(self.observed.grid, fine=fine and self.observed.grid.fine)
        pixels = state["tally"]["signature"]["response"].shape
        if (stored, pixels) != ((grid.period, grid.screen, grid.screen), self.observed.image.shape):
            return
        self.restore(state)
        self.tally.round = min(self.tally.round, [r.stage for r in self.plan()].index("chill"))
        self.tally.clear_sums()
        self.chain.clear_totals()

    def result(self) -> Start:
        """The outcome of a finished schedule, on every rank."""
        chain, tally, cells = self.chain, self.tally, self.chain.grid.pupil
        moving = [hartley(chunk.moving.total / tally.snapshots) for chunk in chain.chunks]
        evidence, shown = self.census.mapped()
        agreement = self.agreement if self.testable else twins.Agreement(np.nan, np.nan)
        doubt = self.census.doubt()
        assert tally.pilot
        return Start(
            moving=np.array(chain.team.gather(moving)),
            static=hartley(chain.static.total / tally.snapshots),
            moving_power=chain.moving_power,
            static_power=chain.static_power,
            shading_power=chain.shading_power,
            transmission=np.exp(chain.shading.total[:cells, :cells] / tally.snapshots),
            sources=self.census.measured(doubt),
            evidence=np.array(evidence),
            sky=render(shown, self.observed.grid.side),
            response=tally.response,
            starlight=tally.starlight,
            doubt=doubt,
            agreement=agreement.value,
            chance=agreement.chance,
            found=not self.testable or (agreement.found and not self._is_lost()),
            attempts=tally.attempt + 1,
            pilot=tally.pilot,
            near=self.near,
            signature=tally.signature,
            latents={key: total / tally.measured for key, total in tally.latent_sums.items()},
            draws=tally.snapshots,
            scatter={name: self._scatter(name) for name in tally.moments},
        )

    def _scatter(self, name: str) -> NDArray:
        """A listed parameter's scatter and drift, and the model's error on what the fit changed."""
        mean, square = self.tally.moments[name] / self.tally.measured
        drift = mean - self.tally.earlier.get(name, mean)
        change = mean - evaluate(self.model.parameters[name], {})
        return np.sqrt(abs(square - mean**2) + drift**2 + (MODEL_ERROR * change) ** 2)
