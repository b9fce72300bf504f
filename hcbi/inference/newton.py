"""The one Gauss-Newton solver: for sources, floor, optics and users' parts, and for MGVI."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray

from hcbi._runtime.mpi import Team
from hcbi.errors import InferenceError
from hcbi.model.operators import Differentiable, Latents, Linear, Point, constant, domain, filled

#: So few samples keep their own metrics. More would not fit in memory, and share their mean's.
KEPT_SAMPLES = 2
MOST_HALVINGS = 12
#: Up to so many latents, conjugate gradients need no preconditioner.
FEW = 8


class Quadratic(Differentiable):
    """The energy |R d|²/2 - score · d of a step d from `origin`, R being the linear `root`.

    It stands in for the likelihood of one part of the model.
    """

    def __init__(self, root: ift.LinearOperator, origin: Any, score: Any = None) -> None:
        super().__init__(root.domain, domain())
        self.curvature = ift.SandwichOperator.make(root, sampling_dtype=float)
        self.origin = ift.makeField(self.domain, origin)
        self.score = 0 * self.origin if score is None else ift.makeField(self.domain, score)

    @classmethod
    def diagonal(cls, information: NDArray, origin: NDArray, score: Any = None) -> "Quadratic":
        """A quadratic energy with a curvature for each element."""
        root = np.sqrt(np.broadcast_to(information, origin.shape), dtype=float)
        return cls(ift.makeOp(constant(root)), np.asarray(origin, float), score)

    def at(self, x: Any, *, derivatives: bool) -> Point:
        step = ift.makeField(self.domain, x) - self.origin
        curved = self.curvature(step)
        return _point(step.s_vdot(0.5 * curved - self.score), curved - self.score, self.curvature)


class Hamiltonian(Differentiable):
    """A likelihood's energy plus the standard normal prior's. Float32 latents stay float32."""

    def __init__(self, likelihood: ift.Operator) -> None:
        super().__init__(likelihood.domain, domain())
        self.likelihood = likelihood

    def at(self, x: Latents, *, derivatives: bool) -> Point:
        latents = ift.makeField(self.domain, x)
        prior = 0.5 * latents.s_vdot(latents)
        if not derivatives:
            return _point(self.likelihood(latents).val + prior, latents, None)
        energy = self.likelihood(ift.Linearization.make_var(latents, want_metric=True))
        metric = energy.metric + unit(latents)
        return _point(energy.val.val + prior, energy.gradient + latents, metric)


def _point(energy: Any, gradient: ift.Field, metric: ift.LinearOperator | None) -> Point:
    return Point(
        np.array(energy, float),
        lambda step: np.array(gradient.s_vdot(ift.makeField(gradient.domain, step))),
        lambda factor: (float(factor) * gradient).val,
        metric,
    )


def unit(like: ift.MultiField) -> ift.LinearOperator:
    """The prior's metric."""
    return ift.ScalingOperator(like.domain, 1.0, like.dtype)


class _Steps(ift.IterationController):
    """Stop after `count` steps, or once the gradient has fallen to `tolerance` times the first."""

    def __init__(self, count: int, tolerance: float) -> None:
        super().__init__()
        self._count, self._tolerance = count, tolerance

    def start(self, energy: ift.Energy) -> int:
        self._left, self._goal = self._count, self._tolerance * energy.gradient_norm
        return self.CONTINUE if energy.gradient_norm else self.CONVERGED

    def check(self, energy: ift.Energy) -> int:
        self._left -= 1
        close = self._tolerance and energy.gradient_norm < self._goal
        return self.CONTINUE if self._left and not close else self.CONVERGED


def solve(
    metric: Callable[[ift.MultiField], ift.MultiField],
    right: ift.MultiField,
    preconditioner: ift.LinearOperator | None,
    steps: int,
    tolerance: float = 0.0,
) -> ift.MultiField:
    """metric⁻¹ × right, by conjugate gradients. They start from zero, so too few fall short."""

    def times(x: Latents) -> Latents:
        any_step = any(values.any() for values in x.values())
        return metric(ift.makeField(right.domain, x)).val if any_step else x

    problem = ift.QuadraticEnergy(
        0 * right, Linear(right.domain, right.domain, times, times), right
    )
    solver = ift.ConjugateGradient(_Steps(steps, tolerance), nreset=1000)
    return solver(problem, preconditioner)[0].position


