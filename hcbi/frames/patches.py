"""Patches too sharp to have come through the optics: hot and dead clusters, counters, stripes.

A region that stands out from its surroundings is the camera's if it ends in a cliff. A softer edge
is the camera's if the image has the power that it implies beyond the optics' cutoff, where no
light has any.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from hcbi.frames.defects import fill, scatter

#: The power beyond the cutoff must be this many standard deviations.
SIGMAS = 7
#: The pixels' responses may differ by this share, which also puts power there.
RESPONSE_SCATTER = 0.03
#: The share of its edge's height that is left just outside a patch. No PSF is as steep as the
#: first. Up to the second, the power beyond the cutoff decides.
HARD_RIM, SOFT_RIM = 0.1, 0.45
#: The edge stands at least this many standard deviations high.
LEAST_EDGE = 4.5
#: A larger share of the frame is no patch, but an amplifier with a bias of its own.
LARGEST = 0.2
SMALL, MOST_PASSES = 25, 8
BESIDE = ndimage.generate_binary_structure(2, 1)


class Beyond:
    """The part of an image beyond the cutoff. White noise keeps the share `noise` of its rms."""

    def __init__(self, shape: tuple[int, ...], cutoff: float) -> None:
        fy, fx = (np.arange(n) / (2 * n) for n in shape)
        rise = (np.hypot(fy[:, None], fx) - 1.03 * cutoff) / 0.1
        self._passed = np.sin(np.pi / 2 * rise.clip(0, 1)) ** 2
        self.share = float(self._passed.mean())
        self.noise = max(float(np.sqrt(np.mean(self._passed**2))), 1e-9)

    def __call__(self, image: NDArray) -> NDArray:
        return fft.idctn(fft.dctn(image) * self._passed)


def find_patches(
    image: NDArray, noise: NDArray, good: NDArray[np.bool_], cutoff: float
) -> NDArray[np.bool_]:
    """The pixels (y, x) of the patches.

    Parameters
    ----------
    image, noise, good : ndarray, (y, x)
        A mean of frames that are not registered, its standard deviation, and its usable pixels.
    cutoff : float
        Of the optics, in cycles per pixel.
    """
    beyond = Beyond(image.shape, cutoff)
    found = _stripes(image) | _stripes(image.T).T
    for _ in range(MOST_PASSES):
        usable, mended = good & ~found, image.astype(np.float32)
        fill(mended[None], usable[None])
        # What is masked already must leave no power that its neighbours would be blamed for.
        for _ in range(0 if usable.all() else 20):
            mended -= 1.5 * beyond(mended) * ~usable
        stray = beyond(mended)
        doubt = noise * max(scatter(stray / noise) / beyond.noise, 1)
        if not _has_cliffs(mended, doubt) and not (abs(stray) > 4.5 * beyond.noise * doubt).any():
            break
        new = np.zeros_like(found)
        for background, sign, level in product(_backgrounds(mended), (1, -1), (0.4, 0.04)):
            relief = sign * (mended - background)
            cut = np.maximum(level * ndimage.maximum_filter(relief, 5), 2 * doubt)
            labels = ndimage.label(usable & (relief > cut))[0]
            for box, inside in _sharp(labels, relief, sign * stray, doubt, mended, beyond):
                new[box] |= inside
        if not new.any():
            break
        found |= new
    return found & ~_clipped_core(image - np.median(image), noise, found, good, cutoff)


def _clipped_core(
    light: NDArray, noise: NDArray, found: NDArray, good: NDArray, cutoff: float
) -> NDArray[np.bool_]:
    """The patches that the brightest light surrounds. Saturation gives a core edges."""
    labels, rest = ndimage.label(found)[0], good & ~found
    rims = np.where(rest, ndimage.grey_dilation(labels, footprint=BESIDE), 0)
    if not len(numbers := np.unique(rims[rims > 0])):
        return np.zeros_like(found)
    total, area = (ndimage.gaussian_filter(x * rest, 0.7 / cutoff) for x in (light, 1.0))
    halo = total / area.clip(1e-6)
    around, heights = (
        np.array(ndimage.median(x, at, numbers)) for x, at in ((halo, rims), (light, labels))
    )
    least = max(0.5 * halo[rest].max(), SIGMAS * float(np.median(noise)))
    return np.isin(labels, numbers[(around > least) & (heights > around)])


def _sharp(
    labels: NDArray,
    relief: NDArray,
    stray: NDArray,
    doubt: NDArray,
    light: NDArray,
    beyond: Beyond,
) -> Iterator[tuple[tuple[slice, ...], NDArray[np.bool_]]]:
    """The bounding box, and the pixels in it, of each labelled region that is the camera's."""

    def total(values: NDArray) -> NDArray:
        return np.bincount(labels.ravel(), values.ravel())

    regions, sizes = np.where(labels, relief, 0), np.bincount(labels.ravel())
    sharp, deviation = beyond(regions), np.hypot(doubt, RESPONSE_SCATTER * light)
    expected, seen = total(regions * sharp), total(regions * stray)
    variance = total((sharp * deviation) ** 2) / total(sharp**2).clip(1e-30)
    # The noise within a region is part of it, and has power beyond the cutoff too.
    signal = seen - 1.5 * beyond.share * total(deviation**2)
    implied = (seen > 0.6 * expected) & (seen < 2 * expected)
    implied &= signal > SIGMAS * np.sqrt(abs(expected) * variance)
    bordering = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    outside = np.where(labels, 0, ndimage.grey_dilation(labels, footprint=BESIDE)).ravel()
    rims = np.bincount(outside, abs(relief).ravel(), len(sizes))
    rims = rims / np.bincount(outside, minlength=len(sizes)).clip(1)
    hopeful = (implied | (rims * sizes < HARD_RIM * total(regions))) & (
        sizes < LARGEST * labels.size
    )
    hopeful &= total(regions) > LEAST_EDGE * total(doubt)
    boxes, loudest = ndimage.find_objects(labels), ndimage.maximum_filter(abs(stray), 9)
    for label in np.flatnonzero(hopeful):
        box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in boxes[label - 1])
        inside = labels[box] == label
        edge, outside = inside & _grown(~inside), _grown(inside) & ~inside
        # A small region is judged by its middling pixels, for speckles may lie under it.
        small, heights, rims = sizes[label] <= SMALL, relief[box][edge], abs(relief[box][outside])
        lowest = np.quantile(heights, 0.15)
        rim = np.quantile(rims, 0.85) / lowest
        # A median leaves nothing beside the top of a speckle, though the image slopes there.
        cliff = max(rim, small * np.ptp(light[box][outside]) / 3 / lowest) < HARD_RIM
        # At two pixels per λ/D an Airy disc is nearly as steep, but it rises towards its middle.
        cliff &= sizes[label] > 1 and not (small and relief[box].max() > 2 * np.median(heights))
        soft = (1.5 * np.median(rims) / np.median(heights) if small else rim) < SOFT_RIM
        # A strong patch rings. Its neighbours wait for the next pass, in which it is gone.
        loud = abs(stray[box][inside]).max() > 0.3 * loudest[box][inside].max()
        high = np.median(heights) > LEAST_EDGE * np.median(doubt[box][edge])
        # At the border a speckle gets a kink from the mirroring transform, and has a short rim.
        faint = np.median(heights) < 2 * np.median(light[box][outside])
        high &= not (small and faint and label in bordering)
        if high and (cliff or (soft and implied[label] and loud)):
            yield box, inside


