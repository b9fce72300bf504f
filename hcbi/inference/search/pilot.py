"""What one reconstruction can tell the next: the optics, and the wind."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.inference.search.langevin import Chain


@dataclass(frozen=True, eq=False)
class Pilot:
    """The outcome of a search, on its coarse pupil. It shortens the search in other frames.

    Attributes
    ----------
    static, shading : ndarray, (y, x)
        The static aberration in rad, and the logarithm of what multiplies the stated aperture.
    moving_power, static_power : ndarray
        Variances of the phase's modes in rad², (frequency, ky, kx) and (ky, kx).
    image : ndarray, (y, x)
        The mean frame in electrons.
    calibrates : bool
        Whether the frames show another star, so that whatever both have in common is the optics'.
    """

    static: NDArray
    shading: NDArray
    moving_power: NDArray
    static_power: NDArray
    image: NDArray
    calibrates: bool = False

    @classmethod
    def of(cls, chain: Chain) -> Self:
        """From a joined chain."""
        fields = chain.static.field.copy(), chain.shading.field.copy()
        return cls(*fields, chain.moving_power, chain.static_power, chain.observed.image)

    def as_calibrator(self) -> Self:
        """For the frames of another star."""
        return replace(self, calibrates=True)

    def fits(self, chain: Chain) -> bool:
        """Whether the chain's frames are sampled like the pilot's. A calibrator's have to be."""
        same = self.image.shape == chain.observed.image.shape
        if self.calibrates and not same:
            raise InputError("the calibrator's frames must reach as far from the star as these")
        return same

    def guide(self, chain: Chain) -> None:
        """Start a coarse chain from here."""
        chain.static.field[:], chain.shading.field[:] = self.static, self.shading
        chain.static_power, chain.joined = self.static_power, True
        # Chunks of another length have other frequencies.
        known, wanted = len(self.moving_power), chain.grid.period
        nearest = np.rint(np.fft.fftfreq(wanted) * known).astype(int)
        chain.moving_power = self.moving_power[nearest]
