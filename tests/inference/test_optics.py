"""What the search learns of optics that the instrument file does not state, or states wrongly."""

from dataclasses import replace

import numpy as np
import pytest

import hcbi
from hcbi.frames import prepare
from hcbi.inference import reconstruct
from hcbi.instrument import PRESETS
from hcbi.simulate import Simulation, simulate

pytestmark = pytest.mark.slow

CAMERA = replace(PRESETS["forerunner"], pixel_scale=7.46, read_noise=3.0)
AIR = Simulation(frames=100, side=64, seed=41, seeing=0.7, companions=((120, -95, 3e-3),))


def fitted(air=AIR, true=CAMERA, stated=CAMERA):
    fit = reconstruct(prepare(simulate(air, true).frames, stated), progress=False)
    assert fit.found
    return fit, dict(fit.optics.iterrows("name", "learned"))


def snr(fit, place=120 - 95j):
    return fit.detection.values[abs(fit.detection.offsets - place) < 6].max()


def test_dispersion_is_learned_and_listed():
    fit, learned = fitted(replace(AIR, dispersion=8, dispersion_angle=120))
    found = complex(learned["dispersion_x_mas"], learned["dispersion_y_mas"])
    assert abs(found - 8 * np.exp(2j * np.pi / 3)) < 0.15 * 8
    assert fit.diagnostics["dispersion_y_mas: stated, learned"] == [0, found.imag]
    assert fit.chi2 < 1.1 and snr(fit) > 15


def test_a_pupil_angle_that_was_left_out_is_found():
    subaru = replace(CAMERA, pupil="subaru", diameter=7.95, obstruction=0.307)
    fit, learned = fitted(true=replace(subaru, pupil_angle=-35), stated=subaru)
    assert (learned["pupil_angle_deg"] + 90) % 180 - 90 == pytest.approx(-35, abs=1)
    assert snr(fit) > 15


def test_scale_and_obstruction_are_refined():
    true = replace(CAMERA, obstruction=0.25)
    _, learned = fitted(true=true, stated=replace(true, pixel_scale=7.3, obstruction=0.21))
    assert learned["pixel_over_resolution"] == pytest.approx(1 / true.sampling, rel=0.007)
    assert learned["obstruction"] == pytest.approx(0.25, abs=0.015)


def test_no_star_is_too_bright():
    usual, bright = (fitted(replace(AIR, photons=n))[0] for n in (1.4e5, 1.4e8))
    assert snr(bright) > snr(usual)


@pytest.mark.parametrize("ratio", [0.4, 0.9])
def test_a_binary_and_its_faint_companion_are_measured(ratio):
    air = replace(AIR, companions=((-45, -30, ratio), (120, -95, 3e-3)))
    sequence = prepare(simulate(air, CAMERA).frames, CAMERA)
    result = hcbi.detect(sequence, hcbi.Settings(methods="mean,hcbi"))
    assert result.reconstruction.found
    for row, (place, contrast) in zip(
        result.findings.candidates, [(-45 - 30j, ratio), (120 - 95j, 3e-3)], strict=True
    ):
        assert abs(complex(row["dx_mas"], row["dy_mas"]) - place) < 4 * row["dx_mas_err"]
        assert abs(row["contrast"] - contrast) < 3 * row["contrast_err"] < 0.3 * contrast
