"""The form in which every method's answer is compared and combined."""

import os
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from hcbi.assumptions import SPECKLE_TAIL
from hcbi.methods.noise import standardise
from hcbi.skymap import SkyMap
from hcbi.skymap.regrid import regrid

#: The method that HCBI's map states if no part of the wavefront was found. The static phase
#: has then taken up more of a companion than probes show, so the map enters no combination.
FAILED = "hcbi-failed"


@dataclass(frozen=True, eq=False)
class Detection:
    """A detection map and its sensitivity.

    Attributes
    ----------
    snr : SkyMap
        Signal over noise: about zero mean and unit variance on empty sky.
    contrast_error : SkyMap or None
        The contrast of a faint companion that raises `snr` by 1. None if it is not known.
    tail : float
        How heavy the noise's tail is expected to be, before the map itself is looked at.
    patches : tuple of (ndarray of bool, Detection)
        If it is made of maps with noise of different kinds: the pixels of each, and that map.
    """

    snr: SkyMap
    contrast_error: SkyMap | None = None
    tail: float = SPECKLE_TAIL
    patches: "tuple[tuple[NDArray[np.bool_], Detection], ...]" = ()

    @property
    def least_noise(self) -> float:
        """HCBI has measured its own noise; near the star a second, lower estimate is chance."""
        return float(self.tail < SPECKLE_TAIL)

    def without(self, pixels: NDArray[np.bool_]) -> Self:
        """This detection with no answer at `pixels`."""
        snr = self.snr.like(np.where(pixels, np.nan, self.snr.values))
        return replace(self, snr=snr, patches=())

    def patched(self, pixels: NDArray[np.bool_], other: "Detection") -> Self:
        """This detection with the answer of `other` at `pixels`."""
        snr, error = self.snr.like(np.where(pixels, other.snr.values, self.snr.values)), None
        if self.contrast_error and other.contrast_error:
            errors = other.contrast_error.values, self.contrast_error.values
            error = snr.like(np.where(pixels, *errors))
        earlier = self.patches or ((np.ones_like(pixels), self),)
        patches = (*((own & ~pixels, one) for own, one in earlier), (pixels, other))
        return replace(self, snr=snr, contrast_error=error, patches=patches)

    def on(self, grid: SkyMap) -> Self:
        """This detection on the pixels of `grid`."""
        snr = regrid(self.snr, grid)
        if self.contrast_error is None:
            return replace(self, snr=snr)
        # The contrast is smoother than the S/N, and sources are measured on it.
        error = regrid(self.contrast_error, grid, order=1)
        contrast = regrid(self.snr.like(self.snr.values * self.contrast_error.values), grid).values
        values = np.where(np.isfinite(contrast), contrast / error.values, snr.values)
        return replace(self, snr=snr.like(values), contrast_error=error)

    def standardised(self) -> Self:
        """Set the mean and the variance that the map itself shows at each radius to 0 and 1."""
        snr, noise = standardise(self.snr, least=self.least_noise)
        error = self.contrast_error and snr.like(self.contrast_error.values * noise)
        return replace(self, snr=snr, contrast_error=error)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save as FITS: the S/N first, then the extension CONTRAST_ERROR if it is known."""
        more = {"CONTRAST_ERROR": self.contrast_error} if self.contrast_error else {}
        self.snr.write(path, cards={"TAIL": (self.tail, "expected tail of the noise")}, **more)

    @classmethod
    def read(cls, path: str | os.PathLike[str], **geometry: Any) -> Self:
        """Read any map that `SkyMap.read` can, which also explains `geometry`."""
        snr, error = SkyMap.read(path, **geometry), None
        with fits.open(path) as hdus:
            tail = hdus[0].header.get("TAIL") if "HCBIFMT" in hdus[0].header else None
            if "CONTRAST_ERROR" in hdus:
                error = regrid(SkyMap.read(path, extension="CONTRAST_ERROR", **geometry), snr)
        return cls(snr, error, tail or SPECKLE_TAIL)
