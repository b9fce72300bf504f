"""The sky while the chain runs: what it adds to the frames, and what the residuals ask of it."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hcbi.inference.observed import Observed
from hcbi.inference.search.evidence import Evidence, weigh
from hcbi.inference.search.langevin import Chain, Chunk
from hcbi.model.detector import LEAST_VARIANCE
from hcbi.model.fused.convolution import Convolution
from hcbi.model.fused.optics import unfold_frames
from hcbi.model.object import render

# The wavefront absorbs part of each step, so steps that assume it fixed fall short.
FLOOR_GAIN = 2.0
FLOOR_SIGMA = 5.0  # λ/D


def gather_evidence(chain: Chain, steps: int) -> Evidence:
    """The evidence of the chain's last run, which took `steps` steps."""
    convolution, side = Convolution(chain.grid), chain.grid.side

    def of(chunk: Chunk) -> NDArray:
        frames = chunk.frames
        precision = frames.weight / np.maximum(frames.star + frames.background, LEAST_VARIANCE)
        cubes = frames.star, frames.score / np.float32(steps), precision
        return weigh(convolution, *(unfold_frames(cube, side) for cube in cubes))

    return Evidence(*chain.team.sum(chain.team.map(of, chain.chunks)))


def show_sky(chain: Chain, sources: NDArray, floor: NDArray, own: NDArray | float = 0.0) -> None:
    """Set the chain's background to all that the detector adds to the star's PSF.

    It is made from the last step's PSFs and then held still, which saves two thirds of a step.
    `own` is the contrast that the user's object adds, (y, x).
    """
    grid, convolution = chain.grid, Convolution(chain.grid)
    transfer = convolution.transfer(render(sources, grid.side) + (grid.radius == 0) + own)

    def show(chunk: Chunk) -> None:
        light = unfold_frames(chunk.frames.star, grid.side)
        for block in np.array_split(light, len(light) // 8 + 1):
            block[:] = convolution.frames(convolution.spectrum(block) * transfer) - block
        chunk.set_background(light + floor.astype(np.float32))

    chain.team.map(show, chain.chunks)


def step_floor(floor: NDArray, evidence: Evidence, observed: Observed) -> NDArray:
    """The floor after one step: free in radius, and smooth around the star."""
    grid, score, information = observed.grid, evidence.floor_score, evidence.floor_information
    sampling = grid.instrument.sampling
    rings = [
        ndimage.gaussian_filter1d(observed.profile(x), 0.7 * sampling) for x in (score, information)
    ]
    radial = np.interp(
        grid.radius * sampling, np.arange(len(rings[0])), rings[0] / (rings[1] + 1e-30)
    )
    rest = score - information * radial
    rest, information = (
        ndimage.gaussian_filter(x, FLOOR_SIGMA * sampling) for x in (rest, information)
    )
    return (floor + FLOOR_GAIN * (radial + rest / (information + 1e-30))).clip(0)