def _grown(pixels: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return ndimage.binary_dilation(pixels, BESIDE)


def _has_cliffs(image: NDArray, doubt: NDArray) -> bool:
    """Whether any step between pixels is far greater than the one before it."""
    for values, noise in ((image, doubt), (image.T, doubt.T)):
        steps = abs(np.diff(values)) + noise[:, 1:]
        beside = np.minimum(steps[:, :-2], steps[:, 2:])
        if (HARD_RIM * steps[:, 1:-1] > beside).any():
            return True
    return False


def _backgrounds(image: NDArray) -> Iterator[NDArray]:
    """What the image would be without patches up to 3, 7 and 22 pixels wide, and without any."""
    yield ndimage.median_filter(image, 5, mode="mirror")
    for width in (15, 45):
        across = ndimage.median_filter(image, (1, width), mode="mirror")
        yield ndimage.median_filter(across, (width, 1), mode="mirror")
    yield np.full_like(image, np.median(image))


def _stripes(image: NDArray) -> NDArray[np.bool_]:
    """Whole rows that are evenly offset. Near two pixels per λ/D they have no power to show.

    A diffraction spike is not even: it fades away from the star.
    """
    relief = image - ndimage.median_filter(image, (9, 1), mode="mirror")
    low, offset, high = np.quantile(relief, (0.1, 0.5, 0.9), axis=1)
    even = (abs(offset) > high - low) & (abs(offset) > SIGMAS * scatter(offset))
    return np.broadcast_to(even[:, None], image.shape)
