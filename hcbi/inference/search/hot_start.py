"""Find the true wavefront by cooling a Langevin chain, and fit the rest of the model with it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hcbi._runtime.mpi import Team
from hcbi._runtime.storage import State, as_state, from_state
from hcbi.errors import InferenceError
from hcbi.inference.calibrator import Near, fit_near
from hcbi.inference.newton import nearest
from hcbi.inference.observed import MODEL_ERROR, Observed
from hcbi.inference.search import sources, twins
from hcbi.inference.search.claims import Claims
from hcbi.inference.search.cooling import Round, Task, schedule
from hcbi.inference.search.evidence import Evidence, snr_maps
from hcbi.inference.search.first_guess import Guess
from hcbi.inference.search.fit import Fit
from hcbi.inference.search.langevin import Chain
from hcbi.inference.search.pilot import Pilot
from hcbi.inference.search.refinement import coarse_spectrum, fine_screen, fine_spectrum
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

# The agreement of the recent draws' mean that ends the search, and that counts as found.
SURE, FOUND = 0.4, 0.3
# A star so faint that the search runs at β = 1 has a broad posterior, and no false minima in it.
# So a search that has come near its goal gains nothing from another.
FOUND_IF_FAINT, HOPEFUL_IF_FAINT = 0.15, 0.1
#: That mean keeps this share from round to round.
MEMORY = 0.8
USUAL_UNITING = 3
#: A short sequence may agree at its one seam while a stretch of it is still wrong. So `unite` lasts
#: for at least so many frames times rounds, up to so many rounds.
UNITING_WORK, UNITING_ROUNDS = 800, 10
#: From this agreement on, stray frames are drawn anew: so often, and with so many rounds to follow.
MELT_FROM, MOST_MELTS, THAW_ROUNDS = 0.15, 3, 2
RESTLESS = 0.02  # A parameter that scatters by this share of its value is measured for longer.
TOO_WARM, SHORT_STEP = 1.8, 0.7
BRIGHT, GROWTH, MOST_REMAKES = 15.0, 1.5, 2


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
        plain, self._least = sources.thresholds(guess)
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
        return [later for later in likely if later.stage != "linger" or self.tally.lingers]

    def rounds(self) -> Iterator[Round]:
        """Run the remaining rounds, yielding after each."""
        tally, hopeful = self.tally, HOPEFUL_IF_FAINT if self._faint else FOUND
        while tally.round < len(plan := self.plan()):
            now = plan[tally.round]
            self._play(now)
            tally.round += 1
            first = [later.stage for later in plan].index
            uniting = now.stage == "unite" and tally.round < first("cool")
            if uniting and self._is_united() and tally.round >= first("unite") + self._uniting:
                tally.round = first("cool")
            elif tally.round == first("chill") and not self._agrees(hopeful):
                self._try_again()
            elif tally.round == first("settle"):
                tally.round = self._after_map(plan)
            elif tally.round == first("linger") and not tally.lingers:
                tally.round = len(plan)
            if tally.round in (first("measure"), len(plan)) and self._start_map_again():
                tally.round = first("sky") - 1
            yield now

    def _is_united(self) -> bool:
        """Whether the chunks agree, and no stretch has strayed. One that has is begun anew."""
        tally = self.tally
        due = self.testable and tally.melts < MOST_MELTS and tally.round >= tally.thawed
        if due and not self._faint and self._agrees(MELT_FROM) and twins.melt_strays(self.chain):
            tally.melts, tally.thawed = tally.melts + 1, tally.round + THAW_ROUNDS
        return self._agrees(SURE) and tally.round >= tally.thawed

    def _agrees(self, least: float) -> bool:
        """On a faint star, single draws scatter widely about the truth; their mean does not."""
        return twins.agreement(self.tally.ends) > least or not self.testable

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

    def _fit(self) -> Fit:
        """On the fine pupil, a static phase that is no screen is stepped as part of the beams."""
        model = self.model
        if self.chain.target.fine and model.static and not model.static.key:
            model = replace(model, optics=model.beams.delayed(model.static.phase))
        return Fit(model, self.tally, haunted=len(self.claims.ghosts) > 0)

    def _play(self, now: Round) -> None:
        if now.does(Task.COLD) and not self.chain.target.fine:
            self._refine()
        chain, tally, inference, fit = self.chain, self.tally, self.inference, self._fit()
        if now.does(Task.STATIC) and not chain.united:
            twins.unite(chain)
        if now.does(Task.COLD):
            self.spectra.impose(chain, tally.latents)
        flawed = now.does(Task.COLD) and (inference.column_bias or inference.pixel_response)
        tally.revise(self.claims.leave(tally.sources, tally.latents), np.zeros((0, 3)))
        data = tally.signature.removed_from(self.observed).data
        # The first fall towards the data frees energy, which friction has to take away.
        self._run(now._replace(friction=0.05) if chain.steps == 0 else now, fit, data)
        shown = tally.sources
        evidence = chain.target.evidence() if now.does(Task.SKY) or fit.has_object else None
        if flawed and now.floor is None:
            tally.signature = tally.signature.learned(chain.target, inference)
        fit.step(chain, now, evidence, self.near.holds(shown))
        if evidence and now.does(Task.SKY):
            self._count(now, self.claims.without_knots(evidence, tally.latents), shown)
        if now.does(Task.SPECTRA):
            learn_spectra(chain, shading=now.does(Task.SKY))
        elif now.does(Task.COLD) and self.model.parameters and self.model.atmosphere.adaptive:
            # The phase's strength trades against such parameters, and must not hold them back.
            learn_strength(chain)
        if not now.does(Task.COLD):
            twins.align_frames(chain)
        if chain.united:
            ends = twins.ends(chain)
            tally.ends = MEMORY * tally.ends + ends
            tally.agreement_sum += twins.agreement(ends) * now.does(Task.MAP)

    def _count(self, now: Round, evidence: Evidence, shown: NDArray) -> None:
        """Add a round, in which these sources were `shown`, to the map and the means."""
        tally = self.tally
        if now.does(Task.MAP):
            tally.count += 1
            tally.evidence_sum = tally.evidence_sum + np.array(evidence)
            tally.sky_sum = tally.sky_sum + render(shown, self.observed.grid.side)
        if now.does(Task.MEAN):
            self.chain.add_to_mean()
            tally.snapshots += 1
        if now.does(Task.SOURCES):
            self._revise(evidence, self._least)

    def _revise(self, evidence: Evidence, least: float) -> bool:
        """Drop the sources that have faded, and add peaks above `least`. Return whether any."""
        tally, grid, near = self.tally, self.observed.grid, self.near
        found = snr_maps(evidence, grid, stars=tally.sources)
        keep, new = sources.revise(tally.sources, found, grid, self.inference.inner_radius, least)
        new = new[~near.holds(new) & self.claims.leave(new, tally.latents)]
        tally.revise(keep | near.holds(tally.sources), new)
        return len(new) > 0

    def _is_restless(self) -> bool:
        """Whether a listed parameter is still on its way, or its score is noisy."""
        moments = (total / self.tally.measured for total in self.tally.moments.values())
        return any(np.mean(m[1] - m[0] ** 2) > RESTLESS**2 * np.mean(m[0] ** 2) for m in moments)

    def _after_map(self, plan: list[Round]) -> int:
        """The number of the next round. Faint sources and restless parameters need more."""
        if restless := self._is_restless():
            self.tally.measure_anew()
        self.tally.lingers = restless
        return self.tally.round if self._add_faint_sources() or restless else len(plan)

    def _add_faint_sources(self) -> bool:
        """Add the peaks of the finished map. Return whether there are any."""
        evidence = Evidence(*self.tally.evidence_sum / self.tally.count)
        if added := self._revise(evidence, sources.MEASURE_ABOVE):
            # The wavefronts so far mimic these sources, and would take their light.
            self.chain.clear_totals()
            self.tally.snapshots = 0
        return added

    def _start_map_again(self) -> bool:
        """Clear the sums if a bright source has outgrown its peak in the map. Return whether so.

        The static aberration can mimic nearly all of a source, which then enters late and faint.
        """
        tally, contrast = self.tally, self.tally.sources[:, 2]
        evidence = Evidence(*tally.evidence_sum / tally.count)
        found = snr_maps(evidence, self.observed.grid, stars=tally.sources)
        snr = contrast / sources.at_sources(found.error, tally.sources)
        shown = found.including(tally.sky_sum / tally.count, self.observed.grid)
        growing = (snr > BRIGHT) & (snr > GROWTH * sources.at_sources(shown, tally.sources))
        if tally.remakes == MOST_REMAKES or not growing.any():
            return False
        tally.remakes += 1
        tally.revise((snr > self._least) | self.near.holds(tally.sources), np.zeros((0, 3)))
        tally.clear_sums()
        self.chain.clear_totals()
        return True

    def _run(self, now: Round, fit: Fit, data: NDArray) -> None:
        """Run the chain; if the steps prove too long, go back, shorten and damp them."""
        chain, tally, target = self.chain, self.tally, self.chain.target
        before, last = chain.snapshot(), tally.chi2
        while tally.size > 0.05:
            fit.show(chain, now, data)
            chain.information = target.information()
            with np.errstate(all="ignore"):
                tally.chi2 = chain.run(now, tally.size)
                moving, static = chain.temperatures()
            # Static heat that outlasts short steps is what a change of the model has set free.
            calm = static < TOO_WARM or (tally.size < SHORT_STEP and tally.chi2 < 1.5 * last)
            if calm and moving < TOO_WARM and np.isfinite(tally.chi2):
                tally.size = min(1.04 * tally.size, 1.0)
                return
            chain.restore(before)
            tally.size, now = 0.8 * tally.size, now._replace(friction=max(2 * now.friction, 0.05))
        raise InferenceError("the search for the wavefront diverged")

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
        assert tally.pilot
        return Start(
            moving=np.array(chain.team.gather(moving)),
            static=hartley(chain.static.total / tally.snapshots),
            moving_power=chain.moving_power,
            static_power=chain.static_power,
            transmission=np.exp(chain.shading.total[:cells, :cells] / tally.snapshots),
            sources=tally.source_sums[:, :3] / tally.source_sums[:, 3:],
            evidence=tally.evidence_sum / tally.count,
            sky=tally.sky_sum / tally.count,
            agreement=tally.agreement_sum / tally.count if self.testable else np.nan,
            found=self._agrees(FOUND_IF_FAINT if self._faint else FOUND),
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
