"""Underdamped Langevin dynamics of the wavefront, with the likelihood raised to a power β.

The wavefront is a moving phase for each chunk of frames, a static phase, and the pupil's shading.
"""

from typing import Any

import numpy as np
from numpy import float32 as f4
from numpy.typing import NDArray

from hcbi.inference.search.cooling import Round, Task
from hcbi.inference.search.oscillator import Oscillator, scales
from hcbi.inference.search.target import Force, Target

# The static phase and the slowest moving modes pull on the same light, which stiffens both.
STATIC_MASS = 1.5
STATIC_WARMTH = 3.0


class Chunk:
    """A stretch of `length` frames, with a moving phase and a static one of its own."""

    def __init__(
        self, index: int, length: int, moving: NDArray, static: NDArray, seed: int
    ) -> None:
        self.index, self.length = index, length
        self.moving = Oscillator(moving, (seed, 1, index))
        self.static = Oscillator(static, (seed, 2, index))


class Chain:
    """The dynamics of all chunks, shared out over the target's team.

    Attributes
    ----------
    chunks : list of Chunk
        This rank's.
    moving_power, static_power, shading_power : ndarray
        Prior variances of the Hartley modes, (frequency, ky, kx) and (ky, kx). Those of the phases
        are in rad².
    united : bool
        Whether all chunks share `static`, in place of their own static phases.
    shading : Oscillator
        The logarithm of what multiplies the aperture.
    information : ndarray, (ky, kx)
        What the steps of the last `run` were scaled to: one frame's, at β = 1.
    """

    _SHARED = ("moving_power", "static_power", "shading_power", "united", "steps")

    def __init__(
        self, target: Target, moving: NDArray, static: NDArray, shading: NDArray, *, seed: int
    ) -> None:
        self.target, self.grid, self.team = target, target.grid, target.team
        self.moving_power, self.static_power, self.shading_power = moving, static, shading
        lengths = [span.stop - span.start for span in self.grid.spans]
        mine = self.team.part(self.grid.chunks)
        self.chunks = [Chunk(index, lengths[index], moving, static, seed) for index in mine]
        self.static, self.united = Oscillator(static, (seed, 3, 0)), False
        self.shading = Oscillator(0 * static, (seed, 3, 1))
        self.steps, self._pixels = 0, float(target.observed.weight.sum(dtype=float))
        self.information = np.zeros_like(static)

    def static_of(self, chunk: Chunk) -> Oscillator:
        """The static phase that a chunk's frames see."""
        return self.static if self.united else chunk.static

    def phases(self) -> dict[int, NDArray]:
        """Moving plus static, (time, y, x), of this rank's chunks."""
        return {c.index: c.moving.field[: c.length] + self.static_of(c).field for c in self.chunks}

    def run(self, now: Round, size: float) -> float:
        """Take a round's steps, of length `size`, and return the last χ² per pixel.

        A radian of oscillation is a length of one.
        """
        grid, beta, friction, target = self.grid, now.beta, now.friction, self.target
        amplitude, self.stiffness = scales(self.moving_power, beta * self.information)
        information = STATIC_MASS * beta * self.information

        def start(chunk: Chunk) -> None:
            chunk.moving.start(amplitude, self.stiffness)
            chunk.static.start(*scales(self.static_power, chunk.length * information))

        def advance(chunk: Chunk) -> Force:
            force = target.gradient(chunk.index, chunk.moving.field, self.static_of(chunk).field)
            chunk.moving.leap(self.steps, beta, size, friction)
            if not self.united:
                chunk.static.field[:] = force.static
                chunk.static.leap(self.steps, beta, size, friction)
            return force

        self.team.map(start, self.chunks)
        shared = [(self.static, self.static_power), (self.shading, self.shading_power)]
        shared = shared[: now.does(Task.STATIC) + now.does(Task.SKY)]
        for oscillator, power in shared:
            oscillator.start(*scales(power, grid.frames * information))
        for step in range(now.steps):
            if step == now.settling:
                target.forget()
            target.shade(self.shading.field)
            force = self.team.sum(self.team.map(advance, self.chunks))
            for (oscillator, _), pull in zip(shared, (force.static, force.shading), strict=False):
                oscillator.field[:] = pull
                oscillator.leap(self.steps, beta, size, friction)
            self.steps += 1
        return target.observed.counted * force.chi2 / self._pixels

    def temperatures(self) -> NDArray:
        """The modes' mean square velocity in the hottest moving screen, and in the hottest static.

        Both are near one unless the steps are too long. The second is scaled down, as the few modes
        of a static screen are easily warmed.
        """
        moving = [float(np.square(chunk.moving.velocity).mean()) for chunk in self.chunks]
        statics = [self.shading, *map(self.static_of, self.chunks)]
        still = [float(np.square(one.velocity).mean()) / STATIC_WARMTH for one in statics]
        return np.array([np.max(self.team.gather(x)) for x in (moving, still)])

    def _averaged(self) -> list[Oscillator]:
        return [self.static, self.shading, *(chunk.moving for chunk in self.chunks)]

    def add_to_mean(self) -> None:
        """Add the present phases and shading to their totals."""
        for oscillator in self._averaged():
            oscillator.total += oscillator.field

    def clear_totals(self) -> None:
        """Undo every `add_to_mean`."""
        for oscillator in self._averaged():
            oscillator.total[:] = 0

    def _arrays(self) -> dict[str, NDArray[f4]]:
        oscillators = {"static": self.static, "shading": self.shading}
        for chunk in self.chunks:
            oscillators[f"moving {chunk.index}"] = chunk.moving
            oscillators[f"static {chunk.index}"] = chunk.static
        parts = ("field", "velocity", "total")
        return {f"{name} {x}": getattr(one, x) for name, one in oscillators.items() for x in parts}

    def snapshot(self) -> dict[str, Any]:
        """A copy of this rank's state between runs."""
        shared = {name: getattr(self, name) for name in self._SHARED}
        return shared | {name: array.copy() for name, array in self._arrays().items()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Go back to a `snapshot`, which may hold other ranks' chunks as well."""
        for name in self._SHARED:
            setattr(self, name, snapshot[name])
        for name, array in self._arrays().items():
            array[:] = snapshot[name]
