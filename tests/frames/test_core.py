"""Frames behind a Lyot coronagraph, made here from a pupil and random phases."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import fft, ndimage

from hcbi.errors import InputError
from hcbi.frames import prepare

SIDE, CELLS = 96, 32


def lyot_frames(mask, moving, *, ripple=0.0):
    """Light at 3 pixels per λ/D behind a hard mask of `mask` λ/D, with phases of `moving` rad."""
    rng, x = np.random.default_rng(11), np.arange(SIDE) - SIDE // 2
    radius = np.hypot(x[:, None], x)
    phases = ndimage.gaussian_filter(rng.normal(size=(31, SIDE, SIDE)), (0.7, 1, 1))
    phases /= phases.std()
    phases = (
        0.25 * phases[0] + moving * phases[1:] + ripple * (np.cos(2 * x) + np.cos(2 * x[:, None]))
    )
    field = fft.fftshift(fft.fft2((radius < CELLS / 2) * np.exp(1j * phases)), (1, 2))
    if mask:
        stopped = fft.ifft2(fft.ifftshift(field * (radius > 3 * mask), (1, 2)))
        field = fft.fftshift(fft.fft2(stopped * (radius < 0.42 * CELLS)), (1, 2))
    return 0.06 * abs(field) ** 2 / (1 if mask else 10)


@pytest.fixture
def third(instrument):
    return replace(instrument, pixel_scale=instrument.resolution / 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mask", "moving", "ripple"), [(2, 0.9, 0), (4, 0.9, 0), (2, 0.1, 0), (3, 0.5, 0.3)]
)
def test_frames_behind_a_mask_are_refused(camera, third, mask, moving, ripple):
    with pytest.raises(InputError, match="no stellar core.*coronagraph"):
        prepare(camera(lyot_frames(mask, moving, ripple=ripple)), third)


@pytest.mark.parametrize(("moving", "ripple"), [(0.1, 0), (1.5, 0), (0.5, 0.3)])
def test_the_same_star_with_no_mask_is_taken(camera, third, moving, ripple):
    sequence = prepare(camera(lyot_frames(0, moving, ripple=ripple)), third)
    assert sequence.star == (SIDE // 2, SIDE // 2) and sequence.valid.any((1, 2)).mean() > 0.9
