"""The form in which every method's answer is compared and combined."""

import os
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from hcbi.compare.regrid import regrid
from hcbi.methods.background import radial_profile
from hcbi.methods.noise import radial_noise
from hcbi.skymap import SkyMap

#: Nothing nearer the star than this many λ/D is searched.
INNER = 1.0
#: The tail (see significance.py) expected of a map that speckles limit, and of HCBI's.
SPECKLE_TAIL, GAUSSIAN_TAIL = 0.2, 0.01
#: The method that HCBI's map states when the wavefront was not found.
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
    patch : (ndarray of bool, Detection) or None
        Pixels whose values come from another map, with noise of another kind, and that map.
    """

    snr: SkyMap
    contrast_error: SkyMap | None = None
    tail: float = SPECKLE_TAIL
    patch: "tuple[NDArray[np.bool_], Detection] | None" = None

    @property
    def least_noise(self) -> float:
        """HCBI has measured its own noise; near the star a second, lower estimate is chance."""
        return float(self.tail < SPECKLE_TAIL)

    def without(self, pixels: NDArray[np.bool_]) -> Self:
        """This detection with no answer at `pixels`."""
        snr = self.snr.like(np.where(pixels, np.nan, self.snr.values))
        return replace(self, snr=snr, patch=None)

    def patched(self, pixels: NDArray[np.bool_], other: "Detection") -> Self:
        """This detection with the answer of `other` at `pixels`."""
        snr, error = self.snr.like(np.where(pixels, other.snr.values, self.snr.values)), None
        if self.contrast_error and other.contrast_error:
            errors = other.contrast_error.values, self.contrast_error.values
            error = snr.like(np.where(pixels, *errors))
        return replace(self, snr=snr, contrast_error=error, patch=(pixels, other))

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


def hcbi_tail(agreement: float, *, faint: bool = False) -> float:
    """The tail expected of HCBI's map. A wavefront that is only partly found leaves speckles."""
    # In long exposures there is no telling.
    if np.isnan(agreement):
        return SPECKLE_TAIL / 4
    most = (0.25 if faint else 0.75) * SPECKLE_TAIL
    return float(np.interp(agreement, (0.35, 0.5), (most, GAUSSIAN_TAIL)))


def standardise(
    sky: SkyMap, shape: NDArray | float = 1.0, *, least: NDArray | float = 0.0
) -> tuple[SkyMap, NDArray[np.float64]]:
    """A map in units of its own noise, and that noise.

    The noise is `shape` times a function of the radius, and at `least` that. Pixels within `INNER`,
    and exact zeros, with which other software marks masked pixels, become NaN.
    """
    values = np.where((sky.radii >= INNER) & (sky.values != 0), sky.values, np.nan)
    values = values - radial_profile(sky.like(values))
    noise = np.maximum(shape * radial_noise(sky.like(values / shape)), least)
    return sky.like(values / noise), noise
