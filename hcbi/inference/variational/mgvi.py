"""One iteration of MGVI (Sec. 2.1), geoVI or MAP, on NIFTy's sampler and sampled KL.

`ift.optimize_kl` takes no preconditioner and checkpoints in pickles, so its loop is driven here.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import nifty8 as ift
import numpy as np
from nifty8.minimization.kl_energies import SampledKLEnergyClass
from numpy.typing import NDArray

from hcbi.errors import InferenceError
from hcbi.inference.team import Team
from hcbi.model.operators import Linear

Diagonal = dict[str, NDArray]
KEPT_SAMPLES = 2
PIXEL_STEP = 0.25


@dataclass(frozen=True)
class Schedule:
    """How much work the variational stage does. `Inference` describes the first three.

    Attributes
    ----------
    newton_steps, direction_steps : int
        Newton steps in an iteration, and conjugate-gradient steps for the direction of each.
    """

    iterations: int
    sample_pairs: int
    sampling_steps: int
    newton_steps: int
    direction_steps: int


class Steps(ift.IterationController):
    """Stop after `count` steps. Unlike NIFTy's controllers it does not warn of that."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self._count = count

    def start(self, energy: ift.Energy) -> int:
        self._left = self._count
        return self.CONTINUE

    def check(self, energy: ift.Energy) -> int:
        self._left -= 1
        return self.CONTINUE if self._left else self.CONVERGED


class Backtrack(ift.LineSearch):
    """Halve a step until the energy falls. NIFTy's Wolfe search can end on a non-finite slope."""

    def perform_line_search(
        self, energy: ift.Energy, pk: ift.MultiField, f_k_minus_1: float | None = None
    ) -> tuple[ift.Energy, bool]:
        for halvings in range(12):
            trial = energy.at(energy.position + 0.5**halvings * pk)
            if _finite(trial) and trial.value < energy.value:
                return trial, True
        return energy, False


def _finite(energy: ift.Energy) -> bool:
    return bool(np.isfinite(energy.value + energy.gradient_norm))


class Newton(ift.NewtonCG):
    """Newton steps whose directions come from a fixed number of preconditioned CG steps."""

    def __init__(
        self, schedule: Schedule, preconditioner: ift.LinearOperator, tick: Callable
    ) -> None:
        super().__init__(Steps(schedule.newton_steps), line_searcher=Backtrack())
        self._steps, self._preconditioner, self._tick = (
            schedule.direction_steps,
            preconditioner,
            tick,
        )

    def get_descent_direction(
        self, energy: ift.Energy, old_value: float | None = None
    ) -> ift.MultiField:
        gradient = energy.gradient
        problem = ift.QuadraticEnergy(0 * gradient, _metric(energy), gradient, _grad=-gradient)
        solver = ift.ConjugateGradient(Steps(self._steps), nreset=1000)
        direction = -solver(problem, self._preconditioner)[0].position
        self._tick()
        if "pixels" not in direction:
            return direction
        # Inverse-gamma pixels grow like exp(ξ²/2). One that overshoots would halt the whole step.
        return ift.MultiField.from_dict(
            direction.to_dict() | {"pixels": direction["pixels"].clip(-1, PIXEL_STEP)}
        )


def _metric(energy: ift.Energy) -> ift.LinearOperator:
    """The energy's metric. NIFTy's KL linearises each sample anew at every application, which
    costs a third of the time and saves memory; a rank with few samples keeps them instead."""
    if not isinstance(energy, SampledKLEnergyClass):
        return energy.metric
    samples, hamiltonian = energy.samples, energy._hamiltonian
    if len(samples.local_indices) > KEPT_SAMPLES:
        return energy.metric
    points = (ift.Linearization.make_var(x, want_metric=True) for x in samples.local_iterator())
    metrics, domain = [hamiltonian(point).metric for point in points], samples.domain

    def apply(step: Diagonal) -> Diagonal:
        terms = [metric(ift.makeField(domain, step)) for metric in metrics]
        return (ift.utilities.allreduce_sum(terms, samples.comm) / samples.n_samples).val

    return Linear(domain, domain, apply, apply)


def _inverse(
    diagonal: Diagonal, like: ift.MultiField, frozen: frozenset[str] = frozenset()
) -> ift.LinearOperator:
    """1 / diagonal. Where it is zero, for the `frozen` keys, conjugate gradients never move."""
    values = {k: np.asarray((k not in frozen) / diagonal[k], v.dtype) for k, v in like.items()}
    return ift.makeOp(ift.makeField(like.domain, values))


