"""What a finished fit makes of light that is added to its frames."""

from dataclasses import replace
from typing import Protocol

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray

from hcbi._runtime.mpi import Team
from hcbi.inference.newton import inverse, solve
from hcbi.inference.problem import Problem
from hcbi.inference.search.cooling import after_change
from hcbi.inference.search.evidence import Evidence, weigh
from hcbi.inference.search.fit import Fit
from hcbi.inference.search.langevin import Chain
from hcbi.inference.search.spectra import Spectra
from hcbi.inference.search.tally import Start, Tally
from hcbi.inference.search.target import Target
from hcbi.inference.variational.preconditioner import metric_diagonal
from hcbi.model.atmosphere import hartley
from hcbi.model.detector import variance_of
from hcbi.model.fused.convolution import Convolution
from hcbi.model.operators import Latents, filled, keys

SOLVING_STEPS = 30


class Absorption(Protocol):
    """A fit whose wavefront is free to adapt, while its sky is not."""

    def rise(self, light: NDArray) -> Evidence:
        """The evidence whose score is what is left of this `light`, (time, y, x) in electrons."""


class Continued:
    """The search's chain, taken up again at its mean. It runs on one rank."""

    def __init__(self, problem: Problem, start: Start, seed: int) -> None:
        observed, model = start.signature.removed_from(problem.observed), problem.model
        shading = start.shading_power
        if shading is None:
            shading = Spectra(model, problem.guess, observed.grid).first()[2]
        target, cells = Target(observed, Team(), fine=True), observed.grid.pupil
        chain = Chain(target, start.moving_power, start.static_power, shading, seed=seed)
        chain.united, chain.static.field[:] = True, hartley(start.static.copy())
        chain.shading.field[:cells, :cells] = np.log(start.transmission)
        for chunk, modes in zip(chain.chunks, start.moving, strict=True):
            chunk.moving.field[:] = hartley(modes.copy())
        tally = Tally(start.signature, dict(start.latents), sources=start.sources)
        self._fit, self._chain, self._data = Fit.of(model, tally, chain), chain, observed.data
        # A mean lacks the heat of a draw, and has to warm up first.
        self._fit.run(chain, after_change("probe"), self._data)
        self._plain = self._fit.aside(chain, after_change("probe"), self._data)

    def rise(self, light: NDArray) -> Evidence:
        """See `Absorption`."""
        score = self._fit.aside(self._chain, after_change("probe"), self._data + light).score
        return self._plain._replace(score=score - self._plain.score)


class Linearised:
    """A Newton step of a fit that had no search, from the posterior's mean."""

    def __init__(self, problem: Problem, latents: Latents, seed: int) -> None:
        model, observed = problem.model, problem.observed
        frames = replace(model, auxiliary=None).frames(tuned=problem.inference.tuned)
        mean, shift = filled(frames.domain, latents), observed.grid.read_variance
        self._at = frames(ift.Linearization.make_var(mean))
        self.frames = self._at.val.val
        variance = variance_of(self.frames + shift, observed.data + shift)
        self._precision = (observed.weight / variance).astype(self.frames.dtype)
        likelihood = ift.GaussianEnergy(
            None, ift.makeOp(self._field(self._precision), sampling_dtype=float)
        )
        with ift.random.Context(np.random.SeedSequence((seed, 9))):
            diagonal = metric_diagonal(model, observed, mean, likelihood @ frames, fade=0)
        held = (keys(model.sky) - {"star"}) | model.hyperparameters
        self._preconditioner = inverse(diagonal, mean, held)
        self._convolution = Convolution(observed.grid)

    def _field(self, cube: NDArray) -> ift.Field:
        return ift.makeField(self._at.target, cube.astype(self.frames.dtype))

    def rise(self, light: NDArray) -> Evidence:
        """See `Absorption`."""
        jacobian, precision = self._at.jac, self._precision

        def pulled(cube: NDArray) -> ift.MultiField:
            return jacobian.adjoint(self._field(precision * cube))

        def metric(step: ift.MultiField) -> ift.MultiField:
            return pulled(jacobian(step).val) + step

        step = solve(metric, pulled(light), self._preconditioner, SOLVING_STEPS)
        left = precision * (light - jacobian(step).val)
        return Evidence(*weigh(self._convolution, self.frames, left, precision))
