"""Find the true wavefront by cooling a Langevin chain, then fit the sky with it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hcbi.errors import InferenceError
from hcbi.inference import sky_fit
from hcbi.inference.calibrator import Near, fit_near
from hcbi.inference.observed import Observed
from hcbi.inference.own_fit import OwnFit
from hcbi.inference.search import sources, twins
from hcbi.inference.search.cooling import Round, Task, schedule
from hcbi.inference.search.evidence import Evidence, significance
from hcbi.inference.search.first_guess import Guess, phase_information
from hcbi.inference.search.pilot import Pilot
from hcbi.inference.search.refinement import coarse_chain, coarse_spectra, refined_chain
from hcbi.inference.search.tally import Start, Tally
from hcbi.inference.search.wind import learn_spectra
from hcbi.inference.settings import Inference
from hcbi.inference.signature import Signature
from hcbi.inference.team import Team
from hcbi.model.atmosphere import hartley
from hcbi.model.object import render

# The agreement of the recent draws' mean that ends the search, and that counts as found.
SURE, FOUND = 0.4, 0.3
# A star so faint that the search runs at β = 1 has a broad posterior, and no false minima in it.
FOUND_IF_FAINT = 0.15
MEMORY = 0.8  # of that mean, from round to round
USUAL_JOINS = 3
BRIGHT, GROWTH, MOST_REMAKES = 15.0, 1.5, 2


class HotStart:
    """The `schedule`, one resumable round at a time."""

    def __init__(
        self,
        observed: Observed,
        guess: Guess,
        inference: Inference,
        *,
        seed: int,
        team: Team,
        own: OwnFit | None = None,
        pilot: Pilot | None = None,
    ) -> None:
        self.own = own or OwnFit(observed)
        self.observed, self.guess, self.inference = observed, guess, inference
        self._options = {"seed": seed, "team": team}
        self.chain = coarse_chain(observed, guess, **self._options)
        self._guided = pilot is not None and pilot.fits(self.chain)
        if pilot and self._guided:
            pilot.guide(self.chain)
        plain, self._least = sources.thresholds(guess)
        first = sources.plain_sources(observed, guess, inference.inner_radius, plain)
        self.near = Near()
        if pilot and pilot.calibrates and guess.blurred:
            # The chain's static aberration would mimic these sources, so it has to leave them be.
            self.near = fit_near(observed.grid, observed.image, pilot.image, inference.inner_radius)
        first = np.vstack([self.near.sources, first[~self.near.holds(first)]])
        self.tally = Tally(guess.floor, vars(Signature.none(observed)))
        self.tally.revise(np.zeros(0, bool), first)
        # Where speckles last no longer than a frame, chunks have nothing to agree on.
        self.testable = not guess.blurred and guess.lifetime > 1.3
        self._enough = FOUND if self.plan()[0].beta < 1 else FOUND_IF_FAINT

    def plan(self) -> list[Round]:
        """The most rounds that the present attempt may take."""
        attempt, effort = self.tally.attempt, self.inference.effort
        guided = self._guided and attempt == 0
        return schedule(self.observed, self.guess, effort, attempt, guided=guided)

    def ahead(self) -> list[Round]:
        """The rounds that are likely to remain: most searches end early in the join."""
        rest = self.plan()[self.tally.round :]
        unlikely = [n for n, later in enumerate(rest) if later.stage == "join"][USUAL_JOINS:]
        return [later for n, later in enumerate(rest) if n not in unlikely]

    def rounds(self) -> Iterator[Round]:
        """Run the remaining rounds, yielding after each."""
        tally = self.tally
        while tally.round < len(plan := self.plan()):
            now = plan[tally.round]
            self._play(now)
            tally.round += 1
            first = [later.stage for later in plan].index
            if tally.round < first("cool") and self.chain.joined and self._agrees(SURE):
                tally.round = first("cool")
            elif tally.round == first("chill") and not self._agrees(self._enough):
                self._try_again()
            elif tally.round == first("settle") and not self._add_faint_sources():
                tally.round = len(plan)
            if tally.round == len(plan) and self._start_map_again():
                tally.round = [later.floor for later in plan].index(None)
            yield now

    def _agrees(self, least: float) -> bool:
        """On a faint star, single draws scatter widely about the truth; their mean does not."""
        return twins.agreement(self.tally.ends) > least or not self.testable

    def _try_again(self) -> None:
        chain, tally = self.chain, self.tally
        if tally.attempt + 1 < self.inference.attempts:
            tally.attempt, tally.round, chain.joined = tally.attempt + 1, 0, False
            tally.ends = 0.0
            # A spectrum learned from a wrong wavefront has widened to fit it.
            chain.moving_power, chain.static_power = coarse_spectra(chain.grid.screen, self.guess)
            chain.shading.field[:] = 0
            for chunk in chain.chunks:
                chunk.static.field = chain.static.field.copy()

    def _refine(self) -> None:
        self.tally.pilot, self.tally.ends = vars(Pilot.of(self.chain)), 0.0
        self.chain = refined_chain(self.chain, self.observed, self.guess, **self._options)

    def _play(self, now: Round) -> None:
        if now.does(Task.COLD) and not self.chain.grid.fine:
            self._refine()
        chain, tally, inference = self.chain, self.tally, self.inference
        if now.floor is not None:
            tally.floor = self.guess.floor + now.floor * self.observed.halo
        if now.does(Task.STATIC) and not chain.joined:
            twins.join(chain)
        flawed = now.does(Task.COLD) and (inference.column_bias or inference.pixel_response)
        signature = Signature(**tally.signature)
        if flawed:
            signature.show(chain)
        self.own.prepare(chain, tally, now)
        # The first fall towards the data frees energy, which friction has to take away.
        self._run(now._replace(friction=0.05) if chain.steps == 0 else now)
        self.own.learn(chain, now)
        if flawed and now.floor is None:
            tally.signature = vars(signature.learned(chain, now.steps, inference))
        if now.does(Task.SKY):
            self._fit_sky(now)
        if now.does(Task.SPECTRA):
            learn_spectra(chain, shading=now.does(Task.SKY))
        if not now.does(Task.COLD):
            twins.align_frames(chain)
        if chain.joined:
            ends = twins.ends(chain)
            tally.ends = MEMORY * tally.ends + ends
            tally.agreement_sum += twins.agreement(ends) * now.does(Task.MAP)

    def _fit_sky(self, now: Round) -> None:
        chain, tally, grid = self.chain, self.tally, self.observed.grid
        evidence = self.own.with_knots(sky_fit.gather_evidence(chain, now.steps))
        shown, step = tally.sources, sources.newton_step(tally.sources, evidence, grid)
        step[self.near.holds(shown)] = 0
        tally.pace = sources.hasten(step, tally.pace)
        tally.sources = sources.move(shown, step * abs(tally.pace)[:, None])
        if now.floor is None:
            tally.floor = sky_fit.step_floor(tally.floor, evidence, self.observed)
        if now.does(Task.MAP):
            tally.count += 1
            tally.evidence_sum = tally.evidence_sum + np.array(evidence)
            tally.sky_sum = tally.sky_sum + render(shown, grid.side)
        if now.does(Task.MEAN):
            chain.add_to_mean()
            tally.snapshots += 1
        if now.does(Task.MEASURE):
            tally.source_sums += np.column_stack([tally.sources, np.ones(len(shown))])
        if now.does(Task.SOURCES):
            self._revise(evidence, self._least)
            tally.before = tally.sources[:, 2].copy()

    def _revise(self, evidence: Evidence, least: float) -> bool:
        """Drop the sources that have faded, and add peaks above `least`. Return whether any."""
        tally, grid, near = self.tally, self.observed.grid, self.near
        keep, new = sources.revise(
            tally.sources, significance(evidence, grid), grid, self.inference.inner_radius, least
        )
        new = new[~near.holds(new)]
        tally.revise(keep | near.holds(tally.sources), new)
        return len(new) > 0

    def _add_faint_sources(self) -> bool:
        """Add the peaks of the finished map. Return whether there are any."""
        evidence = Evidence(*self.tally.evidence_sum / self.tally.count)
        if added := self._revise(evidence, sources.MEASURE_ABOVE):
            # The wavefronts so far mimic these sources, and would take their light.
            self.chain.clear_totals()
            self.tally.snapshots = 0
        return added

    def _start_map_again(self) -> bool:
        """Clear the sums if a bright source is still growing. Return whether one is.

        The static aberration can mimic nearly all of a source, which then enters late and faint.
        """
        tally, contrast = self.tally, self.tally.sources[:, 2]
        found = significance(Evidence(*tally.evidence_sum / tally.count), self.observed.grid)
        snr = contrast / sources.at_sources(found.error, tally.sources)
        growing = (snr > BRIGHT) & (contrast > GROWTH * tally.before)
        if tally.remakes == MOST_REMAKES or not growing.any():
            return False
        tally.remakes += 1
        tally.revise((snr > self._least) | self.near.holds(tally.sources), np.zeros((0, 3)))
        tally.clear_sums()
        self.chain.clear_totals()
        return True

    def _run(self, now: Round) -> None:
        """Run the chain; if the steps prove too long, go back, shorten and damp them."""
        chain, tally, grid = self.chain, self.tally, self.chain.grid
        # The core sees every mode at once, and the low orders most, which the mean Fisher
        # information understates.
        photons = 2 * self.observed.flux * (grid.aperture**2).max()
        information = phase_information(chain.observed, tally.floor)
        information += photons * (0.15 + 0.7 / (1 + (grid.cycles / 4) ** 4))
        before = chain.snapshot()
        while tally.size > 0.05:
            with np.errstate(all="ignore"):
                tally.chi2 = chain.run(now, information, tally.size)
                if chain.temperature() < 1.8 and np.isfinite(tally.chi2):
                    tally.size = min(1.04 * tally.size, 1.0)
                    return
            chain.restore(before)
            tally.size, now = 0.8 * tally.size, now._replace(friction=max(2 * now.friction, 0.05))
        raise InferenceError("the search for the wavefront diverged; check gain and read noise")

    def state(self) -> dict[str, Any]:
        """Everything needed to go on, from all ranks."""
        chunks: dict[str, Any] = {}
        for part in self.chain.team.gather([self.chain.snapshot()]):
            chunks |= part
        return {
            "chain": chunks,
            "tally": vars(self.tally),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a `state`, with any number of ranks."""
        if state["chain"]["static_power"].shape == self.guess.static.shape:
            self._refine()
        self.chain.restore(state["chain"])
        self.tally = Tally(**state["tally"])

    def result(self) -> Start:
        """The outcome of a finished schedule, on every rank."""
        chain, tally, team = self.chain, self.tally, self.chain.team
        sums = tally.source_sums
        agreement = tally.agreement_sum / tally.count if self.testable else np.nan
        cells = chain.grid.pupil
        transmission = np.exp(chain.shading.total[:cells, :cells] / tally.snapshots)
        return Start(
            moving=np.array(
                team.gather(
                    [hartley(chunk.moving.total / tally.snapshots) for chunk in chain.chunks]
                )
            ),
            static=hartley(chain.static.total / tally.snapshots),
            transmission=transmission,
            moving_power=chain.moving_power,
            static_power=chain.static_power,
            flux=np.concatenate(
                team.gather([chunk.total / tally.snapshots for chunk in chain.chunks])
            ),
            floor=tally.floor,
            sources=sums[:, :3] / sums[:, 3:],
            sky=tally.sky_sum / tally.count,
            evidence=tally.evidence_sum / tally.count,
            agreement=agreement,
            found=self._agrees(self._enough),
            attempts=tally.attempt + 1,
            pilot=tally.pilot,
            near=self.near._asdict(),
            signature=tally.signature,
        )
