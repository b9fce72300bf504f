"""Underdamped Langevin dynamics of the wavefront, with the likelihood raised to a power β.

The wavefront is a moving phase for each chunk of frames, a static phase, and the pupil's shading.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy import float32 as f4
from numpy.typing import NDArray

from hcbi.inference.gradient import Frames, gradient
from hcbi.inference.observed import Observed
from hcbi.inference.search.cooling import Round, Task
from hcbi.inference.search.oscillator import Oscillator, scales
from hcbi.inference.team import Team
from hcbi.model.fused.kernels import Array
from hcbi.model.fused.optics import fold_frames, fold_pupil, make_optics

# The static phase and the slowest moving modes pull on the same light, which stiffens both.
STATIC_MASS = 1.5
SHADING = 0.1  # first guess at the low modes of the aperture's logarithm


class Chunk:
    """A stretch of frames, with a moving phase and a static one of its own."""

    def __init__(
        self, observed: Observed, index: int, moving: Array, static: Array, seed: int
    ) -> None:
        grid, span = observed.grid, observed.grid.spans[index]
        self.index = index
        self.length, self._read_variance = span.stop - span.start, f4(grid.read_variance)
        self.moving = Oscillator(moving, (seed, 1, index))
        self.static = Oscillator(static, (seed, 2, index))
        data = fold_frames(observed.data[span]) + self._read_variance
        background, star, score = np.zeros((3, *data.shape), f4)
        flux, scale, self.total = np.zeros((3, self.length), f4)
        self.frames = Frames(
            data, fold_frames(observed.weight[span]), background, flux, star, scale, score
        )

    def set_background(self, electrons: NDArray) -> None:
        """Set what the model adds to the star's light, (time or 1, y, x), and clear the score."""
        frames = self.frames
        frames.background[:] = fold_frames(electrons) + self._read_variance
        frames.flux[:] = np.einsum(
            "tqp,tqp->t", frames.weight, frames.data - frames.background
        ).clip(0)
        frames.score[:] = 0


class Chain:
    """The dynamics of all chunks, shared out over a team.

    Attributes
    ----------
    chunks : list of Chunk
        This rank's.
    moving_power, static_power : ndarray
        Prior variances of the Hartley modes in rad², (frequency, ky, kx) and (ky, kx).
    joined : bool
        Whether all chunks share `static`, in place of their own static phases.
    shading, shading_power
        The logarithm of what multiplies the stated aperture, and its spectrum.
    """

    _SHARED = ("moving_power", "static_power", "shading_power", "joined", "steps")

    def __init__(
        self, observed: Observed, moving: Array, static: Array, *, seed: int, team: Team
    ) -> None:
        self.observed, self.grid, self.team = observed, observed.grid, team
        self.moving_power, self.static_power = moving, static
        self.chunks = [
            Chunk(observed, index, moving, static, seed) for index in team.share(self.grid.chunks)
        ]
        self.static, self.joined = Oscillator(static, (seed, 3, 0)), False
        self.shading_power = (SHADING**2 / (1 + (self.grid.cycles / 8) ** 2)).astype(f4)
        self.shading = Oscillator(0 * static, (seed, 3, 1))
        self.steps, self._pixels = 0, float(observed.weight.sum(dtype=float))
        self.gradient = gradient  # a resolved star brings its own

    def static_of(self, chunk: Chunk) -> Oscillator:
        """The static phase that a chunk's frames see."""
        return self.static if self.joined else chunk.static

    def run(self, now: Round, information: NDArray, size: float) -> float:
        """Take a round's steps, of length `size`, and return the last χ² per pixel.

        `information` is one frame's, at β = 1. A radian of oscillation is a length of one.
        """
        grid, beta, friction = self.grid, now.beta, now.friction
        information, colours = beta * information, grid.colours if now.does(Task.COLD) else 1
        optics, pupil = (
            make_optics(replace(grid, colours=colours)),
            np.s_[: grid.pupil, : grid.pupil],
        )
        amplitude, self.stiffness = scales(self.moving_power, information)
        stated, information = optics[0].copy(), STATIC_MASS * information

        def start(chunk: Chunk) -> None:
            chunk.moving.start(amplitude, self.stiffness)
            chunk.static.start(*scales(self.static_power, chunk.length * information))

        def advance(chunk: Chunk) -> NDArray:
            pull = np.zeros((3, grid.screen, grid.screen), f4)  # on static, shading; then χ²
            static = self.static_of(chunk).field
            pull[2, 0, 0] = self.gradient(chunk.moving.field, static, chunk.frames, optics, pull[1])
            pull[0] = chunk.moving.field.sum(0)
            chunk.moving.leap(self.steps, beta, size, friction)
            if not self.joined:
                chunk.static.field[:] = pull[0]
                chunk.static.leap(self.steps, beta, size, friction)
            return pull

        self.team.map(start, self.chunks)
        shared = [(self.static, self.static_power), (self.shading, self.shading_power)]
        shared = shared[: now.does(Task.STATIC) + now.does(Task.SKY)]
        for oscillator, power in shared:
            oscillator.start(*scales(power, grid.frames * information))
        for _ in range(now.steps):
            optics[0][:] = stated * fold_pupil(np.exp(self.shading.field[pupil]))
            pull = self.team.sum(self.team.map(advance, self.chunks))
            for (oscillator, _), force in zip(shared, pull, strict=False):
                oscillator.field[:] = force
                oscillator.leap(self.steps, beta, size, friction)
            self.steps += 1
        return float(pull[2, 0, 0]) / self._pixels

    def temperature(self) -> float:
        """The moving modes' mean square velocity: near one unless the steps are too long."""
        squares = (float(np.square(chunk.moving.velocity).mean()) for chunk in self.chunks)
        return self.team.sum(squares) / self.grid.chunks

    def add_to_mean(self) -> None:
        """Add the present phases, and the star's flux in each frame, to their totals."""
        cells = self.grid.pupil
        passed = np.square(self.grid.aperture * np.exp(self.shading.field[:cells, :cells])).sum()
        for chunk in self.chunks:
            chunk.total += f4(passed) * chunk.frames.scale
        for oscillator in (self.static, self.shading, *(chunk.moving for chunk in self.chunks)):
            oscillator.total += oscillator.field

    def clear_totals(self) -> None:
        """Undo every `add_to_mean`."""
        self.static.total[:] = self.shading.total[:] = 0
        for chunk in self.chunks:
            chunk.total[:] = chunk.moving.total[:] = 0

    def _arrays(self) -> dict[str, Array]:
        oscillators = {"static": self.static, "shading": self.shading}
        arrays = {}
        for chunk in self.chunks:
            oscillators |= {
                f"moving {chunk.index}": chunk.moving,
                f"static {chunk.index}": chunk.static,
            }
            arrays[f"star {chunk.index}"] = chunk.frames.star
            arrays[f"flux {chunk.index}"] = chunk.total
        for name, oscillator in oscillators.items():
            arrays |= {
                f"{name} {x}": getattr(oscillator, x) for x in ("field", "velocity", "total")
            }
        return arrays

    def snapshot(self) -> dict[str, Any]:
        """A copy of this rank's state between runs, less the background."""
        shared = {name: getattr(self, name) for name in self._SHARED}
        return shared | {name: array.copy() for name, array in self._arrays().items()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Go back to a `snapshot`, which may hold other ranks' chunks as well."""
        for name in self._SHARED:
            setattr(self, name, snapshot[name])
        for name, array in self._arrays().items():
            array[:] = snapshot[name]
        for chunk in self.chunks:
            chunk.frames.score[:] = 0
