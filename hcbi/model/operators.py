"""NIFTy plumbing that the parts of the model share."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray

from hcbi.errors import InputError

#: Values of standard normal latents, by name.
Latents = dict[str, NDArray]


def domain(*shape: int) -> ift.DomainTuple:
    """One space for each axis, so that NIFTy can broadcast and sum along any of them."""
    return ift.DomainTuple.make([ift.UnstructuredDomain(n) for n in shape])


def constant(values: NDArray) -> ift.Field:
    """An array as a field on its `domain`."""
    return ift.makeField(domain(*values.shape), values)


def broadcast(target: ift.DomainTuple, *axes: int) -> ift.LinearOperator:
    """Repeat a field along the new `axes` of `target`."""
    return ift.ContractionOperator(target, axes).adjoint


def require(wanted: ift.DomainTuple, given: Any, what: str) -> None:
    """Raise InputError, naming both domains, unless they have one shape."""
    if getattr(given, "shape", None) != wanted.shape:
        raise InputError(f"{what} is on {_describe(given)}, but must be on {_describe(wanted)}")


def _describe(space: ift.DomainTuple | ift.MultiDomain) -> str:
    if isinstance(space, ift.MultiDomain):
        return f"a MultiDomain of {', '.join(space.keys())}"
    kinds = " × ".join(dict.fromkeys(type(one).__name__ for one in space)) or "the scalar domain"
    return f"{kinds} of shape {space.shape}"


def onto(wanted: ift.DomainTuple, operator: ift.Operator, what: str) -> ift.Operator:
    """The operator with the `wanted` target. Its own may differ in all but shape."""
    require(wanted, operator.target, what)
    return operator if operator.target is wanted else operator.ducktape_left(wanted)


class _Spaces:
    """The domain and the target of an operator, as NIFTy asks for them."""

    def __init__(self, domain: Any, target: Any) -> None:
        self.spaces = ift.makeDomain(domain), ift.makeDomain(target)

    @property
    def domain(self) -> Any:
        return self.spaces[0]

    @property
    def target(self) -> Any:
        return self.spaces[1]


class Linear(_Spaces, ift.LinearOperator):
    """A linear operator given by two functions of arrays, or of dictionaries of arrays."""

    capability = ift.LinearOperator.TIMES | ift.LinearOperator.ADJOINT_TIMES

    def __init__(
        self, domain: Any, target: Any, times: Callable[[Any], Any], adjoint: Callable[[Any], Any]
    ) -> None:
        super().__init__(domain, target)
        self._functions = {self.TIMES: times, self.ADJOINT_TIMES: adjoint}

    def apply(self, x: ift.Field, mode: int) -> ift.Field:
        source, target = self.spaces[:: 1 if mode == self.TIMES else -1]
        ift.utilities.check_object_identity(source, x.domain)
        return ift.makeField(target, self._functions[mode](x.val))


class Point(NamedTuple):
    """A function's value, and its derivatives there as functions. An energy also has a `metric`."""

    value: Any
    tangent: Callable[[Any], Any]
    pullback: Callable[[Any], Any]
    metric: ift.LinearOperator | None = None


class Differentiable(_Spaces, ift.Operator):
    """An operator of arrays, or of dictionaries of them. A subclass gives `at`."""

    def at(self, x: Any, *, derivatives: bool) -> Point:
        """The `Point` at `x`. Without `derivatives` only its value is used."""
        raise NotImplementedError

    def apply(self, x: ift.Field | ift.Linearization) -> ift.Field | ift.Linearization:
        ift.utilities.check_object_identity(self.domain, x.domain)
        point = self.at(x.val if x.jac is None else x.val.val, derivatives=x.jac is not None)
        value = ift.makeField(self.target, point.value)
        if x.jac is None:
            return value
        result = x.new(value, Linear(self.domain, self.target, point.tangent, point.pullback))
        wanted = x.want_metric and point.metric is not None
        return result.add_metric(point.metric) if wanted else result


def energy_point(energy: float, gradient: NDArray, metric: ift.LinearOperator | None) -> Point:
    """The `Point` of an energy that takes one array."""
    return Point(
        np.array(energy),
        lambda step: np.array(np.sum(step * gradient, dtype=float)),
        lambda factor: float(factor) * gradient,
        metric,
    )


def fixed(values: NDArray) -> ift.Operator:
    """An array as an operator of no latents."""
    nothing = ift.NullOperator(ift.MultiDomain.make({}), domain(*values.shape))
    return ift.Adder(constant(values)) @ nothing


def bundled(parts: dict[str, ift.Operator]) -> ift.Operator:
    """Operators of latents as one, whose target has their names."""
    return reduce(add, (part.ducktape_left(name) for name, part in parts.items()))


def fed(operator: ift.Operator, **inputs: ift.Operator) -> ift.Operator:
    """The operator with each of the `inputs` that it takes in place of the latent of that name."""
    taken = {name: part for name, part in inputs.items() if name in keys(operator)}
    return operator.partial_insert(bundled(taken))


def keys(*operators: ift.Operator | None) -> set[str]:
    """The names of the operators' latents."""
    return {key for one in operators if one is not None for key in one.domain.keys()}  # noqa: SIM118


def filled(spaces: ift.MultiDomain, latents: Latents) -> ift.MultiField:
    """The `latents` that `spaces` has, with the rest at zero."""
    latents = getattr(latents, "val", latents)
    values = {k: latents[k] if k in latents else np.zeros(s.shape) for k, s in spaces.items()}
    return ift.makeField(spaces, {key: np.asarray(value) for key, value in values.items()})


def evaluate(operator: ift.Operator, latents: Latents) -> NDArray:
    """An operator's value at the `filled` latents."""
    return operator(filled(operator.domain, latents)).val


def holding(operator: ift.Operator, latents: Latents, held: Iterable[str]) -> ift.Operator:
    """The operator with the `held` ones of its latents fixed at their `filled` values."""
    spaces = {key: operator.domain[key] for key in keys(operator) & set(held)}
    return operator.simplify_for_constant_input(filled(ift.MultiDomain.make(spaces), latents))[1]


def window(source: ift.DomainTuple, shape: tuple[int, ...]) -> Linear:
    """Keep the corner of a field that has this `shape`. The adjoint pads with zeros."""
    padding = [(0, n - m) for n, m in zip(source.shape, shape, strict=True)]
    corner = tuple(slice(n) for n in shape)
    return Linear(source, domain(*shape), lambda x: x[corner], lambda x: np.pad(x, padding))


def on_both_axes(matrix: NDArray, *lead: int) -> Linear:
    """x → M x Mᵀ for the last two axes, behind axes of lengths `lead`."""
    m, n = matrix.shape
    back = matrix.conj().T
    return Linear(
        domain(*lead, n, n),
        domain(*lead, m, m),
        lambda x: matrix @ x @ matrix.T,
        lambda x: back @ x @ back.T,
    )


def normal(key: str, mean: NDArray | float, sigma: NDArray | float) -> ift.Operator:
    """mean + sigma × a standard normal latent named `key`. Scalars give a scalar."""
    mean, sigma = (np.array(x, float) for x in np.broadcast_arrays(mean, sigma))
    return ift.Adder(constant(mean)) @ ift.makeOp(constant(sigma)).ducktape(key)


def log_normal(key: str, median: NDArray | float, sigma: NDArray | float) -> ift.Operator:
    """A positive quantity whose logarithm is `normal` about that of `median`."""
    return normal(key, np.log(median), sigma).exp()
