"""Dark speckle: the floor that a companion puts under a pixel's darkest moments."""

import numpy as np

from hcbi.frames import Sequence
from hcbi.frames.blocks import for_each_block
from hcbi.methods.blend import blend
from hcbi.methods.series import bridged, holed, per_sequence, sharp_series, sky_map
from hcbi.skymap import SkyMap

#: The bands of a pixel's sorted values, as shares of the frames.
BANDS = np.array([0, 0.03, 0.1, 0.25, 0.5, 1])


@per_sequence
def dark_speckle(sequence: Sequence) -> SkyMap:
    """The floor under each pixel's series, in units of the star's peak.

    Speckles interfere and now and then vanish; a companion's light does not. Each pixel's values
    are sorted and averaged in bands. The brighter bands measure how much speckle is left in the
    darkest, and `blend` takes that out.
    """
    cube = sharp_series(sequence)
    count, height, width = cube.shape
    bands = np.empty((height, width, len(BANDS) - 1))

    def work(rows: slice) -> None:
        series = np.ascontiguousarray(np.moveaxis(cube[:, rows], 0, -1))
        series.sort()
        # NaN sorts last. Band edges fall between samples, so the running sum is interpolated.
        edges = np.maximum(np.isfinite(series).sum(-1, keepdims=True), 1) * BANDS
        last = np.maximum(np.ceil(edges).astype(int) - 1, 0)
        sums = np.take_along_axis(series.cumsum(-1, np.float64), last, -1)
        sums -= (last + 1 - edges) * np.take_along_axis(series, last, -1)
        bands[rows] = np.diff(sums) / np.diff(edges)

    for_each_block(work, (height, width, count))
    stacks = bridged(sequence, np.moveaxis(bands, -1, 0))
    return holed(sequence, blend(sky_map(sequence, stacks[0], "dark-speckle"), stacks))