def iterate(
    likelihood: ift.LikelihoodEnergyOperator,
    mean: ift.MultiField,
    diagonal: Diagonal,
    *,
    scheme: str,
    schedule: Schedule,
    point_estimates: frozenset[str],
    stream: tuple[int, ...],
    team: Team,
    tick: Callable[[], object] = lambda: None,
) -> ift.ResidualSampleList:
    """Draw samples around `mean`, and move them together to where their mean energy is least.

    Parameters
    ----------
    likelihood : LikelihoodEnergyOperator
        Of the latents.
    mean : MultiField
    diagonal : dict of ndarray
        Near the diagonal of the posterior's metric.
    scheme : {"mgvi", "geovi", "map"}
    schedule : Schedule
    point_estimates : frozenset of str
        Latents that are fitted but not sampled.
    stream : tuple of int
        Seeds the samples, whichever rank draws them.
    team : Team
    tick : callable
        Called after the sampling and after each Newton direction.
    """
    if scheme == "map":
        residuals, signs = [0 * mean] * team.leads, [False] * team.leads
    else:
        indices = team.share(2 * schedule.sample_pairs)
        sampler = _Sampler(likelihood, mean, diagonal, schedule, point_estimates)
        residuals, signs = sampler.residuals(indices, stream, curved=scheme == "geovi")
        del sampler
    tick()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "ResidualSampleList")  # a rank may hold no sample
        samples = ift.ResidualSampleList(mean, residuals, signs, team.comm)
        energy = SampledKLEnergyClass(samples, _Hamiltonian(likelihood), [], None, True)
        if not _finite(energy):
            raise InferenceError("the energy of the fit is not finite; check gain and read noise")
        return Newton(schedule, _inverse(diagonal, mean), tick)(energy)[0].samples


class _Hamiltonian(ift.EnergyOperator):
    """`ift.StandardHamiltonian`, but leaving float32 latents in float32."""

    def __init__(self, likelihood: ift.LikelihoodEnergyOperator) -> None:
        self._domain, self._likelihood = likelihood.domain, likelihood

    def apply(self, x: ift.Linearization) -> ift.Linearization:
        latents, likelihood = x.val, self._likelihood(x)
        slope = Linear(
            self._domain,
            self.target,
            lambda step: latents.s_vdot(ift.makeField(self._domain, step)),
            lambda factor: (float(factor) * latents).val,
        )
        energy = x.new(likelihood.val + 0.5 * latents.s_vdot(latents), likelihood.jac + slope)
        return energy.add_metric(likelihood.metric + _unit(latents)) if x.want_metric else energy


def _unit(like: ift.MultiField) -> ift.LinearOperator:
    return ift.ScalingOperator(like.domain, 1.0, like.dtype)


class _Sampler:
    """Draws from the Gaussian whose precision is the metric at `mean`."""

    def __init__(
        self,
        likelihood: ift.LikelihoodEnergyOperator,
        mean: ift.MultiField,
        diagonal: Diagonal,
        schedule: Schedule,
        frozen: frozenset[str],
    ) -> None:
        self.likelihood, self.mean, self.schedule = likelihood, mean, schedule
        # Latents that the data do not touch are drawn exactly, with no need to solve.
        self.untouched = {key for key, d in diagonal.items() if d.max() < 1.001} - frozen
        self.preconditioner = _inverse(diagonal, mean, frozen | self.untouched)

    @cached_property
    def fisher(self) -> ift.LinearOperator:
        return self.likelihood(ift.Linearization.make_var(self.mean, want_metric=True)).metric

    def residuals(
        self, indices: range, stream: tuple[int, ...], *, curved: bool
    ) -> tuple[list, list[bool]]:
        """The samples of these numbers less the mean, and which to subtract. Odd ones mirror."""
        pairs = {n: self.linear((*stream, n)) for n in {index // 2 for index in indices}}
        if curved:
            return [self.curved(*pairs[i // 2], i % 2 == 1) for i in indices], [False] * len(
                indices
            )
        return [pairs[i // 2][1] for i in indices], [i % 2 == 1 for i in indices]

    def linear(self, stream: tuple[int, ...]) -> tuple[ift.MultiField, ift.MultiField]:
        """A draw with the metric as its covariance, and the residual that solves for it."""
        unit = _unit(self.mean)
        with ift.random.Context(np.random.SeedSequence(stream)):
            draw = self.fisher.draw_sample() + unit.draw_sample()
        # From zero, an unfinished solution errs on the narrow side and cannot throw the fit off.
        problem = ift.QuadraticEnergy(0 * draw, self.fisher + unit, draw, _grad=-draw)
        solver = ift.ConjugateGradient(Steps(self.schedule.sampling_steps), nreset=1000)
        solved = solver(problem, self.preconditioner)[0].position
        return draw, ift.MultiField.union([solved, draw.extract_by_keys(self.untouched)])

    def curved(
        self, draw: ift.MultiField, residual: ift.MultiField, mirrored: bool
    ) -> ift.MultiField:
        """geoVI's residual: the linear one, bent to follow the likelihood's geometry."""
        sign, whiten = -1.0 if mirrored else 1.0, self.likelihood.get_transformation()[1]
        at_mean = whiten(ift.Linearization.make_var(self.mean))
        # Taking the mean's frames away first keeps the rounding of float32 out of the difference.
        change = at_mean.jac.adjoint @ ift.Adder(at_mean.val, neg=True) @ whiten
        misfit = ift.Adder(self.mean + sign * draw, neg=True) @ (_unit(self.mean) + change)
        energy = ift.GaussianEnergy(inverse_covariance=self.preconditioner) @ misfit
        start = ift.EnergyAdapter(
            self.mean + sign * residual, energy, want_metric=True, nanisinf=True
        )
        return (
            Newton(self.schedule, self.preconditioner, lambda: None)(start)[0].position - self.mean
        )
