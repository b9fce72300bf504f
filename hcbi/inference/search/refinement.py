"""Between the coarse pupil of the hot rounds and the fine one of the cold rounds.

The search succeeds more often with fewer unknowns, and the sky needs the finer model. Both screens
span the same width, so the coarse modes are a part of the fine ones.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import interpolate

from hcbi.model.grid import Grid


def coarse_spectrum(power: NDArray, screen: int) -> NDArray[np.float32]:
    """A spectrum (..., ky, kx) on a `screen` of fewer cells."""
    k = np.rint(np.fft.fftfreq(screen) * screen).astype(int)
    share = (screen / power.shape[-1]) ** 2
    return np.ascontiguousarray(share * power[..., k[:, None], k], np.float32)


def fine_spectrum(learned: NDArray, guessed: NDArray) -> NDArray[np.float32]:
    """A `guessed` spectrum of the fine screen, with the modes that the coarse one has `learned`."""
    k, power = _shared_modes(learned.shape[-1]), guessed.astype(np.float32)
    zoom = guessed.shape[-1] / learned.shape[-1]
    power[..., k[:, None], k] = zoom**2 * learned[..., k[:, None], k]
    return power


def _shared_modes(screen: int) -> NDArray[np.intp]:
    return np.arange(-((screen - 1) // 2), (screen + 1) // 2)


def _places(count: int, old: Grid, new: Grid) -> NDArray:
    """Where the first cells of `new` lie, in cells of `old`."""
    zoom = new.screen / old.screen
    return (np.arange(count) - (new.pupil - 1) / 2) / zoom + (old.pupil - 1) / 2


def fine_screen(field: NDArray, old: Grid, new: Grid) -> NDArray[np.float32]:
    """Periodic screens (..., y, x) on the cells of `new`. Its finer modes are zero."""
    apart = _places(new.screen, old, new)[:, None] - np.arange(old.screen)
    turns = np.multiply.outer(apart, _shared_modes(old.screen)) / old.screen
    matrix = (np.cos(2 * np.pi * turns).sum(-1) / old.screen).astype(np.float32)
    return matrix @ field @ matrix.T


def resampled(pupils: NDArray, old: Grid, new: Grid) -> NDArray:
    """Smooth pupils (..., y, x) on the cells of `new`."""
    cells, places = np.arange(old.pupil), _places(new.pupil, old, new).clip(0, old.pupil - 1)
    matrix = interpolate.CubicSpline(cells, np.eye(old.pupil))(places).astype(pupils.dtype)
    return matrix @ pupils @ matrix.T


def coarse_beams(
    wavenumbers: tuple[float, ...], table: NDArray, fine: Grid, coarse: Grid
) -> tuple[tuple[float, ...], NDArray]:
    """Beams on the coarse pupil, with half as many for the stated band, and at least one.

    `table` holds their amplitudes and their offsets, (2, beam, y, x).
    """
    zoom, weights = fine.screen / coarse.screen, np.sum(table[0] ** 2, (1, 2))
    groups = np.array_split(np.arange(fine.colours), max(fine.colours // 2, 1))
    groups += [np.array([beam]) for beam in range(fine.colours, len(wavenumbers))]
    weights = weights + np.finfo(float).tiny
    lengths = [np.average(np.reciprocal(wavenumbers)[g], weights=weights[g]) for g in groups]
    amplitudes = np.array([np.linalg.norm(table[0, g], axis=0) for g in groups])
    offsets = np.array([np.average(table[1, g], 0, weights[g]) for g in groups])
    # The stated aperture is drawn anew, since its edges are too sharp to be interpolated.
    shares = np.tensordot(amplitudes, fine.aperture)[:, None, None]
    rest = zoom * resampled(amplitudes - shares * fine.aperture, fine, coarse)
    table = np.array([shares * coarse.aperture + rest, resampled(offsets, fine, coarse)])
    return tuple(np.reciprocal(lengths).tolist()), table
