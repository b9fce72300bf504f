"""The user's object and spectrum within the hot start.

The wavefront absorbs most of any light that the chain's sky lacks, and the variational stage is
too short to win it back. So the object's latents follow the score from round to round.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse.linalg import LinearOperator, cg

from hcbi.inference import sky_fit
from hcbi.inference.observed import Observed
from hcbi.inference.own_priors import OwnPriors
from hcbi.inference.resolved import Resolved
from hcbi.inference.search.cooling import Round, Task
from hcbi.inference.search.evidence import CORE_SIGMA, RESPONSE, Evidence
from hcbi.inference.search.first_guess import Guess, phase_information
from hcbi.inference.search.langevin import Chain
from hcbi.model import Screen
from hcbi.model.fused.convolution import Convolution
from hcbi.model.fused.optics import unfold_frames
from hcbi.model.operators import constant

Latents = dict[str, NDArray]

# The wavefront absorbs part of each step, and most of a smooth one.
GAIN, MOMENTUM = 1.5, 0.7
NEWTON_STEPS, DIRECTION_STEPS = 2, 40
CURVATURE_FRAMES = 6
HOT_SIGMA = 1.5  # λ/D
# A resolved star lowers the speckles' contrast, down to this share. The guess takes that for floor.
RESOLVED_CONTRAST = 0.6
KNOT_RADIUS = 2.0  # λ/D; a peak that stands clear of all at this distance may be a point source
APART = 1.2  # λ/D; a source found nearer than this to one of the user's is that source
LEAST_POWER = 1e-8  # of the mean; the chain divides by each mode's variance


class OwnFit:
    """What the hot start calls before and after each round. `state` is for the checkpoint."""

    def __init__(
        self, observed: Observed, own: OwnPriors | None = None, state: dict | None = None
    ) -> None:
        self.observed, self.own = observed, (own := own or OwnPriors())
        self.sky = own.object and own.object.excess(observed.grid)
        self.screen = own.atmosphere if own.atmosphere and own.atmosphere.key else None
        self.state: dict[str, Any] = {"object": {}, "sum": {}, "count": 0} | (state or {})

    def guess(self, guess: Guess) -> Guess:
        """The guess with the user's spectrum in time, and with less floor for a resolved star."""
        if self.own.object and self.own.object.star:
            frozen = min(guess.frozen / RESOLVED_CONTRAST, 1.0)
            guess = replace(
                guess,
                moving=guess.moving * np.float32(frozen / guess.frozen),
                floor=guess.floor * (1 - frozen) / max(1 - guess.frozen, 1e-9),
                frozen=frozen,
            )
        if self.screen is None:
            return guess
        power = _power(self.screen, {})
        return replace(guess, moving=power * (guess.moving.mean(0) / power.mean(0)))

    def prepare(self, chain: Chain, tally: Any, now: Round) -> None:
        """Show the chain the sky, the user's object included; and once cold, their spectrum."""
        if self.screen and chain.grid.fine:
            if "spectrum" not in self.state:
                self.state["spectrum"] = self._fit_spectrum(self.screen, chain.moving_power)
            chain.moving_power = _power(self.screen, self.state["spectrum"])
        if (own := self.own.object) is None:
            sky_fit.show_sky(chain, tally.sources, tally.floor)
            return
        if own.extended and now.does(Task.COLD) and now.floor is not None:
            # Both can explain smooth light, and the floor gives back only slowly what it has.
            tally.floor = np.zeros_like(tally.floor)
        keep = np.full(len(tally.sources), own.companions)
        if own.sources is not None:
            rows = evaluate(own.sources, self.state["object"])
            distance = np.linalg.norm(tally.sources[:, None, :2] - rows[:, :2], axis=-1)
            keep &= (distance > APART * chain.grid.instrument.sampling).all(1)
        tally.revise(keep, np.zeros((0, 3)))
        excess = evaluate(self.sky, self.state["object"])
        sky_fit.show_sky(chain, tally.sources, tally.floor, excess)
        if own.star is not None:
            _resolve(chain, Resolved(evaluate(own.star, self.state["object"])))

    def learn(self, chain: Chain, now: Round) -> None:
        """Move the object along the score of the round just run."""
        if self.sky is None:
            return
        state, score = self.state, sky_fit.gather_evidence(chain, now.steps).score
        own = self.own.object
        if own and not (own.star or own.sources or now.does(Task.COLD)):
            # Until the wavefront is found, fine structure would take the static speckles' place.
            score = ndimage.gaussian_filter(score, HOT_SIGMA * chain.grid.instrument.sampling)
        curvature, shown = self._curvature(chain), evaluate(self.sky, state["object"])
        ahead = shown + MOMENTUM * (now.floor is None) * (shown - state.get("shown", shown))
        state["shown"] = shown
        state["object"] = descend(
            self.sky,
            state["object"],
            ahead,
            lambda x: now.beta / GAIN * curvature(x),
            now.beta * score,
        )
        if now.does(Task.MEASURE):
            state["sum"] = {k: state["sum"].get(k, 0) + x for k, x in state["object"].items()}
            state["count"] += 1

    def with_knots(self, evidence: Evidence) -> Evidence:
        """The evidence as if the extended light lacked its isolated peaks.

        A field that can take any shape swallows a companion, which would then be in no map.
        """
        if not (self.own.object and self.own.object.extended):
            return evidence
        sampling = self.observed.grid.instrument.sampling
        sigma, radius = CORE_SIGMA * sampling, KNOT_RADIUS * sampling
        image = evaluate(self.own.object.extended, self.state["object"])
        seen = 2 * np.pi * sigma**2 * ndimage.gaussian_filter(image, sigma)
        x = np.arange(-round(radius), round(radius) + 1)
        around = ndimage.maximum_filter(seen, footprint=abs(np.hypot(x[:, None], x) - radius) < 0.6)
        knots = (seen - 2 * around.clip(0)).clip(0)
        return evidence._replace(score=evidence.score + RESPONSE * evidence.information * knots)

    def latents(self) -> Latents:
        """The spectrum's, and the object's mean over the last stages."""
        means = {key: total / self.state["count"] for key, total in self.state["sum"].items()}
        return self.state.get("spectrum", {}) | means

    def _curvature(self, chain: Chain) -> Callable[[NDArray], NDArray]:
        """The Fisher metric on the sky's contrast, from the PSFs of a few frames."""
        grid, observed, convolution = chain.grid, self.observed, Convolution(chain.grid)
        lit = np.flatnonzero(observed.weight.any((1, 2)))
        chosen = lit[np.linspace(0, len(lit) - 1, CURVATURE_FRAMES).astype(int)]
        mine = [
            chunk.frames.star[t - span.start]
            for chunk in chain.chunks
            for t in chosen
            if (span := grid.spans[chunk.index]).start <= t < span.stop
        ]
        psfs = convolution.spectrum(unfold_frames(np.array(chain.team.gather(mine)), grid.side))
        light = np.maximum(observed.data[chosen], observed.image / 2).clip(0)
        precision = observed.weight.sum(0) / len(chosen) / (light + grid.read_variance)

        def apply(sky: NDArray) -> NDArray:
            frames = convolution.frames(psfs * convolution.transfer(sky))
            back = (psfs.conj() * convolution.spectrum(precision * frames)).sum(0)
            return convolution.transfer_adjoint(back).astype(float)

        return apply

    def _fit_spectrum(self, screen: Screen, learned: NDArray) -> Latents:
        """The latents of the user's spectrum that come nearest to what the search has learned."""
        if isinstance(screen.amplitude, np.ndarray):
            return {}
        signal = learned * phase_information(self.observed)
        weight = 2 * self.observed.grid.chunks * (signal / (1 + signal)) ** 2
        least = float(np.sqrt(LEAST_POWER * learned.mean()))
        logarithm = screen.amplitude.clip(least, np.inf).log()
        return descend(logarithm, {}, 0.5 * np.log(learned), lambda x: weight * x, steps=8)


