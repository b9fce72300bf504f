"""Several stars in one mean image. Each is a copy of the same PSF, which is fitted with them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import interpolate, ndimage, optimize

from hcbi.frames.defects import fill, scatter

#: A peak of the first share of the highest may be a star. On the first ring of another star, where
#: static speckles are strongest, it needs the second.
FAINTEST, BRIGHT = 0.04, 0.2
#: It also stands this many times the scatter at its radius above the median there.
CLEAR = 4
MOST_STARS = 6
#: Stars nearer than this many λ/D are one.
RESOLVED = 0.9
#: The fit takes the pixels within this many λ/D of a star.
REACH = 4.0
#: The PSF's radial profile is a spline. Its knots are so many λ/D apart in the core, and spread
#: out beyond `FINE_KNOTS` of them. The first `OVAL_KNOTS` may also draw the core out.
KNOT, FINE_KNOTS, OVAL_KNOTS = 0.4, 16, 4
#: The errors come from the residuals at this many other position angles.
ANGLES = 48


@dataclass(frozen=True, eq=False)
class Stars:
    """A first star, and others beside it.

    Attributes
    ----------
    first : complex
        Its place, as x + i y in pixels.
    offsets, contrasts : ndarray, (star,)
        Of the others from the first, as dx + i dy in pixels, and their fluxes over its flux.
    offset_errors, contrast_errors : ndarray, (star,)
        Standard deviations, along either axis for an offset.
    freedom : ndarray, (star,)
        The number of independent speckles on which those errors were measured.
    """

    first: complex
    offsets: NDArray[np.complex128]
    contrasts: NDArray[np.float64]
    offset_errors: NDArray[np.float64]
    contrast_errors: NDArray[np.float64]
    freedom: NDArray[np.float64]

    @property
    def places(self) -> NDArray[np.complex128]:
        """The places of all stars, as x + i y in pixels."""
        return self.first + np.append(0, self.offsets)

    def seen_from(self, place: complex) -> "Stars":
        """Put the star nearest to `place` first. The one that was first takes its errors."""
        if not (nearest := abs(self.places - place).argmin()):
            return self
        offsets, contrasts = self.offsets.copy(), self.contrasts.copy()
        offset, contrast = offsets[nearest - 1], contrasts[nearest - 1]
        offsets[nearest - 1], contrasts[nearest - 1] = 0, 1
        first = self.first + offset
        return replace(self, first=first, offsets=offsets - offset, contrasts=contrasts / contrast)


def _peaks(
    image: NDArray, sampling: float, faintest: float
) -> tuple[NDArray[np.complex128], NDArray]:
    """The places (x + i y) of the peaks that stand clear of the speckles, and their heights.

    The highest comes first, and has a height of one.
    """
    image = image.astype(np.float32)
    fill(image[None], np.isfinite(image)[None])
    narrow, wide = (ndimage.gaussian_filter(image, sigma * sampling) for sigma in (0.1, 2))
    # Finer pixels part two stars that nearly touch.
    zoom = max(round(4 / sampling), 1)
    fine = ndimage.zoom(narrow - wide, zoom, mode="nearest", grid_mode=True)
    fine, unit = fine / fine.max(), sampling * zoom
    places, heights = _maxima(fine, unit)
    # A star on the flank of another has no peak of its own, but makes that one lopsided.
    y, x = np.indices(fine.shape)
    first = places[0]
    near = abs(x + 1j * y - first) < 2 * unit
    odd = np.zeros_like(fine)
    odd[near] = fine[near] - np.nan_to_num(_at(fine, 2 * first - (x + 1j * y)[near]), nan=1)
    flank, height = (found[:1] for found in _maxima(odd, unit))
    if (height > BRIGHT).any() and (abs(places[1:][heights[1:] > height] - first) > 2 * unit).all():
        places, heights = np.append(places, flank), np.append(heights, height)
    order = np.argsort(-heights, kind="stable")
    places, heights = places[order], heights[order]
    apart = ~np.tril(abs(places[:, None] - places) < 0.7 * unit, -1).any(1)
    places, heights = places[apart], heights[apart]
    radius, stars = abs(x + 1j * y - first), [0]
    for n in np.flatnonzero(heights > faintest)[1:]:
        ring = fine[abs(radius - abs(places[n] - first)) < unit / 2]
        apart = abs(places[n] - places[stars]) > 2 * unit
        clear = heights[n] - np.median(ring) > CLEAR * scatter(ring) or not apart[0]
        clear &= (apart | (heights[n] > BRIGHT * heights[stars])).all()
        # Every star has the speckles of the first.
        copied = heights[stars[1:]] * _at(fine, first + places[n] - places[stars[1:]])
        if clear and not (copied > 0.4 * heights[n]).any() and len(stars) < MOST_STARS:
            stars.append(n)
    return (places[stars] + 0.5 + 0.5j) / zoom - (0.5 + 0.5j), heights[stars]


def _maxima(image: NDArray, unit: float) -> tuple[NDArray, NDArray]:
    """The places and heights of the highest local maxima. `unit` is λ/D in pixels."""
    highest = ndimage.maximum_filter(image, 2 * round(0.25 * unit) + 1)
    y, x = np.nonzero((image == highest) & (image > 0))
    order = np.argsort(-image[y, x], kind="stable")[: 4 * MOST_STARS]
    return (x + 1j * y)[order], image[y, x][order]


def find_stars(
    image: NDArray,
    sampling: float,
    *,
    snr: float,
    faintest: float = FAINTEST,
    weight: NDArray | None = None,
) -> Stars | None:
    """The bright stars of an image (y, x), the brightest first; None if there is only one.

    Peaks above `faintest` times the highest are stars if the fit gives them an S/N above `snr`.
    `fit_stars` explains the other arguments.
    """
    places, heights = _peaks(image, sampling, faintest)
    while len(places) > 1:
        stars = fit_stars(image, sampling, places, heights[1:], weight=weight)
        places, heights = stars.places, np.append(1, stars.contrasts)
        ratios = np.nan_to_num(stars.contrasts / stars.contrast_errors)
        ratios *= ~np.tril(abs(places[:, None] - places) < RESOLVED * sampling, -1)[1:].any(1)
        # A speckle on the first ring may have looked higher than it is.
        ratios *= (stars.contrasts > BRIGHT) | (abs(stars.offsets) > 2 * sampling)
        if ratios.min() > snr:
            if heights.argmax() == 0:
                return stars
            order = np.argsort(-heights)
            contrasts = heights[order[1:]] / heights.max()
            return fit_stars(image, sampling, places[order], contrasts, weight=weight)
        places, heights = (np.delete(x, 1 + ratios.argmin()) for x in (places, heights))
    return None


def fit_stars(
    image: NDArray,
    sampling: float,
    places: NDArray,
    contrasts: NDArray,
    *,
    weight: NDArray | None = None,
) -> Stars:
    """Fit stars near `places` (x + i y), of which all but the first have about these `contrasts`.

    Parameters
    ----------
    image : ndarray, (y, x)
        NaN where there are no data.
    sampling : float
        Pixels per λ/D.
    places, contrasts : ndarray
    weight : ndarray, (y, x), optional
        The share of the frames that show each pixel.
    """
    weight = np.where(np.isfinite(image), 1.0 if weight is None else weight, 0)
    image, (y, x) = image / np.nanmax(image), np.indices(image.shape)
    pixels, others = np.asarray(x + 1j * y), len(contrasts)
    near = np.any([abs(pixels - place) < REACH * sampling for place in places], 0)
    near &= weight > 0
    profile = _Profile(sampling, 2 * abs(places - places[0]).max() + (REACH + 2) * sampling)

    def unpacked(numbers: NDArray) -> tuple[NDArray, NDArray]:
        first, *offsets = numbers[: 2 * others + 2].copy().view(complex)
        return first + np.append(0, offsets), np.append(1, numbers[2 * others + 2 :])

    def misfit(numbers: NDArray, used: NDArray[np.bool_]) -> NDArray:
        """What the best PSF for these stars leaves of the `used` pixels, weighted."""
        stars, root = zip(*unpacked(numbers), strict=True), np.sqrt(weight[used])
        shapes = root[:, None] * sum(c * profile(pixels[used] - place) for place, c in stars)
        normal, values = shapes.T @ shapes, root * image[used]
        ridge = 1e-9 * np.trace(normal) / len(normal) * np.eye(len(normal))
        return values - shapes @ np.linalg.solve(normal + ridge, shapes.T @ values)

    start = np.append(np.append(places[0], places[1:] - places[0]).view(float), contrasts)
    room = np.append(np.full(2 * others + 2, 0.8 * sampling), np.full(others, 2.0))
    scale = np.append(np.ones(2 * others + 2), np.maximum(contrasts, 1e-6))
    best = optimize.least_squares(
        misfit,
        start,
        args=(near,),
        bounds=(start - room, start + room),
        x_scale=scale,
        max_nfev=25,
        ftol=1e-5,
        gtol=None,
    )
    places, fluxes = unpacked(best.x)

    # What the fit would make of the speckles at other position angles is its error.
    radius = abs(pixels - places[0])
    rings = np.any([abs(radius - abs(p - places[0])) < (REACH + 1) * sampling for p in places], 0)
    rings &= weight > 0
    left = np.full(image.shape, np.nan)
    left[rings] = misfit(best.x, rings) / np.sqrt(weight[rings])
    turns = np.exp(2j * np.pi * np.arange(1, ANGLES)[:, None] / ANGLES)
    turned = _at(left, places[0] + turns * (pixels[near] - places[0]))
    shown = np.isfinite(_at(left, places[0] + turns * (places[1:] - places[0])))
    shown &= abs((turns - 1) * (places[1:] - places[0])) > sampling / 2
    # The residuals have holes of their own, whose share of the noise is made up for.
    moves = np.nan_to_num(turned) @ np.linalg.pinv(best.jac).T
    moves /= np.sqrt(np.isfinite(turned).mean(1, keepdims=True).clip(0.25))
    squares = (moves[:, 2 : 2 * others + 2 : 2] ** 2 + moves[:, 3 : 2 * others + 2 : 2] ** 2) / 2
    count = np.where(shown.any(0), shown.sum(0), np.nan)
    offset_errors, contrast_errors = (
        np.sqrt((variance * shown).sum(0) / count)
        for variance in (squares, moves[:, 2 * others + 2 :] ** 2)
    )
    offsets = places[1:] - places[0]
    # Beside a second star the speckles are stronger than elsewhere at that radius.
    nearer = abs(offsets)[:, None] / abs(offsets[:, None] - offsets).clip(sampling)
    np.fill_diagonal(nearer, 0)
    stronger = np.sqrt(1 + (nearer**2 - 1).clip(0) @ fluxes[1:] ** 2)
    offset_errors, contrast_errors = stronger * offset_errors, stronger * contrast_errors
    freedom = np.nan_to_num(count) * np.minimum(2 * np.pi * abs(offsets) / sampling / ANGLES, 1)
    return Stars(complex(places[0]), offsets, fluxes[1:], offset_errors, contrast_errors, freedom)


class _Profile:
    """The shapes, (pixel, shape), of which a PSF is a sum, out to `reach` pixels."""

    def __init__(self, sampling: float, reach: float) -> None:
        self._unit = KNOT * FINE_KNOTS * sampling
        self._last = int(self._knots(reach)) + 1

    def _knots(self, radii: NDArray | float) -> NDArray:
        return FINE_KNOTS * np.arcsinh(np.divide(radii, self._unit))

    def __call__(self, offsets: NDArray) -> NDArray:
        at = self._knots(abs(offsets)).clip(0, self._last)
        knots = np.arange(-5, self._last + 6)
        splines = interpolate.BSpline.design_matrix(at, knots, 5).toarray()
        # The profile is even, so the two splines centred at negative radii join their mirrors.
        splines[:, 3:5] += splines[:, 1::-1]
        radial, oval = splines[:, 2:], np.exp(2j * np.angle(offsets))[:, None]
        oval = oval * radial[:, 1:OVAL_KNOTS] * np.tanh(at[:, None] ** 2)
        return np.hstack([radial, oval.real, oval.imag])


def _at(image: NDArray, places: NDArray) -> NDArray:
    """The nearest pixel's value, or NaN. Interpolation would smooth the speckles."""
    return ndimage.map_coordinates(image, [places.imag, places.real], order=0, cval=np.nan)
