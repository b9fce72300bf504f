"""Priors from plain NumPy functions."""

from collections.abc import Callable

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray

from hcbi.model import Grid
from hcbi.model.operators import Linear, constant, domain, require

STEP = 1e-5  # of a finite difference, in the prior's standard deviations


def offsets(grid: Grid) -> tuple[NDArray, NDArray]:
    """dx and dy of the model's pixels from the star in mas, each (y, x)."""
    y, x = (np.indices((grid.side, grid.side)) - grid.side // 2) * grid.instrument.pixel_scale
    return x, y


class Parametric(ift.Operator):
    """A smooth NumPy function of a few numbers as an operator, with numerical derivatives.

    Parameters
    ----------
    function : callable
        Takes the `parameters` as keywords, and returns an array.
    **parameters : Operator
        The prior of each number, such as ``normal("angle", 30, 10)``.
    """

    def __init__(self, function: Callable[..., NDArray], /, **parameters: ift.Operator) -> None:
        self._function, self._parameters = function, parameters
        self._domain = ift.MultiDomain.union([prior.domain for prior in parameters.values()])
        for key, space in self._domain.items():
            require(domain(), space, f"the latent {key!r} of a Parametric")
        self._target = domain(*self._at(ift.full(self._domain, 0.0).val).shape)

    def _at(self, latents: dict[str, NDArray]) -> NDArray:
        x = ift.makeField(self._domain, {key: np.array(value) for key, value in latents.items()})
        numbers = {name: prior.force(x).val[()] for name, prior in self._parameters.items()}
        return np.array(self._function(**numbers), float)

    def apply(self, x: ift.MultiField | ift.Linearization) -> ift.Field | ift.Linearization:
        self._check_input(x)
        latents = x.val if x.jac is None else x.val.val
        value = constant(self._at(latents))
        if x.jac is None:
            return value
        slopes = {
            key: (self._at(latents | {key: xi + STEP}) - self._at(latents | {key: xi - STEP}))
            / (2 * STEP)
            for key, xi in latents.items()
        }
        jacobian = Linear(
            self._domain,
            self._target,
            lambda step: np.array(sum(slope * step[key] for key, slope in slopes.items())),
            lambda image: {key: np.array(np.vdot(slope, image)) for key, slope in slopes.items()},
        )
        return x.new(value, jacobian)
