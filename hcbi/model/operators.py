"""NIFTy plumbing that the parts of the model share."""

from collections.abc import Callable
from typing import Any

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray

from hcbi.errors import InputError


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


class Linear(ift.LinearOperator):
    """A linear operator given by two functions of arrays, or of dictionaries of arrays."""

    def __init__(
        self, domain: Any, target: Any, times: Callable[[Any], Any], adjoint: Callable[[Any], Any]
    ) -> None:
        self._domain, self._target = ift.makeDomain(domain), ift.makeDomain(target)
        self._capability = self.TIMES | self.ADJOINT_TIMES
        self._functions = {self.TIMES: times, self.ADJOINT_TIMES: adjoint}

    def apply(self, x: ift.Field, mode: int) -> ift.Field:
        self._check_input(x, mode)
        return ift.makeField(self._tgt(mode), self._functions[mode](x.val))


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
