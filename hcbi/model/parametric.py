"""Priors from plain NumPy functions."""

from collections.abc import Callable

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray

from hcbi.model.grid import Grid
from hcbi.model.operators import Differentiable, Latents, Point, domain, evaluate, require

#: A finite difference spans so many of the prior's standard deviations.
STEP = 1e-5


def offsets(grid: Grid) -> tuple[NDArray, NDArray]:
    """dx and dy of the model's pixels from the star in mas, each (y, x)."""
    y, x = (np.indices((grid.side, grid.side)) - grid.side // 2) * grid.instrument.pixel_scale
    return x, y


class Parametric(Differentiable):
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
        latents = ift.MultiDomain.union([prior.domain for prior in parameters.values()])
        for key, space in latents.items():
            require(domain(), space, f"the latent {key!r} of a Parametric")
        super().__init__(latents, domain(*self._value({}).shape))

    def _value(self, latents: Latents) -> NDArray:
        numbers = {name: evaluate(prior, latents)[()] for name, prior in self._parameters.items()}
        return np.array(self._function(**numbers), float)

    def at(self, x: Latents, *, derivatives: bool) -> Point:
        slopes = {
            key: (self._value(x | {key: xi + STEP}) - self._value(x | {key: xi - STEP}))
            / (2 * STEP)
            for key, xi in (x.items() if derivatives else ())
        }
        return Point(
            self._value(x),
            lambda step: np.array(sum(slope * step[key] for key, slope in slopes.items())),
            lambda image: {key: np.array(np.vdot(slope, image)) for key, slope in slopes.items()},
        )
