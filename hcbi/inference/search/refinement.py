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
    """Beams on the coarse pupil, with one for all colours of the stated band.

    `table` holds their amplitudes and their offsets, (2, beam, y, x).
    """
    (band, others), zoom = np.split(table, [fine.colours], 1), fine.screen / coarse.screen
    weights = np.sum(band[0] ** 2, (1, 2))
    merged = np.linalg.norm(band[0], axis=0), np.average(band[1], 0, weights)
    amplitudes, offsets = np.concatenate([np.array(merged)[:, None], others], 1)
    # The stated aperture is drawn anew, since its edges are too sharp to be interpolated.
    shares = np.tensordot(amplitudes, fine.aperture)[:, None, None]
    rest = zoom * resampled(amplitudes - shares * fine.aperture, fine, coarse)
    table = np.array([shares * coarse.aperture + rest, resampled(offsets, fine, coarse)])
    return (1.0, *wavenumbers[fine.colours :]), table
