"""Read a map between its pixels, and bring maps to one grid."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from hcbi.errors import InputError
from hcbi.skymap import SkyMap

#: The pixels per λ/D that a map may have, and the fewest (λ/D)² that maps must share.
SAMPLING, LEAST_AREA = (1, 50), 25


def sample(sky: SkyMap, offsets: ArrayLike, *, order: int = 5) -> NDArray[np.float64]:
    """The map's values at `offsets` (dx + i dy in mas), by a spline of `order`.

    The result is NaN where the nearest pixel is NaN or outside the map, and only there.
    """
    pixels = np.asarray(offsets) / sky.pixel_scale + complex(*sky.star)
    places = np.array([pixels.imag.ravel(), pixels.real.ravel()])
    missing = ~np.isfinite(sky.values)
    nearest = ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
    filled = np.nan_to_num(sky.values[tuple(nearest)].astype(float))
    values = ndimage.map_coordinates(filled, places, order=order, mode="nearest")
    values[ndimage.map_coordinates(missing, places, order=0, mode="grid-constant", cval=1)] = np.nan
    return values.reshape(pixels.shape)


def regrid(sky: SkyMap, grid: SkyMap, *, order: int = 5) -> SkyMap:
    """`sky` on the pixels of `grid`, star on star."""
    same = (sky.values.shape, sky.pixel_scale, sky.star) == (
        grid.values.shape,
        grid.pixel_scale,
        grid.star,
    )
    values = sky.values if same else sample(sky, grid.offsets, order=order)
    return grid.like(values, sky.method)


def common_grid(maps: Iterable[SkyMap]) -> SkyMap:
    """The grid of the finest map, once it is clear that all can be laid over it.

    Raises
    ------
    InputError
        With the reason, if they cannot.
    """
    maps = list(maps)
    stated = [sky for sky in maps if sky.resolution is not None]
    if not stated:
        raise InputError("no map states λ/D: give --instrument FILE or --resolution MAS")
    resolution = stated[0].sampling * stated[0].pixel_scale
    grid = replace(min(maps, key=lambda sky: sky.pixel_scale), resolution=resolution)
    oriented = [sky for sky in maps if sky.north is not None]
    shared = grid.radii > 1
    for sky in maps:
        height, width = sky.values.shape
        if sky.resolution is not None and abs(sky.resolution / resolution - 1) > 0.1:
            raise InputError(
                f"λ/D is {sky.resolution:.4g} mas in {sky.method} but {resolution:.4g} mas in "
                f"{stated[0].method}: these are not maps of one observation"
            )
        if not SAMPLING[0] <= resolution / sky.pixel_scale <= SAMPLING[1]:
            raise InputError(
                f"{sky.method} has {resolution / sky.pixel_scale:.3g} pixels per λ/D, outside "
                f"{SAMPLING[0]} to {SAMPLING[1]}: check the unit of its pixel scale"
            )
        if not (-1 < sky.star[0] < width and -1 < sky.star[1] < height):
            raise InputError(f"the star lies outside {sky.method}: give --star X,Y, counted from 0")
        if sky in oriented and not np.allclose(
            np.array([sky.north, sky.east]),
            np.array([oriented[0].north, oriented[0].east]),
            atol=2e-3,
        ):
            raise InputError(f"{sky.method} is turned or mirrored against {oriented[0].method}")
    for sky in maps:
        shared &= np.isfinite(regrid(sky, grid, order=0).values)
        if shared.sum() < LEAST_AREA * grid.sampling**2:
            others = "" if sky is maps[0] else " in common with the maps before it"
            raise InputError(f"{sky.method} has values on under {LEAST_AREA} (λ/D)²{others}")
    # The maps lie alike, so what any of them states holds for all.
    facts: dict[str, Any] = {
        name: next(filter(None, (getattr(sky, name) for sky in maps)), None)
        for name in ("north", "east", "celestial", "core_width")
    }
    return replace(grid, **facts)
