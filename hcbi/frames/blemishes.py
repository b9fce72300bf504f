"""Patches that stand still on the camera and are not starlight: clusters, counters, glows.

Two signs give one away. No light has spatial frequencies beyond the optics' cutoff, so a sharp
edge is the camera's. And all light moves and flickers with the star, so a blob that does not is
the camera's too.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from hcbi.frames.defects import fill

#: A patch must stand out by this many standard deviations, in whichever sign gives it away.
SIGMAS = 7
#: The pixels' responses may differ by this share.
RESPONSE_SCATTER = 0.02
#: Just outside a sharp patch, at most this share of its height is left.
RIM = 0.2
#: A larger share of the frame is no blemish, but an amplifier with a bias of its own.
LARGEST = 0.2
#: A blob stands still if it follows the star's motion and flicker by less than this share.
FOLLOWS = 0.35
#: The star has to move by this many λ/D, or to flicker by this share, for that to be judged.
LEAST_MOTION, LEAST_FLICKER = 0.1, 0.02
MOST_BLOBS, MOST_PASSES = 30, 8
TOUCHING = np.ones((3, 3), bool)


def sharp_patches(
    image: NDArray, noise: NDArray, good: NDArray[np.bool_], cutoff: float
) -> NDArray[np.bool_]:
    """The pixels of patches that are too sharp to have come through the optics.

    Parameters
    ----------
    image, noise, good : ndarray, (y, x)
        A mean of frames that are not registered, its standard deviation, and its usable pixels.
    cutoff : float
        Of the optics, in cycles per pixel.
    """
    fy, fx = (np.arange(n) / (2 * n) for n in image.shape)
    passed = np.sin(np.pi / 2 * ((np.hypot(fy[:, None], fx) - 1.03 * cutoff) / 0.1).clip(0, 1)) ** 2

    def beyond(values: NDArray) -> NDArray:
        return fft.idctn(fft.dctn(values) * passed)

    found = _stripes(image, good)
    for _ in range(MOST_PASSES if passed.mean() > 0.02 else 0):
        usable, mended = good & ~found, image.astype(np.float32)
        fill(mended[None], usable[None])
        # What is masked already must leave no power beyond the cutoff to blame its neighbours for.
        for _ in range(0 if usable.all() else 20):
            mended -= 1.5 * beyond(mended) * ~usable
        stray = beyond(mended)
        doubt = np.hypot(noise, RESPONSE_SCATTER * mended)
        doubt *= max(_scatter(stray / doubt) / np.sqrt(np.mean(passed**2)), 1)
        if not (abs(stray) > 0.4 * SIGMAS * np.sqrt(np.mean(passed**2)) * doubt).any():
            break
        loudest = ndimage.maximum_filter(abs(stray), 9)
        new = np.zeros_like(found)
        for relief in _reliefs(mended):
            highest = ndimage.maximum_filter(relief, 5)
            labels, _ = ndimage.label(usable & (relief > np.maximum(0.4 * highest, 2 * doubt)))
            patch = np.where(labels, relief, 0)
            # The power beyond the cutoff that each patch would have if it were the camera's.
            expected = np.bincount(labels.ravel(), (patch * beyond(patch)).ravel())
            seen = np.bincount(labels.ravel(), (patch * relief.sign * stray).ravel())
            sizes = np.bincount(labels.ravel())
            error = np.bincount(labels.ravel(), doubt.ravel()) / sizes * np.sqrt(abs(expected))
            suspect = (seen > 0.6 * expected) & (seen < 2 * expected) & (seen > SIGMAS * error)
            boxes = ndimage.find_objects(labels)
            for label in np.flatnonzero(suspect & (sizes < LARGEST * image.size)):
                box = tuple(slice(max(s.start - 1, 0), s.stop + 1) for s in boxes[label - 1])
                inside = labels[box] == label
                # A strong patch rings, and is taken first so that the ringing is gone.
                own = abs(stray[box][inside]).max() > 0.3 * loudest[box][inside].max()
                rim = relief[box][ndimage.binary_dilation(inside) & ~inside]
                if own and np.median(rim) < RIM * np.median(relief[box][inside]):
                    new[box] |= inside
        if not new.any():
            break
        found |= new
    return found
