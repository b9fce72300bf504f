"""Signal-to-noise ratios from apertures, as observers quote them."""

import numpy as np
from numpy.typing import NDArray
from photutils.aperture import CircularAperture
from scipy import ndimage, special

from hcbi.skymap import SkyMap

#: The RQA paper's apertures have a radius of 4.5 pixels of 3.73 mas, at λ/D = 15.8 mas.
PAPER_APERTURE = 4.5 * 3.73 / 15.81
#: `snr_map` tabulates an aperture's flux at about this many places per FWHM.
FINE = 32


def small_sample_snr(sky: SkyMap, offset: complex, *, fwhm: float | None = None) -> float:
    """The S/N of Mawet et al. (2014, Eq. 9), with the apertures placed as VIP places them.

    Parameters
    ----------
    sky : SkyMap
    offset : complex
        The source's dx + i dy in mas.
    fwhm : float, optional
        The apertures' diameter in pixels. By default the PSF's FWHM.

    Returns
    -------
    float
        Apertures that touch a NaN or the edge are left out. NaN if that is the source's, or if
        fewer than two others remain.
    """
    fwhm = fwhm or sky.fwhm
    places = np.array([offset / sky.pixel_scale])
    if abs(places[0]) <= fwhm / 2:
        return np.nan
    centres = _ring(places, fwhm) + complex(*sky.star)
    values, fluxes = np.asarray(sky.values, float), np.full(centres.shape, np.nan)
    for index, centre in np.ndenumerate(centres):
        mask = CircularAperture((centre.real, centre.imag), fwhm / 2).to_mask(method="exact")
        if (cutout := mask.cutout(values, fill_value=np.nan)) is not None:
            fluxes[index] = np.sum(cutout * mask.data, where=mask.data > 0)
    return float(_student(fluxes)[0])


def small_sample_threshold(radii: NDArray, sigmas: float = 5.0) -> NDArray[np.float64]:
    """The S/N that is as rare as so many Gaussian `sigmas`, after Mawet et al. (2014, Sect. 3).

    At `radii`, in FWHM, the noise is known only from the other apertures that fit on the circle.
    """
    others = np.maximum(np.floor(2 * np.pi * radii) - 1, 2)
    return -special.stdtrit(others - 1, special.ndtr(-sigmas)) * np.sqrt(1 + 1 / others)


def snr_map(sky: SkyMap, *, fwhm: float | None = None) -> SkyMap:
    """`small_sample_snr` at every pixel, with fluxes interpolated in a fine table."""
    fwhm = fwhm or sky.fwhm
    fine = int(np.ceil(FINE / fwhm))
    height, width = sky.values.shape
    table = np.empty((height * fine, width * fine))
    for y, x in np.ndindex(fine, fine):
        table[y::fine, x::fine] = aperture_fluxes(sky.values, fwhm / 2, (x / fine, y / fine))
    places = sky.offsets / sky.pixel_scale
    counts = np.where(abs(places) > fwhm / 2, _aperture_count(abs(places), fwhm), 0)
    values = np.full(places.shape, np.nan)
    for count in np.unique(counts[counts > 2]):
        centres = (_ring(places[counts == count], fwhm) + complex(*sky.star)) * fine
        fluxes = ndimage.map_coordinates(table, [centres.imag, centres.real], order=1, cval=np.nan)
        values[counts == count] = _student(fluxes)
    return sky.like(values)


def paper_snr(sky: SkyMap, offsets: NDArray) -> NDArray[np.float64]:
    """The papers' S/N of the sources at `offsets` (dx + i dy in mas), on a background-free map.

    It is the flux within 1.06 λ/D of a source, over the rms of that flux about every pixel of the
    source's annulus whose aperture is clear of all the sources.
    """
    fluxes = aperture_fluxes(sky.values, PAPER_APERTURE * sky.sampling)
    radius, pixels = PAPER_APERTURE * sky.sampling * sky.pixel_scale, sky.offsets
    background = np.isfinite(fluxes)
    for offset in offsets:
        background &= abs(pixels - offset) > 2 * radius
    ratios = np.full(len(offsets), np.nan)
    for index, offset in enumerate(offsets):
        noise = fluxes[background & (abs(abs(pixels) - abs(offset)) <= radius / 2)]
        if noise.any():
            ratios[index] = fluxes.flat[abs(pixels - offset).argmin()] / np.sqrt(np.mean(noise**2))
    return ratios


def aperture_fluxes(
    values: NDArray, radius: float, shift: tuple[float, float] = (0, 0)
) -> NDArray[np.float64]:
    """The flux in a circle about each pixel plus `shift` (x, y); NaN if it meets a NaN or edge."""
    reach = int(radius) + 2
    circle = CircularAperture((reach + shift[0], reach + shift[1]), radius)
    kernel = circle.to_mask(method="exact").to_image((2 * reach + 1, 2 * reach + 1))
    return ndimage.correlate(np.asarray(values, float), kernel, mode="constant", cval=np.nan)


def _aperture_count(radii: NDArray, fwhm: float) -> NDArray[np.int_]:
    return np.floor(np.pi / np.arcsin(fwhm / 2 / radii.clip(fwhm / 2))).astype(int)


def _ring(places: NDArray, fwhm: float) -> NDArray[np.complex128]:
    """The centres (place, aperture) of touching apertures, clockwise from places of one count."""
    steps = np.arange(_aperture_count(abs(places[:1]), fwhm)[0])
    return places[:, None] * np.exp(-2j * np.arcsin(fwhm / 2 / abs(places))[:, None] * steps)


def _student(fluxes: NDArray) -> NDArray[np.float64]:
    """Student's t of the first flux of each row against the others."""
    others = np.ma.masked_invalid(fluxes[:, 1:])
    count = np.ma.masked_less(others.count(1), 2)
    ratio = (fluxes[:, 0] - others.mean(1)) / (others.std(1, ddof=1) * np.ma.sqrt(1 + 1 / count))
    return np.ma.filled(ratio, np.nan)
