"""Between the frames' orientation and the sky's, which has north along +y and east along -x."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hcbi.skymap import SkyMap
from hcbi.skymap.regrid import regrid, sample


@dataclass(frozen=True)
class Orientation:
    """The frames' parallactic `angle` in degrees, and whether they are `mirrored`."""

    angle: float = 0.0
    mirrored: bool = False

    def to_sky(self, offsets: NDArray) -> NDArray:
        """Where offsets in the frames, as dx + i dy, lie on the sky."""
        return self._flipped(offsets) * np.exp(1j * np.radians(self.angle))

    def to_frames(self, offsets: NDArray) -> NDArray:
        """The inverse of `to_sky`."""
        return self._flipped(offsets * np.exp(-1j * np.radians(self.angle)))

    def derotate(self, sky: SkyMap, grid: SkyMap, *, order: int = 5) -> SkyMap:
        """A map of the frames on `grid`, which lies as the sky does, by a spline of `order`."""
        if self == Orientation():
            return regrid(sky, grid, order=order)
        return grid.like(sample(sky, self.to_frames(grid.offsets), order=order), sky.method)

    def _flipped(self, offsets: NDArray) -> NDArray:
        return -np.conj(offsets) if self.mirrored else offsets


def turntable(sky: SkyMap) -> SkyMap:
    """A square about the star with north up, on the pixels of `sky` and to its farthest edge."""
    (height, width), (x, y) = sky.values.shape, sky.star
    half = int(max(x, y, width - x, height - y))
    return replace(sky, values=np.zeros((2 * half, 2 * half)), star=(half, half), north=1j, east=-1)
