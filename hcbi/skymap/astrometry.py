"""What the header of a map says of the star's place, the pixel scale and the compass."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray
from scipy import ndimage

from hcbi.errors import InputError

Pixel = tuple[float, float]

#: Keywords that name the star's pixel, and the number that each pair gives the first pixel.
#: pyKLIP writes the first pair, and for JWST the second.
STAR_KEYWORDS = {("PSFCENTX", "PSFCENTY"): 0, ("STARCENX", "STARCENY"): 1}
ASK_FOR_STAR = "give --star X,Y, counted from 0"


@dataclass(frozen=True)
class Astrometry:
    """A map's header, with its WCS. Errors speak of the map as `name`."""

    header: fits.Header
    wcs: WCS
    name: str

    def star(self, values: NDArray) -> Pixel:
        """The star's pixel (x, y), counted from 0, in the map of these `values`."""
        for keys, first in STAR_KEYWORDS.items():
            if (stated := self._pair(*keys)) is not None:
                return _pixel(stated - first)
        if (reference := self._pair("CRPIX1", "CRPIX2")) is None:
            raise InputError(f"{self.name} has no CRPIX to place the star: {ASK_FOR_STAR}")
        if self._has_axes and not self.wcs.has_celestial:
            self._axes()  # It refuses a matrix that has no inverse.
            to_origin = np.linalg.solve(self.wcs.pixel_scale_matrix, self.wcs.wcs.crval)
            return _pixel(reference - 1 - to_origin)
        if "HCBIFMT" not in self.header and (doubt := _doubt(reference - 1, values)):
            raise InputError(
                f"CRPIX of {self.name} may not be the star, as {doubt}: {ASK_FOR_STAR}"
            )
        return _pixel(reference - 1)

    def pixel_scale(self) -> float | None:
        """The pixel scale in mas, if the WCS has one."""
        if not self._has_axes:
            return None
        # Without CDELT, a PC matrix either holds the scale or only turns the axes.
        unscaled = np.isclose(np.hypot(*self.wcs.pixel_scale_matrix[0]), 1, atol=1e-3)
        return None if unscaled and not self._has_key("CDELT|CD._") else abs(self._axes()[0])

    def compass(self) -> tuple[complex, complex] | tuple[None, None]:
        """The directions of north and of east as dx + i dy, if the header gives them."""
        if "HCBIFMT" in self.header and (angles := self._pair("NORTH", "EAST")) is not None:
            north, east = np.exp(1j * np.radians(angles)).round(12)
            return complex(north), complex(east)
        if not self._has_axes:
            return None, None
        first, second = (axis / abs(axis) for axis in self._axes())
        names = "|".join(self.wcs.wcs.ctype).upper()
        if self.wcs.wcs.lat == 0 or re.search(r"DEC.*\|.*RA", names):
            return first, second
        # Offsets with other names are east and north if they lie as on the sky, with east left.
        east_left = first.real < 0 and (second / first).imag < 0
        if self.wcs.has_celestial or re.search(r"RA.*\|.*DEC", names) or east_left:
            return second, first
        if abs(first - 1) + abs(second - 1j) > 1e-3:
            raise InputError(f"{self.name} is turned or mirrored against the frames by its WCS")
        return None, None

    def celestial(self, star: Pixel, pixel_scale: float) -> dict[str, Any] | None:
        """The cards that state the star's celestial coordinates and their frame, if it has any."""
        if not (self._has_axes and self.wcs.has_celestial):
            return None
        wcs = self.wcs.deepcopy()
        if self.pixel_scale() is None:
            wcs.wcs.cdelt = [pixel_scale / 3.6e6] * 2
        if np.allclose(wcs.wcs.crpix, star, rtol=0, atol=1e-6):
            wcs.wcs.crpix += 1  # CRPIX was the star's, counted from 0 as pyKLIP does.
        place, stated = wcs.wcs_pix2world([star], 0)[0], wcs.to_header()
        cards = {key: stated[key] for key in ("RADESYS", "EQUINOX") if key in stated}
        for number, axis in enumerate((wcs.wcs.lng, wcs.wcs.lat), 1):
            cards[f"CTYPE{number}"] = f"{wcs.wcs.ctype[axis][:4]:-<4}-TAN"
            cards[f"CRVAL{number}"] = float(place[axis])
        return cards

    @property
    def _has_axes(self) -> bool:
        """Whether the WCS gives angles on the sky."""
        angular = all(unit.is_equivalent("mas") for unit in self.wcs.wcs.cunit)
        return angular and self._has_key("CDELT|CD._|PC._")

    def _has_key(self, stems: str) -> bool:
        return any(re.fullmatch(f"({stems})[12]", key) for key in self.header)

    def _pair(self, *keys: str) -> NDArray | None:
        values = [self.header.get(key) for key in keys]
        return np.array(values, float) if all(isinstance(v, int | float) for v in values) else None

    def _axes(self) -> tuple[complex, complex]:
        """How each world coordinate grows across the array, in mas per pixel, as dx + i dy."""
        first, second = (
            complex(*row) * unit.to("mas")
            for row, unit in zip(self.wcs.pixel_scale_matrix, self.wcs.wcs.cunit, strict=True)
        )
        if not first or min(abs(second / first - turn) for turn in (1j, -1j)) > 1e-3:
            raise InputError(f"the pixels of {self.name} are not square")
        return first, second


def _pixel(place: NDArray) -> Pixel:
    return float(place[0]), float(place[1])


def _doubt(reference: NDArray, values: NDArray) -> str | None:
    """Why a WCS's reference pixel, which may be any pixel, should not be taken for the star."""
    if (masked := _masked_core(values)) is not None:
        away = np.hypot(*(masked - reference)) > 0.6
        return "the map's round mask lies at {:.1f},{:.1f}".format(*masked) if away else None
    size = np.array(values.shape[::-1])
    if np.array_equal(reference + 1, (size - 1) / 2):
        return "it is the middle of the map only if it counts from 0"
    if (abs(reference - (size - 1) / 2) > size / 4).any():
        return "it lies far from the middle of the map"
    return None


def _masked_core(values: NDArray) -> NDArray | None:
    """The centre (x, y) of the largest hole in a map, if that is a disc as drawn over a star."""
    shown = np.isfinite(values) & (values != 0)
    holes, count = ndimage.label(ndimage.binary_fill_holes(shown) & ~shown)
    if not count:
        return None
    pixels = np.argwhere(holes == 1 + np.bincount(holes.ravel())[1:].argmax())[:, ::-1]
    centre = pixels.mean(0)
    radius = np.hypot(*(pixels - centre).T).max()
    return centre if radius >= 2 and len(pixels) > 0.9 * np.pi * radius**2 else None