def _resolve(chain: Chain, star: Resolved) -> None:
    """Move the star's width out of the chain's background, and into its gradient."""
    chain.gradient, grid = star.gradient, chain.grid  # type: ignore[assignment]
    for chunk in chain.chunks:
        frames = chunk.frames
        rest = frames.background + frames.star - star.blur(frames.star)
        chunk.set_background(unfold_frames(rest, grid.side) - grid.read_variance)


def _power(screen: Screen, latents: Latents) -> NDArray[np.float32]:
    amplitude = screen.amplitude
    power = (amplitude if isinstance(amplitude, np.ndarray) else evaluate(amplitude, latents)) ** 2
    return power.clip(LEAST_POWER * power.mean()).astype(np.float32)


def phase_latents(screen: Screen, phase: NDArray, observed: Observed) -> Latents:
    """The latents for which a screen with no spectrum comes nearest to a `phase`, (time, y, x)."""
    aperture = observed.grid.aperture
    weight = phase_information(observed).mean() * (aperture / aperture.max()) ** 2
    return descend(screen.phase, {}, phase, lambda x: weight * x, steps=8)


def filled(spaces: ift.MultiDomain, latents: Latents) -> ift.MultiField:
    """The `latents` that `spaces` has, with the rest at zero."""
    values = {key: latents.get(key, np.zeros(space.shape)) for key, space in spaces.items()}
    return ift.makeField(spaces, {key: np.asarray(value) for key, value in values.items()})


def evaluate(operator: ift.Operator, latents: Latents) -> NDArray:
    """An operator's value at the `filled` latents."""
    return operator(filled(operator.domain, latents)).val


def descend(
    operator: ift.Operator,
    latents: Latents,
    origin: NDArray,
    metric: Callable[[NDArray], NDArray],
    score: NDArray | float = 0.0,
    *,
    steps: int = NEWTON_STEPS,
) -> Latents:
    """Gauss-Newton steps on ξ²/2 + d · metric(d)/2 - score · d, with d = operator(ξ) - origin."""
    flatten = ift.Multifield2Vector(operator.domain)
    flat = operator @ flatten.adjoint

    def energy(xi: NDArray) -> float:
        d = flat(constant(xi)).val - origin
        return xi @ xi / 2 + np.vdot(d, metric(d) / 2 - score)

    def direction(xi: NDArray) -> NDArray:
        at = flat(ift.Linearization.make_var(constant(xi)))

        def pulled(slope: NDArray) -> NDArray:
            return at.jac.adjoint(ift.makeField(flat.target, slope)).val

        def curved(x: NDArray) -> NDArray:
            return x + pulled(metric(at.jac(constant(x.copy())).val))

        gradient = xi + pulled(metric(at.val.val - origin) - score)
        hessian = LinearOperator((len(xi), len(xi)), curved, dtype=float)
        return -cg(hessian, gradient, rtol=1e-4, maxiter=DIRECTION_STEPS)[0]

    xi = flatten(filled(operator.domain, latents)).val
    with np.errstate(all="ignore"):
        for _ in range(steps):
            step, now = direction(xi), energy(xi)
            trials = (xi + 0.5**halvings * step for halvings in range(12))
            xi = next((trial for trial in trials if energy(trial) < now), xi)
    return flatten.adjoint(constant(xi)).val
