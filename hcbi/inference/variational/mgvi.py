"""One iteration of MGVI (Sec. 2.1), geoVI or MAP, on NIFTy's metric and its draws.

`ift.optimize_kl` takes no preconditioner and checkpoints in pickles, so its loop is driven here.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import nifty8 as ift
import numpy as np

from hcbi._runtime.mpi import Team
from hcbi.inference.newton import Hamiltonian, descend, inverse, solve, unit
from hcbi.model.auxiliary import FADING
from hcbi.model.operators import Latents

#: A pixel's latent moves by at most so much in a step, and in a sample.
PIXEL_STEP, PIXEL_SPREAD = 1.0, 0.5
#: A pixel is sampled once the frames have so much information on its latent. A Gaussian in a dark
#: pixel's latent would reach far into the inverse gamma's tail, and scatter false sources.
LIT = 100.0
#: Applying the metric costs so many of the search's gradients.
METRIC_WORK = 4.0


@dataclass(frozen=True)
class Schedule:
    """How much work the variational stage does. `Inference` describes the first three.

    Attributes
    ----------
    newton_steps, direction_steps : int
        Newton steps in an iteration, and conjugate-gradient steps for the direction of each.
    fading : tuple of float
        The shares of the iterations between which an auxiliary path length fades out.
    """

    iterations: int
    sample_pairs: int
    sampling_steps: int
    newton_steps: int
    direction_steps: int
    fading: tuple[float, float] = FADING

    def work(self) -> list[float]:
        """The cost of an iteration's sampling and of each Newton step, in gradients."""
        sampling = self.sample_pairs * self.sampling_steps * METRIC_WORK
        newton = (3 * self.sample_pairs + 2 * self.direction_steps) * METRIC_WORK
        return [sampling] + [newton] * self.newton_steps


class Samples(NamedTuple):
    """So many samples in all, of which this rank holds some as `residuals` about their `mean`."""

    mean: ift.MultiField
    residuals: list[ift.MultiField]
    number: int

    def local(self) -> Iterator[ift.MultiField]:
        """This rank's samples."""
        return (self.mean + residual for residual in self.residuals)


def iterate(
    likelihood: ift.Operator,
    mean: ift.MultiField,
    diagonal: Latents,
    *,
    scheme: str,
    schedule: Schedule,
    point_estimates: frozenset[str],
    unmoved: frozenset[str],
    stream: tuple[int, ...],
    team: Team,
    tick: Callable[[], object] = lambda: None,
) -> Samples:
    """Draw samples around `mean`, and move them together to where their mean energy is least.

    Parameters
    ----------
    likelihood : Operator
        The energy of the latents.
    mean : MultiField
    diagonal : dict of ndarray
        Near the diagonal of the posterior's metric.
    scheme : {"mgvi", "geovi", "map"}
    schedule : Schedule
    point_estimates : frozenset of str
        Latents that are fitted but not sampled.
    unmoved : frozenset of str
        Latents that are sampled about a mean which stays as it is.
    stream : tuple of int
        Seeds the samples, whichever rank draws them.
    team : Team
    tick : callable
        Called after the sampling and after each Newton direction.
    """
    number, residuals = 1, [0 * mean] * team.leads
    if scheme != "map":
        number = 2 * schedule.sample_pairs
        sampler = _Sampler(likelihood, mean, diagonal, schedule, point_estimates)
        residuals = sampler.residuals(team.part(number), stream, curved=scheme == "geovi")
        del sampler
    tick()

    def limit(step: ift.MultiField) -> ift.MultiField:
        tick()
        return _limited(step)

    mean = descend(
        Hamiltonian(likelihood),
        mean,
        inverse(diagonal, mean, unmoved),
        steps=schedule.newton_steps,
        directions=schedule.direction_steps,
        residuals=residuals,
        team=team,
        limit=limit,
    )
    return Samples(mean, residuals, number)


def _limited(step: ift.MultiField, most: float = PIXEL_STEP) -> ift.MultiField:
    """Inverse-gamma pixels grow like exp(ξ²/2). One that overshoots would halt the whole step."""
    if "pixels" not in step:
        return step
    return ift.MultiField.from_dict(step.to_dict() | {"pixels": step["pixels"].clip(-most, most)})


class _Sampler:
    """Draws from the Gaussian whose precision is the metric at `mean`."""

    def __init__(
        self,
        likelihood: ift.Operator,
        mean: ift.MultiField,
        diagonal: Latents,
        schedule: Schedule,
        frozen: frozenset[str],
    ) -> None:
        self.likelihood, self.mean, self.schedule = likelihood, mean, schedule
        # Latents that the data do not touch are drawn exactly, with no need to solve.
        self.untouched = {key for key, d in diagonal.items() if d.max() < 1.001} - frozen
        if (pixels := diagonal.get("pixels")) is not None:
            diagonal = diagonal | {"pixels": np.where(pixels > LIT, pixels, np.inf)}
        self.preconditioner = inverse(diagonal, mean, frozen | self.untouched)

    @cached_property
    def fisher(self) -> ift.LinearOperator:
        return self.likelihood(ift.Linearization.make_var(self.mean, want_metric=True)).metric

    def residuals(self, indices: range, stream: tuple[int, ...], *, curved: bool) -> list:
        """The samples of these numbers less the mean. Odd ones mirror the even ones."""
        pairs = {n: self.linear((*stream, n)) for n in {index // 2 for index in indices}}
        signed = [(*pairs[index // 2], -1.0 if index % 2 else 1.0) for index in indices]
        return [self.curved(s * d, s * r) if curved else r if s > 0 else -r for d, r, s in signed]

    def linear(self, stream: tuple[int, ...]) -> tuple[ift.MultiField, ift.MultiField]:
        """A draw with the metric as its covariance, and the residual that solves for it."""
        prior = unit(self.mean)
        with ift.random.Context(np.random.SeedSequence(stream)):
            draw = self.fisher.draw_sample() + prior.draw_sample()
        # An unfinished solution errs on the narrow side, and cannot throw the fit off.
        solved = solve(self.fisher + prior, draw, self.preconditioner, self.schedule.sampling_steps)
        solved = _limited(solved, PIXEL_SPREAD)
        return draw, ift.MultiField.union([solved, draw.extract_by_keys(self.untouched)])

    def curved(self, draw: ift.MultiField, residual: ift.MultiField) -> ift.MultiField:
        """geoVI's residual: the linear one, bent to follow the likelihood's geometry."""
        whiten, plan = self.likelihood.get_transformation()[1], self.schedule
        at_mean = whiten(ift.Linearization.make_var(self.mean))
        # Taking the mean's frames away first keeps the rounding of float32 out of the difference.
        change = at_mean.jac.adjoint @ ift.Adder(at_mean.val, neg=True) @ whiten
        misfit = ift.Adder(self.mean + draw, neg=True) @ (unit(self.mean) + change)
        energy = ift.GaussianEnergy(inverse_covariance=self.preconditioner) @ misfit
        options = {"steps": plan.newton_steps, "directions": plan.direction_steps}
        start = self.mean + residual
        return descend(energy, start, self.preconditioner, limit=_limited, **options) - self.mean  # type: ignore[arg-type]
