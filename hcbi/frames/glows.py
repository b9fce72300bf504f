"""Blobs that stand still on the camera while all starlight moves and flickers with the star."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hcbi.frames.defects import scatter
from hcbi.frames.fourier import regrid
from hcbi.frames.registration import find_peaks, smooth

#: A blob is judged if it stands this many times the roughness of its surroundings above them.
PROMINENCE = 6
#: A speckle that has lasted for a short sequence stays below the first prominence, and flickers by
#: more than the second share of its light.
ABOVE_SPECKLES, STEADY = 12, 0.2
#: It is a glow if it follows under this share of the star's changes, by so many standard errors.
FOLLOWS, SIGMAS = 0.35, 6
#: The least flicker, and motion along x and y in λ/D, of the star that can be compared with.
LEAST_CHANGE = np.array([0.02, 0.1, 0.1])
#: Those changes must also be this many times the star's photon noise.
CLEAR = 4
#: The standard deviations in λ/D of the Gaussians with which blobs are sought.
WIDTHS = (0.35, 1.0, 3.0)
FEWEST_FRAMES, MOST_BLOBS = 12, 12


class _Blob(NamedTuple):
    """A peak of the mean frame at (y, x), and what it does from frame to frame.

    `changes` is (time, 3): its relative brightness, and its shift along x and y in λ/D. `noise`
    is what photons and the read-out add to each.
    """

    place: tuple[int, int]
    width: float
    changes: NDArray
    noise: NDArray


def find_glows(frames: NDArray, read_noise: float, sampling: float) -> NDArray[np.bool_]:
    """The pixels (y, x) of the glows in frames (time, y, x) of electrons, not registered."""
    found = np.zeros(frames.shape[1:], bool)
    if len(frames) < FEWEST_FRAMES:
        return found
    mean = frames.mean(0, dtype=float)
    blobs = [
        _follow(frames, mean, place, width * sampling, read_noise, sampling)
        for width in WIDTHS
        for place in _peaks(mean, width * sampling)
    ]
    compact = [blob for blob in blobs if blob.width <= WIDTHS[0] * sampling]
    if not compact:
        return found
    star = max(compact, key=lambda blob: np.sum(blob.changes.var(0) / blob.noise**2))
    usable = star.changes.std(0) > np.maximum(LEAST_CHANGE, CLEAR * star.noise)
    for blob in blobs if usable.any() else ():
        apart = np.hypot(*np.subtract(blob.place, star.place)) > 2 * (blob.width + star.width)
        # A speckle of a steady star also seems to move. The star itself is then never quiet.
        quiet = mean[blob.place] < mean[star.place] / 2 or _is_noise(blob)
        suspect = apart and quiet and not found[blob.place] and _stands_still(blob, star, usable)
        suspect = suspect and not _may_be_speckle(blob, mean)
        if suspect and not _sharpens(frames, blob, star, sampling):
            found |= _extent(mean, blob, star)
    return found


def _peaks(mean: NDArray, width: float) -> list[tuple[int, int]]:
    """The places of the highest blobs of about this width in pixels."""
    relief = _relief(mean, width)
    y, x = np.nonzero((relief > 0) & (relief == ndimage.maximum_filter(relief, int(4 * width) | 1)))
    highest = np.argsort(-relief[y, x])[:MOST_BLOBS]
    places = zip(y[highest].tolist(), x[highest].tolist(), strict=True)
    return [at for at in places if _stands_out(relief, at, width, PROMINENCE)]


def _stands_out(relief: NDArray, place: tuple[int, int], width: float, times: float) -> bool:
    return relief[place] > times * scatter(relief[_box(place, 16 * width)])


def _may_be_speckle(blob: _Blob, mean: NDArray) -> bool:
    flickers = blob.changes[:, 0].std() > max(STEADY, CLEAR / 2 * blob.noise[0])
    relief = _relief(mean, blob.width)
    return flickers and not _stands_out(relief, blob.place, blob.width, ABOVE_SPECKLES)


def _relief(image: NDArray, width: float) -> NDArray:
    return ndimage.gaussian_filter(image, width) - ndimage.gaussian_filter(image, 2 * width)


def _box(place: tuple[int, int], reach: float) -> tuple[slice, ...]:
    return tuple(slice(max(at - round(reach), 0), at + round(reach) + 1) for at in place)


def _follow(
    frames: NDArray,
    mean: NDArray,
    place: tuple[int, int],
    width: float,
    read_noise: float,
    sampling: float,
) -> _Blob:
    """Fit each frame near `place` with the mean's blob, its two slopes and a constant."""
    box = _box(place, 4 * width + sampling / 2)
    blob = ndimage.gaussian_filter(mean[box], width / 2, mode="nearest")
    up, across = np.gradient(blob, 1 / sampling)
    shapes = np.array([blob, -across, -up, np.ones_like(blob)]).reshape(4, -1)
    readers = np.linalg.pinv(shapes.T)[:3]
    changes = (frames[:, *box] - mean[box]).reshape(len(frames), -1) @ readers.T
    noise = np.sqrt(readers**2 @ (mean[box].clip(0).ravel() + read_noise**2 + 0.1))
    return _Blob(place, width, changes, noise + 1e-12)


def _is_noise(blob: _Blob) -> bool:
    return bool((blob.changes.std(0) < CLEAR / 2 * blob.noise).all())


def _stands_still(blob: _Blob, star: _Blob, usable: NDArray[np.bool_]) -> bool:
    own, stars = blob.changes[:, usable], star.changes[:, usable]
    power = np.sum(stars**2, 0)
    slopes = np.sum(own * stars, 0) / power
    left = own - slopes * stars
    # Speckles last for several frames, which leaves fewer independent ones.
    memory = (np.sum(left[1:] * left[:-1], 0) / (np.sum(left**2, 0) + 1e-300)).clip(0, 0.95)
    weights = power / (left.var(0) + 1e-12) * (1 - memory) / (1 + memory)
    slope, error = np.average(slopes, weights=weights), weights.sum() ** -0.5
    return bool(abs(slope) < FOLLOWS and 1 - slope > SIGMAS * error)


def _sharpens(frames: NDArray, blob: _Blob, star: _Blob, sampling: float) -> bool:
    """Whether the blob rises when the frames are registered on the star, as all light does."""
    track = find_peaks(smooth(frames[:, *_box(star.place, 4 * sampling)], sampling))[0][:, 0]
    track -= np.median(track, 0)
    registered = regrid(frames, track, (frames.shape[1], frames.shape[2]))
    box = _box(blob.place, blob.width + 2 * track.std(0).max())
    before, after = (_relief(x.mean(0), blob.width)[box].max() for x in (frames, registered))
    return bool(after > 1.02 * before)


def _extent(mean: NDArray, blob: _Blob, star: _Blob) -> NDArray[np.bool_]:
    """A disc out to where the blob's profile stops falling, or sinks into what surrounds it."""
    y, x = np.indices(mean.shape)
    radius = np.hypot(y - blob.place[0], x - blob.place[1])
    reach = np.hypot(*np.subtract(blob.place, star.place)) - 3 * star.width
    step = max(blob.width / 2, 1)
    rings = (mean[abs(radius - r) <= step / 2] for r in np.arange(0, reach, step))
    inner, edge = np.inf, 0.0
    for number, ring in enumerate(rings):
        level, edge = np.median(ring), number * step
        if edge > 2 * blob.width and inner - level < scatter(ring) / 4:
            break
        inner = level
    return radius <= edge
