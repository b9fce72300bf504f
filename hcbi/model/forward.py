"""The whole generative model, from latents to frames."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from operator import add

import nifty8 as ift
import numpy as np

from hcbi.model.atmosphere import Screen
from hcbi.model.detector import make_frames
from hcbi.model.fused.frames import FusedFrames
from hcbi.model.grid import Grid
from hcbi.model.object import Object
from hcbi.model.operators import broadcast, constant, domain
from hcbi.model.telescope import add_jitter, make_psf


@dataclass(frozen=True)
class Model:
    """The priors, each an operator of standard normal latents. Swap one with `replace`.

    Attributes
    ----------
    grid : Grid
    sky : Operator
        The object in electrons per frame, (y, x).
    atmosphere : Screen
    jitter_x, jitter_y : Operator
        In mas, (time,).
    alpha : Operator
        (time,).
    static, auxiliary : Screen, optional
    floor : Operator, optional
        Incoherent light in electrons per frame, (y, x).
    sources : Operator, optional
        The rows of (dx, dy, contrast), if `sky` holds point sources with free positions.
    object : Object
        Any further parts that `sky` holds.
    telescope : Operator, optional
        In place of `make_psf`: from the key "phase", and any latents, to the PSFs.
    detector : Operator, optional
        From the key "light", and any latents, to the electrons that the pixels report.
    parameters : dict of Operator
        Quantities whose posterior is to be listed.
    """

    grid: Grid
    sky: ift.Operator
    atmosphere: Screen
    jitter_x: ift.Operator
    jitter_y: ift.Operator
    alpha: ift.Operator
    static: Screen | None = None
    auxiliary: Screen | None = None
    floor: ift.Operator | None = None
    sources: ift.Operator | None = None
    object: Object = Object()
    telescope: ift.Operator | None = None
    detector: ift.Operator | None = None
    parameters: dict[str, ift.Operator] = field(default_factory=dict)

    @property
    def hyperparameters(self) -> frozenset[str]:
        """The latents that shape a spectrum. They are fitted, but not sampled."""
        series = (self.jitter_x, self.jitter_y, self.alpha)
        keys = {key for part in series for key in part.domain.keys() if not key.endswith("xi")}  # noqa: SIM118
        for screen in filter(None, (self.atmosphere, self.auxiliary)):
            if screen.key:
                keys |= set(screen.phase.domain.keys()) - {screen.key}
        return frozenset(keys)

    def parts(self, *, auxiliary: bool = False) -> dict[str, ift.Operator]:
        """What the optics and the detector take in. A part that the model lacks is zero."""

        def zero(side: int) -> ift.Operator:
            nothing = ift.NullOperator(self.alpha.domain, domain(side, side))
            return ift.Adder(constant(np.zeros((side, side)))) @ nothing

        parts = {name: getattr(self, name) for name in ("sky", "jitter_x", "jitter_y", "alpha")}
        parts["atmosphere"] = self.atmosphere.phase
        parts["static"] = self.static.phase if self.static else zero(self.grid.pupil)
        parts["floor"] = zero(self.grid.side) if self.floor is None else self.floor
        if auxiliary and self.auxiliary:
            parts["auxiliary"] = self.auxiliary.phase
        return parts

    def frames(
        self, *, fade: float = 0.0, tuned: bool = True, each: Callable = map
    ) -> ift.Operator:
        """The operator from latents to frames in electrons, (time, y, x).

        Parameters
        ----------
        fade : float
            The auxiliary path length's share of the PSF.
        tuned : bool
            The fused float32 operator, or else the float64 chain that it is tested against.
            A model with a `telescope` always takes the chain.
        each : callable
            A `map` that may use threads.
        """
        parts = self.parts(auxiliary=fade > 0)
        priors = reduce(add, (op.ducktape_left(key) for key, op in parts.items()))
        shares = {"atmosphere": 1 - fade, "auxiliary": fade} if fade else {"atmosphere": 1.0}
        if tuned and self.telescope is None:
            light = FusedFrames(self.grid, priors.target, shares, each) @ priors
        else:
            light = self._chain(priors.target, shares).partial_insert(priors)
        if self.detector is None:
            return light
        return self.detector.partial_insert(light.ducktape_left("light"))

    def _chain(self, parts: ift.MultiDomain, shares: dict[str, float]) -> ift.Operator:
        x = {key: ift.FieldAdapter(space, key) for key, space in parts.items()}
        static = broadcast(x["atmosphere"].target, 0) @ x["static"]

        def psf(key: str) -> ift.Operator:
            phase = add_jitter(self.grid, x[key] + static, x["jitter_x"], x["jitter_y"])
            if self.telescope is None:
                return make_psf(self.grid, phase)
            return self.telescope.partial_insert(phase.ducktape_left("phase"))

        mixed = reduce(add, (share * psf(key) for key, share in shares.items()))
        return make_frames(self.grid, mixed, x["sky"], x["floor"], x["alpha"])
