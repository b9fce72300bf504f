from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from scipy.optimize import brentq
from scipy.special import j1

import hcbi
from hcbi import cli
from hcbi.compare import small_sample_snr, snr_map
from hcbi.instrument import PRESETS
from hcbi.instrument.diffraction import core_width
from hcbi.instrument.pupils import TELESCOPES


@pytest.mark.parametrize("hole", [0, 0.2, 0.45])
def test_the_core_of_an_annulus_is_that_of_the_closed_form(hole):
    def above_half(width):
        x = np.pi * width / 2
        return (2 * (j1(x) - hole * j1(hole * x)) / x / (1 - hole**2)) ** 2 - 0.5

    instrument = replace(PRESETS["forerunner"], obstruction=hole)
    assert core_width(instrument) == pytest.approx(brentq(above_half, 0.5, 1.5), abs=0.002)


@pytest.mark.parametrize(("name", "width"), [("keck", 1.08), ("magellan", 0.98)])
def test_the_core_follows_a_named_pupil(name, width):
    diameter, hole, _ = TELESCOPES[name]
    instrument = replace(PRESETS["forerunner"], diameter=diameter, obstruction=hole, pupil=name)
    assert core_width(instrument) == pytest.approx(width, abs=0.005)


def test_apertures_are_as_wide_as_the_maps_core(noise_map):
    sky = noise_map(6, [(60, 9)], shape=(32, 32))
    narrow, pixels = replace(sky, core_width=0.9), 0.9 * sky.sampling
    assert small_sample_snr(narrow, 60) == small_sample_snr(sky, 60, fwhm=pixels)
    assert small_sample_snr(sky, 60) == small_sample_snr(sky, 60, fwhm=1.03 * sky.sampling)
    np.testing.assert_array_equal(snr_map(narrow).values, snr_map(sky, fwhm=pixels).values)


@pytest.mark.parametrize("length", [600, 60])
def test_a_run_measures_with_the_core_of_its_pupil(lone_star, length):
    sequence = hcbi.inject(lone_star, [hcbi.Companion(110.0, 70.0, 3e-2)], seed=2)
    sequence = replace(sequence, instrument=replace(sequence.instrument, obstruction=0.45))
    settings = hcbi.Settings(methods="dark-speckle", segments=hcbi.Segments(length=length))
    findings = hcbi.detect(sequence, settings).findings
    sky, row = findings.detections["combined"].snr, findings.candidates[0]
    assert sky.core_width == core_width(sequence.instrument) < 0.95
    place, fwhm = complex(row["dx_mas"], row["dy_mas"]), sky.core_width * sky.sampling
    assert row["snr_small_sample"] == pytest.approx(small_sample_snr(sky, place, fwhm=fwhm), 1e-9)


def test_compare_takes_the_core_from_the_instrument(noise_map, tmp_path):
    noise_map(7).write(path := tmp_path / "map.fits")
    assert cli.main(["compare", str(path), "--instrument", "forerunner", "-o", str(tmp_path)]) == 0
    width = fits.getval(tmp_path / "maps/combined.fits", "COREWDTH")
    assert width == core_width(PRESETS["forerunner"])
