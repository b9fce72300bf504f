"""Blend stacks that hold the same companions but different amounts of speckle."""

import numpy as np
from numpy.typing import NDArray

from hcbi.assumptions import BRIGHT
from hcbi.methods.background import mirrored, remove_background, smooth
from hcbi.methods.noise import clear_of_sources, radial_noise
from hcbi.methods.rings import Rings
from hcbi.skymap import SkyMap

#: The Gaussian, in λ/D, that gathers a companion's light in the finished map.
GATHER = 0.45
#: Nearer the star than this many λ/D, the core would decide the weights.
CORE = 1.0


def blend(grid: SkyMap, stacks: NDArray) -> SkyMap:
    """The sum of `stacks` (stack, y, x), with weights that leave the least speckle.

    A companion adds equally to every stack, so their differences hold only speckle. So does the
    map turned by 180°, in which static speckles recur. Both are fitted to the first stack, ring
    by ring, and subtracted.
    """
    flat = [smooth(remove_background(grid.like(stack)), GATHER) for stack in stacks]
    level = flat[0].values
    templates = np.array([*(other.values - level for other in flat[1:]), mirrored(flat[0])])
    templates = np.nan_to_num(templates)
    rings = Rings(grid.radii, width=1.0, growth=0.2)
    blended = level
    # The second pass knows the sources that only the blend shows.
    for _ in range(2):
        outer = np.where(grid.radii > CORE, blended, np.nan)
        noise = radial_noise(grid.like(outer))
        clear = clear_of_sources(grid.like(outer / noise), above=BRIGHT)
        clear &= mirrored(grid.like(clear.astype(float))) != 0
        moments = rings.products(np.array([level, *templates]) / noise, clear)
        shares = _shares(moments).T
        blended = level - sum(rings.spread(s) * t for s, t in zip(shares, templates, strict=True))
    return grid.like(blended)


def _shares(moments: NDArray) -> NDArray:
    """For each ring, the ridge regression of the level, first in `moments`, on the templates."""
    normal, target = moments[:, 1:, 1:], moments[:, 1:, :1]
    normal = normal + np.eye(normal.shape[1]) * (1e-3 * normal + 1e-9)
    shares = np.linalg.solve(normal, target)
    # Adding the turned map would put a ghost opposite every companion.
    ghostly = shares[:, -1, 0] < 0
    shares[ghostly, :-1] = np.linalg.solve(normal[ghostly, :-1, :-1], target[ghostly, :-1])
    shares[ghostly, -1] = 0
    return shares[..., 0]
