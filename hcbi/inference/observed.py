"""The frames as HCBI fits them: a square around the star, sampled no finer than the optics."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hcbi._runtime.memory import require_memory
from hcbi._runtime.mpi import on_node
from hcbi.assumptions import MODEL_ERROR
from hcbi.errors import InputError
from hcbi.frames import Sequence, crop, resample
from hcbi.frames.timeline import FEWEST_FRAMES
from hcbi.inference.settings import Inference
from hcbi.model.grid import Grid

CHUNK_FRAMES = 150
LEAST_FIELD = 4.0  # λ/D
# Below this `brightness`, noise outweighs the speckles.
FAINT = 0.04
# With more electrons than these in a pixel of the halo, errors of the model outweigh the noise.
MOST_HALO = 100.0
# Two colours cover a narrow band. Another is added for so many λ/D of smear at the field's edge.
SMEAR_PER_COLOUR = 2.2
# Peak memory, measured; see benchmarks/speed.py.
BYTES_PER_PIXEL = {"default": 215, "paper": 290}
STOCK_BYTES_PER_PIXEL = 900


@dataclass(frozen=True, eq=False)
class Observed:
    """Electrons and each pixel's weight in the likelihood, both (time, y, x), on a grid.

    `shifts` is the motion (dx, dy) in pixels that registration took out of each frame.
    `counted` is the share of the electrons that the weights stand for; see `dimmed`.
    """

    grid: Grid
    data: NDArray[np.float32]
    weight: NDArray[np.float32]
    shifts: NDArray[np.float64]
    counted: float = 1.0

    @cached_property
    def image(self) -> NDArray[np.float64]:
        """The mean frame, (y, x)."""
        return _mean(self.data, self.weight > 0)

    @property
    def flux(self) -> float:
        """Electrons in the mean frame."""
        return float(self.image.sum())

    @cached_property
    def outskirts(self) -> NDArray[np.bool_]:
        """The pixels of the halo, (y, x): away from both the core and the corners."""
        radius = self.grid.radius / self.grid.radius[0].min()
        return (radius > 0.3) & (radius < 0.9) & self.weight.any(0)

    @cached_property
    def halo(self) -> float:
        """Electrons in a typical pixel of the halo."""
        return max(float(np.median(self.image[self.outskirts])), 1e-7 * self.flux)

    @property
    def brightness(self) -> float:
        """How much one frame says about its speckles: 1 for a halo of 7 e⁻ under 3 e⁻ of noise."""
        return self.counted * self.halo**2 / (self.halo + self.grid.read_variance) / 3

    def dimmed(self) -> Self:
        """Give a brighter star the relative noise of one whose halo is `MOST_HALO`."""
        if (share := MOST_HALO / self.halo) >= 1:
            return self
        camera = replace(self.grid.instrument, read_noise=(self.grid.read_variance / share) ** 0.5)
        grid, weight = replace(self.grid, instrument=camera), self.weight * np.float32(share)
        return replace(self, grid=grid, weight=weight, counted=share)

    def doubting(self, light: NDArray) -> Self:
        """Lower the weights where the model lacks the speckles of this much `light`, (y, x)."""
        if not light.any():
            return self
        # Part of those speckles stands still, and does not average down as noise does.
        variance = self.image.clip(0) + self.grid.read_variance
        return replace(
            self, weight=self.weight * (variance / (variance + 3 * light**2)).astype(np.float32)
        )

    def profile(self, image: NDArray) -> NDArray[np.float64]:
        """The mean of an image in each ring of `grid.rings`, over the pixels that were seen."""
        rings, seen = self.grid.rings.ravel(), self.weight.any(0).ravel()
        return np.bincount(rings, image.ravel() * seen) / np.bincount(rings, seen).clip(1)


def _mean(frames: NDArray, valid: NDArray[np.bool_]) -> NDArray[np.float64]:
    return frames.sum(0, dtype=float, where=valid) / valid.sum(0).clip(1)


def observe(sequence: Sequence, inference: Inference, like: Grid | None = None) -> Observed:
    """Cut out the frames and resample them, as the optics need or as a given grid has them."""
    cut, side = _sides(sequence, inference)
    if like is not None:
        cut, side = (
            round(like.side * sequence.instrument.sampling / like.instrument.sampling),
            like.side,
        )
    square = resample(crop(sequence, cut), side)
    instrument, frames = square.instrument, len(square.electrons)
    grid, error = Grid(instrument, frames, side, fine=False), 0.0
    if inference.searches:
        # At least two chunks, for their agreement tells that the wavefront is found.
        chunks = max(2 * ceil(frames / CHUNK_FRAMES / 2), 2)
        colours = 1 if grid.smear < 0.25 else 2 + round(grid.smear / SMEAR_PER_COLOUR)
        grid, error = Grid(instrument, frames, side, chunks, colours), MODEL_ERROR
    if like is not None:
        grid = replace(like, instrument=instrument, chunks=grid.chunks)
        if (
            like.frames != frames
            or side % 2
            or abs(instrument.sampling / like.instrument.sampling - 1) > 1e-3
        ):
            raise InputError(
                f"the model's grid has {like.frames} frames of {side} pixels of "
                f"{like.instrument.pixel_scale:.4g} mas, which these {frames} frames of "
                f"{sequence.instrument.pixel_scale:.4g} mas cannot be brought to; see make_model"
            )
    light = _mean(square.electrons, square.valid).clip(0)
    weight = square.valid.astype(np.float32)
    if square.read_variance is not None:
        # The likelihood has one read variance; this gives each pixel its own at its usual light.
        weight *= (light + grid.read_variance) / (light + square.read_variance.clip(0.1))
    observed = Observed(grid, square.electrons, weight, square.shifts / instrument.pixel_scale)
    observed = observed.dimmed() if inference.searches else observed
    observed.weight[:] *= (1 / (1 + error**2 * observed.counted * light)).astype(np.float32)
    return observed


def _sides(sequence: Sequence, inference: Inference) -> tuple[int, int]:
    """The modelled square's width in the sequence's pixels, and in the model's."""
    (_, height, width), (x, y) = sequence.electrons.shape, sequence.star
    instrument = sequence.instrument
    reach = min(np.median([x, y, width - x, height - y]), inference.field * instrument.sampling)
    cut = 2 * int(reach)
    # Two pixels per λ/D hold everything, at the band's shortest wavelength too.
    enough = max(2.11, 2 / (1 - instrument.bandwidth / instrument.wavelength / 2))
    side = 2 * ceil(cut * enough / instrument.sampling / 2)
    return cut, side if side < 0.9 * cut else cut


def check(sequence: Sequence, inference: Inference, *, comm: Any = None) -> None:
    """Raise InputError at once if HCBI cannot run on these frames with these settings."""
    frames, (cut, side) = len(sequence.electrons), _sides(sequence, inference)
    sequence.instrument.check_sampling()
    if (usable := sequence.valid.any((1, 2)).sum()) < FEWEST_FRAMES:
        raise InputError(f"HCBI needs {FEWEST_FRAMES} usable frames, and there are {usable}")
    reach, needed = (
        cut / 2 / sequence.instrument.sampling,
        max(LEAST_FIELD, 2 * inference.inner_radius),
    )
    if reach < needed - 0.5:
        raise InputError(f"the frames reach {reach:.1f} λ/D from the star; HCBI needs {needed:g}")
    per_pixel = BYTES_PER_PIXEL[inference.preset] if inference.tuned else STOCK_BYTES_PER_PIXEL
    neighbours = on_node(comm)
    job = f"HCBI's {frames} frames of {side} x {side} pixels, on {neighbours} rank(s) of this node,"
    advice = "choose fewer frames with --frames, or a smaller field in the settings"
    require_memory(per_pixel * frames * side**2, job, advice, ranks=neighbours)
