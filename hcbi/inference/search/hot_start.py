"""Find the true wavefront by cooling a Langevin chain, and fit the rest of the model with it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hcbi._runtime import devices
from hcbi._runtime.mpi import Team
from hcbi._runtime.storage import State, as_state, from_state
from hcbi.assumptions import MODEL_ERROR, STUCK, WHOLE
from hcbi.inference.calibrator import Near, fit_near
from hcbi.inference.newton import nearest
from hcbi.inference.problem import Problem
from hcbi.inference.search import pairs, slips, sources, twins
from hcbi.inference.search.census import Census
from hcbi.inference.search.claims import Claims
from hcbi.inference.search.cooling import Round, Task, schedule
from hcbi.inference.search.evidence import Evidence
from hcbi.inference.search.excess import excesses
from hcbi.inference.search.fit import Fit
from hcbi.inference.search.langevin import Chain
from hcbi.inference.search.pilot import Pilot
from hcbi.inference.search.refinement import coarse_spectrum, fine_screen, fine_spectrum
from hcbi.inference.search.response import Probes, response_map
from hcbi.inference.search.spectra import Spectra, at_period
from hcbi.inference.search.tally import Seen, Start, Tally
from hcbi.inference.search.target import Target
from hcbi.inference.search.wind import learn_spectra, learn_strength
from hcbi.inference.signature import Signature
from hcbi.model.atmosphere import hartley
from hcbi.model.object import render
from hcbi.model.operators import evaluate

#: The agreement is that of the chain's running mean, which keeps this share from round to round.
MEMORY = 0.8
USUAL_UNITING = 6
#: A short sequence may agree at its one seam while a stretch of it is still wrong. So `unite` lasts
#: for at least so many frames times rounds, up to so many rounds.
UNITING_WORK, UNITING_ROUNDS = 800, 10
#: The instants of split exposures are told apart by the wind, which takes so many rounds to learn.
SPLIT_UNITING = 15
#: With so many instants, cooling completes a wavefront on which the hot chunks agree this well.
MANY_INSTANTS, ENOUGH = 200, 0.35
#: From this agreement on, stray frames are drawn anew: so often, and with so many rounds to follow.
MELT_FROM, MOST_MELTS, THAW_ROUNDS = 0.15, 3, 2
#: Chunks that agree no better than by chance after so many rounds of `unite` will not come to.
PATIENCE = 10
#: Within so many λ/D, a source below this contrast may be a lobe on the first rings.
LOBE_RADIUS, LOBE_CONTRAST = 2.5, 0.25
#: An unsettled map is made again, at most so often.
MOST_REMAKES = 4


class HotStart:
    """The `schedule`, one resumable round at a time."""

    def __init__(
        self, problem: Problem, *, seed: int, team: Team, pilot: Pilot | None = None
    ) -> None:
        model, observed, guess, inference = (
            problem.model,
            problem.observed,
            problem.guess,
            problem.inference,
        )
        self.observed, self.guess, self.inference, self.seed = observed, guess, inference, seed
        self.model, self.spectra = model, Spectra(model, guess, observed.grid)
        self.claims, self.cameras = Claims(model), [problem, *problem.channels]
        targets = self._targets(team, fine=False)
        self.chain = Chain(targets, *self._first_spectra(targets[0]), seed=seed)
        self._guided = pilot is not None and pilot.fits(observed.image)
        self._leader = pilot if self._guided and pilot and pilot.gains is not None else None
        if pilot and self._guided:
            self._follow(pilot)
        plain = sources.Thresholds.of(guess).mean
        first = sources.plain_sources(observed, guess, inference.inner_radius, plain)
        self.near = Near()
        if pilot and pilot.calibrates and guess.blurred:
            # The chain's static aberration would mimic these sources, so it has to leave them be.
            self.near = fit_near(model, observed.image, pilot.image, inference.inner_radius)
        first = first[~self.near.holds(first) & self.claims.leave(first, {})]
        self.tally, *self.tallies = (Tally(Signature.none(one.observed)) for one in self.cameras)
        self.tally.excess = np.zeros((0, len(self.cameras) * bool(self.tallies)))
        self.tally.revise(np.zeros(0, bool), np.vstack([self.near.sources, first]))
        # Where speckles last no longer than a frame, chunks have nothing to agree on.
        self.testable = not guess.blurred and guess.lifetime > 1.3
        least = min(UNITING_WORK // observed.grid.frames, UNITING_ROUNDS) * inference.effort
        if len(observed.grid.exposure) > 1:
            least = SPLIT_UNITING * inference.effort
        self._uniting = round(least) if self.testable and not self._guided else 0
        self._faint = self.plan()[0].beta == 1

    def _targets(self, team: Team, *, fine: bool) -> list[Target]:
        device = devices.take(self.inference.device)
        return [Target(one.observed, team, fine=fine, device=device) for one in self.cameras]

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
        following = guided and self._leader is not None
        return schedule(
            self.observed, self.guess, effort, attempt, guided=guided, following=following
        )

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
            elif uniting and self._is_hopeless(tally.round - first("unite")):
                tally.round = first("cool")
                self._try_again()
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

    @property
    def found(self) -> bool:
        """Whether the wavefront is found at least in part, or cannot be tested."""
        return not self.testable or (self.agreement.found and not self._is_lost())

    def _is_united(self) -> bool:
        """Whether the chunks agree, and no stretch has strayed. One that has is begun anew."""
        if not self.testable:
            return True
        tally, agreement = self.tally, self.agreement
        due = tally.melts < MOST_MELTS and tally.round >= tally.thawed and not self._faint
        if due and agreement.value > MELT_FROM and twins.melt_strays(self.chain):
            tally.melts, tally.thawed = tally.melts + 1, tally.round + THAW_ROUNDS
        # A leader's static phase is known to be right, so cooling may begin once it has taken hold.
        led = self._leader and not tally.attempt
        enough = STUCK if led else ENOUGH if self.chain.grid.frames >= MANY_INSTANTS else WHOLE
        return agreement.found and agreement.value >= enough and tally.round >= tally.thawed

    def _is_hopeless(self, rounds: int) -> bool:
        """Whether so many rounds of `unite` have shown nothing. A faint star needs them all."""
        patience = max(PATIENCE * self.inference.effort, self._uniting)
        if not self.testable or self._faint or rounds < patience:
            return False
        return self.agreement.value < MELT_FROM and not self.agreement.found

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
            # A static lobe that was taken for a source would mislead every search.
            rows, sampling = tally.sources, chain.grid.instrument.sampling
            lobes = (np.hypot(*rows.T[:2]) < LOBE_RADIUS * sampling) & (rows[:, 2] < LOBE_CONTRAST)
            tally.revise(~lobes | self.near.holds(rows), np.zeros((0, 3)))
            for chunk in chain.chunks:
                chunk.static.field = chain.static.field.copy()

    def pilot(self) -> Pilot:
        """What the chain on the coarse pupil can tell another."""
        chain, observed = self.chain, self.observed
        fields = chain.static.field.copy(), chain.shading.field.copy()
        spectra = chain.moving_power, chain.static_power
        return Pilot(*fields, *spectra, observed.image, cadence=observed.cadence)

    def _refine(self) -> None:
        """Go on from the same state on the fine pupil."""
        coarse = self.chain
        targets = self._targets(coarse.team, fine=True)
        learned = coarse.moving_power, coarse.static_power, coarse.shading_power
        self.tally.pilot, self.tally.ends = self.pilot(), 0.0
        chain = Chain(targets, *map(fine_spectrum, learned, self.spectra.first()), seed=self.seed)
        chain.united, chain.steps, self.chain = True, coarse.steps, chain
        pairs = [(chain.static, coarse.static), (chain.shading, coarse.shading)]
        pairs += [(a.moving, b.moving) for a, b in zip(chain.chunks, coarse.chunks, strict=True)]
        pairs += [
            (a.difference, b.difference) for a, b in zip(chain.views, coarse.views, strict=True)
        ]
        for oscillator, source in pairs:
            oscillator.field[:] = fine_screen(source.field, coarse.grid, chain.grid)
        if self._leader:
            self.tally.latents |= self._leader.optics
            self.tally.gains = np.array(self._leader.gains)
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
        models = [one.model for one in self.cameras]
        fit = Fit.of(models, [tally, *self.tallies], chain, haunted=len(self.claims.ghosts) > 0)
        # With a leader's shading in place, the pupil's shape would only trade against it.
        fit.holds_pupil = self._leader is not None
        if now.does(Task.STATIC) and not chain.united:
            twins.unite(chain)
        if now.does(Task.COLD):
            self.spectra.impose(chain, tally.latents)
        flawed = now.does(Task.COLD) and (inference.column_bias or inference.pixel_response)
        if not now.does(Task.MAP):
            tally.revise(self.claims.leave(tally.sources, tally.latents), np.zeros((0, 3)))
        frames = [
            tally.signature.removed_from(self.observed),
            *(c.observed for c in self.cameras[1:]),
        ]
        data, shown, evidence = [one.data for one in frames], tally.sources, []
        if now.does(Task.PROBE):
            evidence = self._probe(now, fit, data)
        else:
            # The first fall towards the data frees energy, which friction has to take away.
            fit.run(chain, now._replace(friction=0.05) if chain.steps == 0 else now, data)
            if now.does(Task.SKY) or fit.has_object:
                evidence = [target.evidence() for target in chain.targets]
        if self.tallies and now.does(Task.MAP):
            for n, (one, own) in enumerate(zip([tally, *self.tallies], evidence, strict=True)):
                one.add_own(np.array(own), tally.seen_by(n), anew=not tally.count)
        handed = self._leader and now.floor is None and tally.starlight is None
        if handed or now.does(Task.PROBE) or (now.does(Task.MAP) and not tally.count):
            # A static speckle that has mimicked a source is gone once that is fitted.
            tally.starlight = chain.target.starlight()
            maps = chain.target.unmimicked(), tally.starlight
            tally.response = response_map(tally.gains, *maps, self.observed.grid)
        if flawed and now.floor is None:
            tally.signature = tally.signature.learned(chain.target, inference)
        fit.step(chain, now, evidence, self.near.holds(shown))
        if evidence and now.does(Task.SKY):
            joint = self.claims.without_knots(
                Evidence.joint(evidence), tally.latents, tally.response
            )
            self._count(now, joint, shown)
        # False pairs show once the chain is cold. They are sought before and after the trials.
        due = now.stage in ("chill", "settle") and self.plan()[tally.round + 1].stage != now.stage
        if due and self.testable:
            pairs.drop_false(chain, fit, self.census, data)
        if now.does(Task.SPECTRA):
            # Behind a mask, a shading that could grow would trade against the star's flux.
            learn_spectra(chain, shading=now.does(Task.SKY) and not chain.target.mask)
        elif now.does(Task.COLD) and self.model.parameters and self.model.atmosphere.adaptive:
            # The phase's strength trades against such parameters, and must not hold them back.
            learn_strength(chain)
        if not now.does(Task.COLD):
            twins.align_frames(chain)
        if now.does(Task.SOURCES) and self.testable:
            slips.mend(chain)
        if chain.united:
            tally.ends = MEMORY * tally.ends + twins.ends(chain)

    def _probe(self, now: Round, fit: Fit, data: list[NDArray]) -> list[Evidence]:
        """Run a round with probes and then without, keep their gains, and return the second."""
        chain, tally, observed = self.chain, self.tally, self.observed
        last = Evidence(*tally.last_evidence)
        probes = Probes.near_threshold(last, observed.grid, self.census.fitted(), self.seed)
        fit.show(chain, now, data)
        copies = (target.copied() for target in chain.targets)
        probed = [frames + probes.light(copy) for frames, copy in zip(data, copies, strict=True)]
        score = fit.aside(chain, now, probed).score
        fit.run(chain, now, data)
        joint = Evidence.joint(evidence := [target.evidence() for target in chain.targets])
        tally.gains = probes.gains(joint._replace(score=score - joint.score))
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
            # A faint star is searched at β = 1, but with a generous floor and a coarse pupil.
            cold = now.beta == 1 and now.does(Task.COLD)
            self.census.revise(evidence, shown, cold=cold, last=last)

    def _start_map_again(self) -> bool:
        """Clear the sums if the map is unsettled. Return whether so."""
        tally = self.tally
        left = [one.left for one in excesses(self._seen(), self.observed.grid)]
        if again := tally.remakes < MOST_REMAKES and self.census.reopen(left):
            tally.remakes += 1
            tally.clear_sums()
            self.chain.clear_totals()
        return again

    def state(self) -> State:
        """Everything needed to go on, from all ranks."""
        chunks: State = {}
        for part in self.chain.team.gather([self.chain.snapshot()]):
            chunks |= part
        others = {f"tally {n}": as_state(one) for n, one in enumerate(self.tallies)}
        return {"chain": chunks, "tally": as_state(self.tally), **others}

    def restore(self, state: State) -> None:
        """Go on from a `state`, with any number of ranks."""
        if "pilot" in state["tally"]:
            self._refine()
        self.chain.restore(state["chain"])
        self.tally = from_state(Tally, state["tally"])
        self.tallies = [from_state(Tally, state[f"tally {n}"]) for n in range(len(self.tallies))]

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
        latents = {key: total / tally.measured for key, total in tally.latent_sums.items()}
        optics = {key: latents[key] for key in self.model.beams.refining & set(latents)}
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
            chi2=tally.chi2,
            found=self.found,
            attempts=tally.attempt + 1,
            pilot=replace(tally.pilot, gains=tally.gains, optics=optics),
            near=self.near,
            signature=tally.signature,
            latents=latents,
            draws=tally.snapshots,
            scatter={name: self._scatter(name) for name in tally.moments},
            overstated=chain.target.overstated(),
            channels={str(n): as_state(one) for n, one in enumerate(self._seen())},
        )

    def _seen(self) -> list[Seen]:
        """The `Seen` of each camera, if there are several."""
        tally, seen = self.tally, []
        totals = [
            0 * self.chain.static.total,
            *(view.difference.total for view in self.chain.views),
        ]
        for n, one in enumerate([tally, *self.tallies] if self.tallies else []):
            means = one.own_evidence / tally.count, one.own_sources / tally.count
            seen.append(Seen(totals[n] / tally.snapshots, *means, one.latents))
        return seen

    def _scatter(self, name: str) -> NDArray:
        """A listed parameter's scatter and drift, and the model's error on what the fit changed."""
        mean, square = self.tally.moments[name] / self.tally.measured
        drift = mean - self.tally.earlier.get(name, mean)
        change = mean - evaluate(self.model.parameters[name], {})
        return np.sqrt(abs(square - mean**2) + drift**2 + (MODEL_ERROR * change) ** 2)
