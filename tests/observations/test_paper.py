"""What goes into a paper: magnitudes, the epoch, astrometry, figures and contrast curves."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.time import Time

import hcbi
from hcbi import Inference, Rotation, Segments, Settings
from hcbi.observations.injections import Injections

START = "2024-08-09T07:00:00"


@pytest.fixture(scope="module")
def settings(turning):
    rotation = Rotation(angles=turning["angles"])
    return Settings(methods="dark-speckle", segments=Segments(length=40), rotation=rotation)


@pytest.fixture(scope="module")
def folders(turning, settings, tmp_path_factory):
    """Runs on dated frames, without the errors of the astrometric calibration and with them."""
    folder, camera = tmp_path_factory.mktemp("paper"), hcbi.load_instrument(turning["instrument"])
    header = fits.Header({"DATE-OBS": START})
    fits.writeto(frames := folder / "dated.fits", fits.getdata(turning["frames"]), header)
    plain = hcbi.run(frames, camera, output=folder / "out", settings=settings).findings.candidates
    doubtful = replace(camera, pixel_scale_error=2.0, true_north_error=3.0)
    hcbi.run(frames, doubtful, output=folder / "out", settings=settings)
    return plain[0], Table.read(folder / "out/candidates.ecsv")[0], folder / "out"


def test_the_table_has_magnitudes_the_epoch_and_offsets_on_the_sky(folders):
    row = folders[0]
    assert abs(row["delta_mag"] - 4.247) < 3 * row["delta_mag_err"] < 0.4
    assert row["delta_mag_err"] == pytest.approx(
        1.0857 * row["contrast_err"] / row["contrast"], 1e-3
    )
    assert (row["epoch_mjd"] - Time(START).mjd) * 86400 == pytest.approx(0.08, abs=1e-3)
    assert [row["delta_ra_mas"], row["delta_dec_mas"]] == pytest.approx([70, 95], abs=1.5)


def test_the_calibrations_errors_are_those_of_a_monte_carlo(folders):
    plain, row, _ = folders
    scale, turn, x, y = np.random.default_rng(0).normal(size=(4, 20000))
    place = plain["dx_mas"] + 1j * plain["dy_mas"] + plain["dx_mas_err"] * (x + 1j * y)
    place *= (1 + 0.02 * scale) * np.exp(1j * np.radians(3 * turn))
    drawn = {"delta_ra_mas": place.real, "delta_dec_mas": place.imag, "separation_mas": abs(place)}
    for name, values in (drawn | {"position_angle_deg": np.angle(place, deg=True)}).items():
        assert row[f"{name}_err"] == pytest.approx(values.std(), rel=0.03)


def test_orbitize_reads_the_astrometry(folders):
    from orbitize import read_input, system

    _, row, folder = folders
    table = read_input.read_file(str(folder / "orbitize.csv"))
    (read,) = table
    assert (read["epoch"], read["object"], read["quant_type"]) == (row["epoch_mjd"], 1, "seppa")
    offsets = system.seppa2radec(read["quant1"], read["quant2"])
    assert offsets == pytest.approx((row["delta_ra_mas"], row["delta_dec_mas"]))
    assert read["quant2_err"] == row["position_angle_deg_err"]
    assert len(system.System(1, table, 1.0, 50.0).seppa[1]) == 1


def test_the_figures_are_also_pdf(folders):
    for name in ("candidates", "maps", "limits"):
        assert (folders[2] / f"pictures/{name}.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_contrast_on_a_turning_field_resumes_and_takes_ranks(
    turning, settings, tmp_path, monkeypatch
):
    inputs, inject, done = (turning["frames"], turning["instrument"]), Injections._inject, []

    def counted(self, *arguments):
        done.append(inject(self, *arguments))

    monkeypatch.setattr(Injections, "_inject", counted)
    hcbi.measure_contrast(*inputs, output=tmp_path / "a", settings=settings, rounds=5)
    first = len(done)
    rows = hcbi.measure_contrast(
        *inputs, output=tmp_path / "a", settings=settings, rounds=10
    ).injections
    assert len(done) == 2 * first
    ratio, found = rows["contrast"] / rows["expected_limit"], rows["recovered"]
    assert found[ratio > 1.5].mean() > 0.85 > 0.15 > found[ratio < 0.6].mean()

    bin_ = Path(sys.executable).parent
    words = "--instrument", inputs[1], "--angles", turning["angles"], "--segment", "40"
    words += "--methods", "dark-speckle", "--rounds", "10", "-o", tmp_path / "b"
    command = bin_ / "mpiexec", "-n", "2", bin_ / "hcbi", "contrast", inputs[0], *words
    subprocess.run(command, check=True, capture_output=True, timeout=280)
    assert len({(tmp_path / f"{name}/contrast.ecsv").read_bytes() for name in "ab"}) == 1


@pytest.mark.slow
def test_contrast_includes_hcbi(lone_star, tmp_path):
    settings = Settings(methods="hcbi", inference=Inference(scheme="map"))
    rows = hcbi.measure_contrast(
        lone_star, output=tmp_path, settings=settings, rounds=12
    ).injections
    rows = rows[rows["method"] == "hcbi"]
    ratio, found = rows["contrast"] / rows["expected_limit"], rows["recovered"]
    assert found[ratio > 1.6].mean() > 0.85 > 0.15 > found[ratio < 0.6].mean()
