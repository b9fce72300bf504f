"""A map of the sky around the star."""

import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from astropy.wcs import WCS
from numpy.typing import NDArray

from hcbi._runtime.storage import FORMAT_VERSION, atomic
from hcbi.errors import InputError
from hcbi.instrument.diffraction import AIRY_WIDTH
from hcbi.skymap.astrometry import Astrometry


@dataclass(frozen=True, eq=False)
class SkyMap:
    """An image in the orientation of the frames, with the star's place in it.

    Attributes
    ----------
    values : ndarray, (y, x)
        NaN where there is no answer.
    pixel_scale : float
        In mas.
    star : (float, float)
        The star's position (x, y) in pixels, counted from 0.
    method : str
        What made the map.
    resolution : float or None
        λ/D in mas, where it is known.
    north : complex or None
        The direction of north as dx + i dy, if a WCS gave one or the map was derotated.
    east : complex or None
        Likewise for east.
    celestial : dict or None
        The FITS cards that state the star's celestial coordinates, if a WCS gave them.
    core_width : float or None
        The FWHM of the PSF in λ/D, where the pupil is known.
    """

    values: NDArray[np.floating]
    pixel_scale: float
    star: tuple[float, float]
    method: str
    resolution: float | None = None
    north: complex | None = None
    east: complex | None = None
    celestial: dict[str, Any] | None = None
    core_width: float | None = None

    @property
    def offsets(self) -> NDArray:
        """Each pixel's offset from the star, as dx + i dy in mas."""
        y, x = np.mgrid[: self.values.shape[0], : self.values.shape[1]]
        return (x - self.star[0] + 1j * (y - self.star[1])) * self.pixel_scale

    @property
    def sampling(self) -> float:
        """Pixels per λ/D."""
        if self.resolution is None:
            raise InputError(f"the map {self.method} does not state λ/D: give its resolution")
        return self.resolution / self.pixel_scale

    @property
    def fwhm(self) -> float:
        """The PSF's FWHM in pixels. An unknown pupil is taken to be clear and round."""
        return (self.core_width or AIRY_WIDTH) * self.sampling

    @property
    def orientation(self) -> str | None:
        """Where north and east lie, in words, if that is known."""
        if self.north is None or self.east is None:
            return None
        if abs(self.north - 1j) + abs(self.east + 1) < 1e-4:
            return "north up, east left"
        north, east = _degrees(self.north), _degrees(self.east)
        return f"north at {north:.2f} and east at {east:.2f} deg from +x towards +y"

    @property
    def radii(self) -> NDArray[np.float64]:
        """Each pixel's distance from the star in λ/D."""
        return abs(self.offsets) / self.pixel_scale / self.sampling

    def like(self, values: NDArray[np.floating], method: str | None = None) -> Self:
        """Other values on the same grid."""
        return replace(self, values=values, method=method or self.method)

    def header(self) -> fits.Header:
        """A FITS header whose WCS gives dx and dy in mas, with CRPIX at the star.

        If the map has celestial coordinates they come first, and dx and dy are the WCS "A".
        """
        header, key = fits.Header(self.celestial or {}), "A" if self.celestial else ""
        for axis, name, star in zip("12", ("XOFFSET", "YOFFSET"), self.star, strict=True):
            header[f"CTYPE{axis}{key}"] = name
            header[f"CUNIT{axis}{key}"] = "mas"
            header[f"CRPIX{axis}{key}"] = (star + 1.0, "the star, counted from 1")
            header[f"CRVAL{axis}{key}"] = 0.0
            header[f"CDELT{axis}{key}"] = float(self.pixel_scale)
        if self.north is not None and self.east is not None:
            for axis, direction in (("1", self.east), ("2", self.north)) if self.celestial else ():
                step = direction * self.pixel_scale / 3.6e6
                header[f"CUNIT{axis}"], header[f"CRPIX{axis}"] = "deg", header[f"CRPIX{axis}A"]
                header[f"CD{axis}_1"], header[f"CD{axis}_2"] = step.real, step.imag
            header["ORIENT"] = self.orientation
            header["NORTH"] = (_degrees(self.north), "[deg] from +x towards +y")
            header["EAST"] = (_degrees(self.east), "[deg] from +x towards +y")
        header["METHOD"] = self.method.encode("unicode_escape").decode()
        if self.resolution is not None:
            header["LAMBDAD"] = (float(self.resolution), "[mas] wavelength over diameter")
        if self.core_width is not None:
            header["COREWDTH"] = (float(self.core_width), "FWHM of the PSF in lambda/D")
        header["HCBIFMT"] = (FORMAT_VERSION, "hcbi file format version")
        return header

    def write(
        self, path: str | os.PathLike[str], *, cards: dict | None = None, **extensions: "SkyMap"
    ) -> None:
        """Save as FITS, atomically. Further maps go into extensions named by their keywords.

        `cards` are added to the primary header.
        """
        hdus = fits.HDUList(fits.PrimaryHDU(self.values.astype(np.float32), self.header()))
        hdus[0].header.update(cards or {})
        for name, other in extensions.items():
            hdus.append(fits.ImageHDU(other.values.astype(np.float32), other.header(), name))
        with atomic(path) as temporary:
            hdus.writeto(temporary)

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        *,
        extension: str | None = None,
        pixel_scale: float | None = None,
        star: tuple[float, float] | None = None,
        resolution: float | None = None,
        core_width: float | None = None,
    ) -> Self:
        """Read a FITS image written by hcbi or by other software.

        Parameters
        ----------
        path : path
        extension : str, optional
            By default the primary image, or else that of the first extension.
        pixel_scale, resolution : float, optional
            In mas, for a header with no WCS or no LAMBDAD.
        star : (float, float), optional
            The star's pixel (x, y), counted from 0, whatever the header says.
        core_width : float, optional
            In λ/D, for a header with no COREWDTH.

        Returns
        -------
        SkyMap
            Infinite values become NaN.
        """
        values, stated = _read_image(path, extension)
        header = stated.header
        if (pixel_scale := stated.pixel_scale() or pixel_scale) is None:
            flags = "--pixel-scale MAS, and --star X,Y if it has no CRPIX"
            raise InputError(f"{path} has no WCS with an angular scale: give {flags}")
        star = stated.star(values) if star is None else star
        north, east = stated.compass()
        return cls(
            np.where(np.isfinite(values), values, np.nan).astype(np.float64),
            pixel_scale,
            star,
            str(header.get("METHOD", Path(path).stem)),
            header.get("LAMBDAD", resolution),
            north,
            east,
            stated.celestial(star, pixel_scale),
            header.get("COREWDTH", core_width),
        )


def written_by_hcbi(path: str | os.PathLike[str]) -> bool:
    """Whether a map is one of hcbi's own, whose star is beyond doubt."""
    return "HCBIFMT" in _read_image(path, None)[1].header


def _read_image(path: str | os.PathLike[str], extension: str | None) -> tuple[NDArray, Astrometry]:
    try:
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            values, header = fits.getdata(path, extension, header=True, memmap=False)
            wcs = WCS(header, naxis=2)
    except (OSError, LookupError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"cannot read the map {path}: {cause}") from error
    values = np.squeeze(values)
    if values.ndim != 2 or values.dtype.kind not in "fiu":
        raise InputError(f"{path} is not a 2-D image: its data has shape {values.shape}")
    if header.get("HCBIFMT", 0) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer version of hcbi")
    return values, Astrometry(header, wcs, str(path))


def _degrees(direction: complex) -> float:
    return float(np.angle(direction, deg=True) % 360)