def inverse(diagonal: Latents, like: ift.MultiField, frozen: Iterable[str] = ()) -> ift.Operator:
    """1 / diagonal. Where it is zero, for the `frozen` keys, conjugate gradients never move."""
    values = {k: np.asarray((k not in frozen) / diagonal[k], v.dtype) for k, v in like.items()}
    return ift.makeOp(ift.makeField(like.domain, values))


def probed(metric: ift.LinearOperator, probes: int) -> Latents:
    """A metric's diagonal, from so many of its draws in NIFTy's current random stream."""
    total: ift.MultiField = sum(metric.draw_sample() ** 2 for _ in range(probes))
    return (total / probes).val


def descend(
    energy: ift.Operator,
    position: ift.MultiField,
    preconditioner: ift.LinearOperator | None,
    *,
    steps: int,
    directions: int,
    tolerance: float = 0.0,
    residuals: Sequence[ift.MultiField | None] = (None,),
    team: Team | None = None,
    limit: Callable[[ift.MultiField], ift.MultiField] = lambda step: step,
) -> ift.MultiField:
    """Gauss-Newton steps on the mean energy of `position` plus each of the `residuals`.

    Parameters
    ----------
    energy : Operator
        With a metric.
    position : MultiField
    preconditioner : LinearOperator or None
    steps, directions : int
        Newton steps, and the most conjugate-gradient steps for the direction of each.
    tolerance : float
        Those end early once their residual has fallen to this share.
    residuals : sequence of MultiField or None
        This rank's samples less their mean. None is no residual.
    team : Team, optional
        The ranks that hold the other samples.
    limit : callable
        Is given each direction, and returns the step to try.

    Raises
    ------
    InferenceError
        If the energy is not finite at the start.
    """
    total = team.sum if team else sum
    count = total([1] * len(residuals))

    def points(x: ift.MultiField) -> Iterable[ift.MultiField]:
        return (x if residual is None else x + residual for residual in residuals)

    def linearised(x: ift.MultiField) -> ift.Linearization:
        return energy(ift.Linearization.make_var(x, want_metric=True))

    def direction(x: ift.MultiField) -> tuple[float, ift.MultiField]:
        values, gradients, metrics = [], [], []
        for one in map(linearised, points(x)):
            values.append(float(one.val.val))
            gradients.append(one.gradient)
            metrics += [one.metric] * (count <= KEPT_SAMPLES)
            del one
        value = total(values) / count
        gradient: ift.MultiField = total(gradients) / count
        del gradients
        if not np.isfinite(value + gradient.norm()):
            raise InferenceError("the energy of the fit is not finite")

        def averaged(step: ift.MultiField) -> ift.MultiField:
            return total([metric(step) for metric in metrics]) / count

        metric = averaged if count <= KEPT_SAMPLES else linearised(x).metric
        return value, limit(-solve(metric, gradient, preconditioner, directions, tolerance))

    with np.errstate(all="ignore"):
        for _ in range(steps):
            value, step = direction(position)
            for halvings in range(MOST_HALVINGS):
                trial = position + 0.5**halvings * step
                if total([float(energy(point).val) for point in points(trial)]) / count < value:
                    position = trial
                    break
    return position


def best_latents(
    likelihood: ift.Operator,
    latents: Latents,
    *,
    steps: int = 1,
    directions: int = 25,
    probes: int = 8,
) -> Latents:
    """The likelihood's latents after some `steps` from `latents` towards the posterior's peak."""
    energy, start = Hamiltonian(likelihood), filled(likelihood.domain, latents)
    if not start.domain.size:
        return {}
    preconditioner = None
    if start.domain.size > FEW:
        metric = likelihood(ift.Linearization.make_var(start, want_metric=True)).metric
        with ift.random.Context(np.random.SeedSequence(0)):
            diagonal = {key: 1 + values for key, values in probed(metric, probes).items()}
        preconditioner = inverse(diagonal, start)
        del metric
    options = {
        "steps": steps,
        "directions": directions,
        "tolerance": 1e-3 * (start.size > FEW) + 1e-7,
    }
    return descend(energy, start, preconditioner, **options).val  # type: ignore[arg-type]


def nearest(
    operator: ift.Operator,
    values: NDArray,
    information: Any,
    latents: Latents | None = None,
    *,
    steps: int = 6,
) -> Latents:
    """The latents that bring an operator nearest to `values`, known with this `information`."""
    energy = Quadratic.diagonal(information, values) @ operator
    return best_latents(energy, latents or {}, steps=steps, directions=40)
