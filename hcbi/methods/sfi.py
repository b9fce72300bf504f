"""Multi-threshold speckle-free imaging. The papers do not give their recipe; this is ours."""

import numpy as np

from hcbi.frames import Sequence
from hcbi.frames.blocks import for_each_block
from hcbi.methods.blend import blend
from hcbi.methods.series import bridged, holed, relative, sharp_series, sky_map
from hcbi.skymap import SkyMap

THRESHOLDS = 4


def sfi(sequence: Sequence) -> SkyMap:
    """Mask each frame's speckles and stack the rest, in units of the star's peak.

    Speckles are sought in frames smoothed to a speckle's size and lifetime. The first threshold
    is each pixel's average, and each next one is the average of what the last left unmasked. So
    steady light is never masked, however bright. `blend` joins the stacks of all thresholds.
    """
    cube = sharp_series(sequence)
    speckles = relative(sequence, space=0.25, time=1.2)
    count, height, width = cube.shape
    stacks = np.empty((THRESHOLDS + 1, height, width))

    def work(rows: slice) -> None:
        free = np.isfinite(cube[:, rows]) & np.isfinite(speckles[:, rows])
        light, speckle = (np.where(free, frames[:, rows], 0) for frames in (cube, speckles))
        for stack in stacks[::-1]:
            kept = np.maximum(free.sum(0), 1).astype(np.float32)
            stack[rows] = (light * free).sum(0) / kept
            darker = free & (speckle <= (speckle * free).sum(0) / kept)
            free = np.where(darker.any(0), darker, free)

    for_each_block(work, (height, width, count))
    filled = bridged(sequence, stacks)
    return holed(sequence, blend(sky_map(sequence, filled[0], "sfi"), filled))
