import json
import subprocess
import sys
from dataclasses import replace
from itertools import islice

import hcipy
import numpy as np
import pytest
from astropy.io import fits

from hcbi.errors import InputError
from hcbi.frames import Companion, load_sequence
from hcbi.instrument import MAS, PRESETS, load_instrument
from hcbi.simulate import LAYOUTS, Simulation, simulate, write_observation
from hcbi.simulate.adaptive_optics import mirror_modes
from hcbi.simulate.atmosphere import frozen_flow, path_lengths, scintillation
from hcbi.simulate.layouts import lay_out

FORERUNNER = PRESETS["forerunner"]
SMALL = Simulation(frames=12, side=48, modes=200)


def electrons(observation):
    return (observation.frames - observation.instrument.bias) * observation.instrument.gain


@pytest.fixture(scope="module")
def observation():
    return simulate(SMALL, FORERUNNER, keep_phase=True)


@pytest.mark.parametrize("side", [40, 41])
def test_frames_are_the_brute_force_image_of_the_true_phase(side):
    instrument = replace(FORERUNNER, spider_width=0.3, spider_angles=(20.0, 140.0))
    companion = Companion(41.0, -23.0, 0.2)
    settings = replace(SMALL, frames=1, side=side, photons=1e9, companions=(companion,))
    truth = simulate(settings, instrument, keep_phase=True)
    cells = truth.phase.shape[-1]
    aperture, u = instrument.aperture(cells, 8.22 / cells), np.arange(cells) * 8.22 / cells
    angles = ((np.arange(5 * side) - 2) / 5 - side // 2) * 3.73
    image = 0
    for wavelength in np.linspace(612e-9, 648e-9, 10):
        wave = aperture * np.exp(1j * truth.phase[0] * 630e-9 / wavelength)
        for dx, dy, flux in ((0, 0, 1), (41, -23, 0.2)):
            x, y = (
                np.exp(-2j * np.pi * np.outer(angles - d, u) * MAS / wavelength) for d in (dx, dy)
            )
            image += flux * abs(y @ wave @ x.T * 3.73 * MAS * u[1] / wavelength) ** 2 / 10
    expected = 1e9 * image.reshape(side, 5, side, 5).mean((1, 3)) / (aperture**2).sum()
    frame = electrons(truth)[0]
    flicker = frame.sum() / expected.sum()
    assert flicker == pytest.approx(1, abs=0.07)
    assert abs(frame / flicker - expected).max() < 3e-3 * expected.max()


def test_strehl_ratio_follows_marechal():
    truth = simulate(replace(SMALL, seeing=0.4, jitter=0, modes=500), FORERUNNER, keep_phase=True)
    variance = truth.phase[:, truth.phase[0] != 0].var(1).mean()
    assert truth.strehl.mean() == pytest.approx(np.exp(-variance), rel=0.05)


@pytest.mark.parametrize("boiling", [0, 1])
def test_turbulence_has_the_von_karman_structure_function(boiling):
    settings = replace(SMALL, boiling=boiling)
    screens = np.array(list(islice(path_lengths(settings, 48, 0.1, 0.2, rng(0)), 60)))
    phase = screens * 2 * np.pi / 500e-9
    lag = hcipy.CartesianGrid(hcipy.UnstructuredCoords([np.array([0.4]), np.zeros(1)]))
    r0 = hcipy.seeing_to_fried_parameter(0.85)
    expected = hcipy.phase_structure_function_von_karman(r0, 10 if boiling else 25)(lag)[0]
    measured = [np.mean((p[:, 4:] - p[:, :-4]) ** 2) for p in (phase, phase.swapaxes(1, 2))]
    assert np.mean(measured) == pytest.approx(expected, rel=0.15)


def rng(seed):
    return np.random.default_rng(seed)


def test_layer_moves_smoothly_with_the_wind():
    layer = frozen_flow(1e-13, np.array([20.0, -10.0]), 32, 0.1, 1e-3, rng(0))
    screens = np.array(list(islice(layer, 11)))
    np.testing.assert_allclose(screens[10, 1:, :-2], screens[0, :-1, 2:], atol=1e-10)
    changes = np.diff(screens, axis=0).std((1, 2))
    assert changes.max() < 1.5 * changes.min()


def test_mirror_modes_are_orthonormal_and_start_with_tip_and_tilt():
    y, x = (np.array(np.nonzero(FORERUNNER.aperture(48, 8.22 / 48))) - 23.5) * 8.22 / 48
    modes = mirror_modes(x, y, 100)
    np.testing.assert_allclose(modes @ modes.T / x.size, np.eye(100), atol=1e-4)
    assert abs(modes.mean(1)).max() < 1e-5
    assert np.linalg.norm(modes[:2] @ x) / x.size / x.std() > 0.98


def test_scintillation_index():
    factors = scintillation(replace(SMALL, scintillation=0.15), 630e-9, 96, 0.08, 1e-3, rng(0))
    intensity = next(factors) ** 2
    assert intensity.mean() == pytest.approx(1, abs=0.02)
    assert intensity.var() == pytest.approx(0.15, rel=0.1)


def test_seed_fixes_the_sequence(observation):
    longer = simulate(replace(SMALL, frames=40), FORERUNNER)
    np.testing.assert_array_equal(longer.frames[:12], observation.frames)
    assert (simulate(replace(SMALL, seed=2), FORERUNNER).frames != observation.frames).mean() > 0.5


@pytest.mark.parametrize(
    "worse",
    [{"seeing": 1.1}, {"wind": 3}, {"static": 110}, {"polish": 70}, {"modes": 100}]
    + [{"bursts": 100}, {"vanes": 80}, {"scintillation": 0.8}, {"exposure": 20, "frames": 2}],
)
def test_each_flaw_lowers_the_peak(observation, worse):
    peak = electrons(simulate(replace(SMALL, **worse), FORERUNNER)).max((1, 2)).mean()
    assert peak < 0.92 * electrons(observation).max((1, 2)).mean()


def test_camera_noise_and_clipping():
    dark = simulate(replace(SMALL, photons=0), replace(FORERUNNER, bias=0))
    assert electrons(dark).std() == pytest.approx(np.hypot(1.5, 0.6 / np.sqrt(12)), rel=0.02)
    assert abs(electrons(dark).mean()) < 0.05
    assert simulate(SMALL, replace(FORERUNNER, saturation=500)).frames.max() == 500


@pytest.mark.parametrize(("layout", "count"), [*zip(LAYOUTS, [0, 5, 12, 24, 8], strict=True)])
def test_layouts_are_resolved_and_scale_with_the_telescope(layout, count):
    here = lay_out(layout, FORERUNNER, rng(1))
    there = lay_out(layout, replace(FORERUNNER, diameter=4.11), rng(1))
    places = np.array([complex(c.dx, c.dy) for c in here])
    assert len(here) == count and (abs(places) <= 320).all()
    assert (abs(places[:, None] - places) < 45).sum() == count
    np.testing.assert_allclose([complex(c.dx, c.dy) for c in there], 2 * places)


def test_files(tmp_path):
    settings = replace(SMALL, exposure=2, companions=[{"dx": 30, "dy": -40, "contrast": 0.01}])
    observation = simulate(settings, FORERUNNER, keep_phase=True)
    paths = write_observation(observation, tmp_path / "a.b")
    assert paths["truth"].name == "a.b.truth.json"
    truth = json.loads(paths["truth"].read_text())
    assert truth["companions"] == [{"dx_mas": 30, "dy_mas": -40, "contrast": 0.01}]
    assert Simulation(**truth["simulation"]) == settings
    np.testing.assert_array_equal(fits.getdata(paths["frames"]), observation.frames)
    np.testing.assert_array_equal(fits.getdata(paths["phase"]), observation.phase)
    sequence = load_sequence(paths["frames"], load_instrument(paths["instrument"]))
    assert sequence.times[1] == 2e-3 and sequence.star == (24, 24)
    with pytest.raises(InputError, match="exists"):
        write_observation(observation, tmp_path / "a.b")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"frames": 0}, "frames"),
        ({"seeing": float("nan")}, "seeing"),
        ({"layout": "grid"}, "layout"),
        ({"companions": [(1, 2)]}, "dx, dy and contrast"),
        ({"layout": "paper"}, "need a side"),
        ({"frames": 10**8, "side": 400}, "memory"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(InputError, match=cause):
        simulate(replace(SMALL, **settings), FORERUNNER)


def test_import_brings_neither_the_model_nor_hcipy():
    code = "import sys, hcbi.simulate; sys.exit(bool({'hcbi.model', 'hcipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_growing_parallactic_angle_turns_the_sky_from_y_towards_x(tmp_path):
    settings = replace(SMALL, frames=2, photons=1e9)
    turning = simulate(replace(settings, companions=((0, 60, 0.1),), rotation=1e4), FORERUNNER)
    turned = (60 * np.sin(np.radians(10)), 60 * np.cos(np.radians(10)), 0.1)
    still = simulate(replace(settings, companions=(turned,)), FORERUNNER)
    misfit = abs(turning.frames - still.frames).max((1, 2)) / still.frames.max()
    assert misfit[0] > 0.02 and misfit[1] < 0.002
    assert list(np.loadtxt(write_observation(turning, tmp_path / "a")["angles"])) == [0, 10]


def test_dispersion_draws_the_star_out_along_its_angle():
    camera = replace(PRESETS["forerunner"], bandwidth=5e-9, read_noise=0.0, bias=0.0)
    calm = Simulation(frames=1, side=96, seeing=0.01, static=0, polish=0, jitter=0, photons=1e9)
    plain, drawn = (
        np.fft.fft2(simulate(replace(calm, dispersion=mas, dispersion_angle=90), camera).frames[0])
        for mas in (0, 20)
    )
    # A streak of length L multiplies the spectrum by sinc(L f) along it, and by one across it.
    cycles = np.fft.fftfreq(96, camera.pixel_scale)[:14]
    np.testing.assert_allclose(abs(drawn / plain)[:14, 0], np.sinc(20 * cycles), atol=0.02)
    np.testing.assert_allclose(abs(drawn / plain)[0, :14], 1, atol=0.02)
