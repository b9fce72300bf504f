"""Each part of the model against a formula, or against NIFTy's or HCIPy's own version."""

from dataclasses import replace

import hcipy
import nifty8 as ift
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, special

from hcbi import model as m
from hcbi.instrument import MAS
from hcbi.model.atmosphere import matern
from hcbi.model.auxiliary import fade
from hcbi.model.object import render
from hcbi.model.operators import constant, domain, fixed, normal


def frames_of(grid, **given):
    """One frame from the fused operator: a unit star behind a flat wavefront, unless given."""
    pupil, image = np.zeros((grid.pupil,) * 2), np.zeros((grid.side,) * 2)
    parts = {"atmosphere": pupil[None], "static": pupil, "floor": image}
    parts |= {"sky": 1.0 * (grid.radius == 0)} | dict.fromkeys(
        ("jitter_x", "jitter_y", "alpha"), np.zeros(1)
    )
    parts = {k: fixed(np.asarray(v, float)) for k, v in (parts | given).items()}
    screens = {name: m.Screen(parts[name]) for name in ("atmosphere", "static")}
    frames = m.Model(grid, **parts | screens).frames()
    return frames(ift.full(frames.domain, 0.0)).val[0]


@pytest.fixture
def ideal(instrument):
    """Round and monochromatic, with point-like pixels."""
    camera = replace(instrument, spider_width=0.0, spider_angles=(), obstruction=0.0, binning=1e3)
    return m.Grid(camera, 1, 64)


def test_airy_pattern(ideal):
    x = np.pi * ideal.radius.clip(1e-9)
    airy = np.pi / 4 / ideal.instrument.sampling**2 * (2 * special.j1(x) / x) ** 2
    np.testing.assert_allclose(frames_of(ideal), airy, atol=0.02 * airy.max(), rtol=0)
    np.testing.assert_allclose(
        frames_of(ideal, alpha=[0.3]), np.exp(0.6) * frames_of(ideal), atol=1e-7
    )


def test_aberrated_broadband_psf_is_hcipys(instrument):
    grid = m.Grid(replace(instrument, binning=1e3), 1, 48, colours=3)
    phase = np.random.default_rng(0).normal(0, 0.5, (grid.pupil,) * 2)
    pupil = hcipy.make_pupil_grid(grid.pupil, grid.pupil * grid.pitch)
    angles = (np.arange(48) - 24) * instrument.pixel_scale * MAS
    focal = hcipy.CartesianGrid(
        hcipy.RegularCoords([angles[1] - angles[0]] * 2, [48] * 2, [angles[0]] * 2)
    )
    propagate, total = hcipy.FraunhoferPropagator(pupil, focal), 0
    for wavelength in instrument.wavelength + instrument.bandwidth * np.linspace(-0.475, 0.475, 20):
        field = grid.aperture * np.exp(1j * phase * instrument.wavelength / wavelength)
        wave = hcipy.Wavefront(hcipy.Field(field.ravel(), pupil), wavelength)
        total = total + propagate(wave).power.shaped / wave.total_power / 20
    np.testing.assert_allclose(
        frames_of(grid, static=phase), total, rtol=0.01, atol=2e-5 * total.max()
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(dx=st.floats(-3, 3), dy=st.floats(-3, 3))
def test_a_source_between_pixels_is_the_star_shifted_by_jitter(instrument, dx, dy):
    grid = m.Grid(instrument, 1, 40, colours=2)
    source = frames_of(grid, sky=render(np.array([[dx, dy, 1.0]]), 40))
    shifted = frames_of(grid, jitter_x=[7.46 * dx], jitter_y=[7.46 * dy])
    np.testing.assert_allclose(source, shifted, atol=0.006 * shifted.max())


def test_convolution_does_not_wrap_around(ideal):
    sky = np.random.default_rng(1).uniform(size=(64, 64)) ** 20
    expected = signal.convolve2d(frames_of(ideal), sky)[32:96, 32:96]
    np.testing.assert_allclose(frames_of(ideal, sky=sky, floor=sky), expected + sky, atol=2e-6)


def test_pixels_integrate_over_their_area(ideal):
    grid = replace(ideal, instrument=replace(ideal.instrument, binning=1.0))
    offsets = 7.46 * (np.arange(8) - 3.5) / 8
    summed = np.mean(
        [frames_of(ideal, jitter_x=[x], jitter_y=[y]) for x in offsets for y in offsets], 0
    )
    np.testing.assert_allclose(frames_of(grid), summed, atol=0.003 * summed.max())


def test_matern_is_eq_6_and_niftys_with_a_slope_of_minus_2c():
    space, (a, b, c) = ift.RGSpace(64, 1 / 64), (0.7, 5.0, 1.6)
    ours = matern(
        np.fft.fftfreq(64, 1 / 64),
        *(normal(k, v, 0.1) for k, v in zip("abc", (a, b, c), strict=True)),
    )
    power = ours(ift.full(ours.domain, 0.0)).val ** 2
    assert power.mean() == pytest.approx(a**2)
    np.testing.assert_allclose(power[:32] / power[0], (1 + (np.arange(32) / b) ** 2) ** -c)
    maker = ift.CorrelatedFieldMaker("")
    maker.add_fluctuations_matern(space, (1, 1e-6), (b, 1e-6), (-2 * c, 1e-6))
    theirs = maker.fluctuations[0]
    theirs = theirs(ift.full(theirs.domain, 0.0)).val ** 2
    np.testing.assert_allclose(power[1:33] / power[1], theirs[1:] / theirs[1], rtol=1e-6)


def test_a_screen_has_its_spectrums_covariance_and_untied_ends(instrument):
    grid = m.Grid(instrument, 60, 20)
    screen = m.make_matern_screen(grid, "xi", space=(0.5, 12, 1), time=(1, 0.05, 1.5))
    latents = ift.full(screen.phase.domain, 0.0).val
    latents["xi"] = np.random.default_rng(0).normal(size=latents["xi"].shape)
    latents = ift.makeField(screen.phase.domain, latents)
    phase, covariance = screen.phase(latents).val, np.fft.ifftn(screen.power(latents)).real
    assert phase.var() == pytest.approx(0.25, rel=0.1)
    assert np.mean(phase[3:] * phase[:-3]) == pytest.approx(covariance[3, 0, 0], rel=0.1)
    assert abs(np.mean(phase[0] * phase[-1])) < 0.2 * phase.var()


def test_pixels_are_inverse_gamma_and_none_is_next_to_the_star(instrument):
    grid = m.Grid(instrument, 1, 200)
    latents = ift.MultiField.from_dict(
        {"pixels": constant(np.random.default_rng(0).normal(size=(200, 200)))}
    )
    pixels = m.make_pixels(grid, 1e-6, 2.0)(latents)
    assert pixels.domain is domain(200, 200) and not pixels.val[grid.radius < 2].any()
    assert np.mean(pixels.val > 1e-5) == pytest.approx(1 - np.exp(-0.1), rel=0.05)


@pytest.mark.parametrize("iterations", [1, 2, 5, 12])
def test_the_auxiliary_screen_fades_out(iterations):
    shares = [fade(i, iterations) for i in range(iterations)]
    assert shares == sorted(shares, reverse=True) and shares[-1] == 0
