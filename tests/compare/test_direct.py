"""Binaries, triples, and companions under masked pixels, through the quick methods."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import fft

import hcbi
from hcbi.frames import prepare
from hcbi.instrument import PRESETS
from hcbi.model import Grid
from hcbi.simulate import Simulation, simulate

CAMERA = replace(PRESETS["forerunner"], pixel_scale=7.0, read_noise=3.0)
QUICK = hcbi.Settings(methods=("mean", "sfi", "dark-speckle"))


@pytest.fixture(scope="module")
def observe():
    """Raw frames of a star with companions (dx, dy, contrast), all of one simulated PSF."""
    bright = simulate(Simulation(frames=80, side=84, seed=17, photons=1e9), CAMERA).frames
    spectra = fft.rfft2((bright - CAMERA.bias) * CAMERA.gain * 2e-4, (168, 168))
    fy, fx = fft.fftfreq(168, 7.0)[:, None], fft.rfftfreq(168, 7.0)

    def frames(*companions):
        sky = 1 + sum(c * np.exp(-2j * np.pi * (fx * dx + fy * dy)) for dx, dy, c in companions)
        light, rng = fft.irfft2(spectra * sky)[:, 10:74, 10:74].clip(0), np.random.default_rng(0)
        return (rng.poisson(light) + rng.normal(0, 3, light.shape)) / CAMERA.gain + CAMERA.bias

    return frames


def assert_right(raw, companions, *, mas=2.0, share=0.15):
    table = hcbi.detect(prepare(raw, CAMERA), QUICK).findings.candidates
    assert len(table) == len(companions)
    for row, truth in zip(table, companions, strict=True):
        widest = (mas, mas, share * truth[2])
        for name, value, most in zip(("dx_mas", "dy_mas", "contrast"), truth, widest, strict=True):
            assert abs(row[name] - value) <= 3.5 * row[f"{name}_err"] <= 3.5 * most
    return table


@pytest.mark.parametrize(
    "companions",
    [
        [(-70, 85, 0.06)],
        [(33, 22, 0.25)],
        [(-120, -20, 0.62)],
        [(15, -19, 0.75)],
        [(-48, 66, 0.96)],
        [(150, -95, 0.85)],
        [(55, -40, 0.9), (-35, -75, 0.8)],
        [(-60, 25, 0.7), (110, 90, 0.025)],
    ],
    ids=str,
)
def test_multiple_stars(observe, companions):
    assert_right(observe(*companions), companions, mas=1.0, share=0.08)


@pytest.mark.slow
@pytest.mark.parametrize(
    "hole", [np.s_[17, 48], np.s_[15:17, 48:50], np.s_[:, 47], np.s_[13:21, 49:53]], ids=str
)
def test_masked_pixels_on_a_companion_widen_its_errors(observe, hole):
    companions = [(112, -105, 1.5e-2)]
    raw = observe(*companions)
    clean = assert_right(raw, companions)
    raw[:, *hole] = np.nan
    masked = assert_right(raw, companions)
    assert masked["dx_mas_err"][0] > clean["dx_mas_err"][0]
    assert masked["contrast_err"][0] > clean["contrast_err"][0]


def test_a_lobe_of_the_first_ring_is_no_star():
    grid = Grid(CAMERA, 1, 64)
    _, x = (np.indices(grid.aperture.shape) - (grid.pupil - 1) / 2) / (grid.cells / 2)
    ripple, rng = 0.8 * np.sin(1.8 * np.pi * x), np.random.default_rng(0)
    lens = grid.fourier_matrix(1.0, 1.0, np.arange(64) - 32)
    waves = grid.aperture * np.exp(1j * (ripple + 0.5 * rng.normal(size=(60, *x.shape))))
    light = 2e5 * abs(lens @ waves @ lens.T) ** 2
    assert_right((rng.poisson(light) + rng.normal(0, 3, light.shape)) / CAMERA.gain + 100, [])


def test_masked_pixels_in_the_halo_make_no_companion(observe):
    raw = observe()
    raw[:, 36:40, 38:42] = raw[:, 20:24, 25] = raw[:, 31, 33] = np.nan
    assert_right(raw, [])


def test_segments_that_centre_on_either_star_of_a_pair_are_joined_on_one(observe, tmp_path):
    # The second star is the fainter in the first segment, and the brighter in the second.
    raw = np.concatenate([observe((63, -42, 0.97))[:40], observe((63, -42, 1.03))[40:]])
    settings = replace(QUICK, segments=hcbi.Segments(length=40))
    (row,) = hcbi.run(raw, CAMERA, output=tmp_path, settings=settings).findings.candidates
    assert [row["dx_mas"], row["dy_mas"]] == pytest.approx([63, -42], abs=1)
    assert row["contrast"] == pytest.approx(1, abs=0.05)
