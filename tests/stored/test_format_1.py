"""Folders that the first release wrote still open, join, grow and resume."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import hcbi
from hcbi.compare import Detection
from hcbi.inference.search.hot_start import HotStart

pytestmark = pytest.mark.slow
CUBES = [f"cube{number}.fits" for number in range(3)]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.xz"), tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hcbi.report.page.Report.pictures", lambda *_: {})
    monkeypatch.setattr("hcbi.report.reconstruction.figures", lambda _: {})


@pytest.fixture
def stages(monkeypatch):
    """The stage of each round of the search that is run."""
    seen, rounds = [], HotStart.rounds

    def noting(self):
        for done in rounds(self):
            seen.append(done.stage)
            yield done

    monkeypatch.setattr(HotStart, "rounds", noting)
    return seen


@pytest.fixture
def same_frames(monkeypatch):
    """Another type of CPU rounds the prepared frames differently, and so changes their digest."""

    def pretend(folder):
        identity = bytes(hcbi._runtime.storage.read_state(f"{folder}/checkpoint.h5")["identity"])
        monkeypatch.setattr("hcbi.inference.stages.fingerprint", lambda *_: identity.decode())

    return pretend


def run(folder, cubes):
    record = Path(folder, "record")
    settings = hcbi.load_settings(record / "settings.toml")
    result = hcbi.run(CUBES[:cubes], record / "instrument.toml", output=folder, settings=settings)
    assert json.loads((record / "run.json").read_text())["finished"]
    return result


def assert_found(result):
    row = result.findings.candidates[0]
    assert abs(complex(row["dx_mas"], row["dy_mas"]) - 44 - 26j) < 2
    assert row["contrast"] == pytest.approx(0.1, rel=0.25)


def test_maps_and_tables_open():
    found = Detection.read("finished/maps/hcbi.fits")
    assert abs(found.snr.offsets.flat[np.nanargmax(found.snr.values)] - 44 - 26j) < 6
    assert hcbi.SkyMap.read("finished/object.fits").star == found.snr.star
    assert_found(hcbi.compare_maps(["finished/maps/hcbi.fits"], output="compared"))


def test_a_finished_run_gives_its_posterior_again(stages, same_frames):
    same_frames("finished")
    phase, before = fits.getdata("finished/wavefront.fits"), Table.read("finished/candidates.ecsv")
    result = run("finished", 1)
    np.testing.assert_array_equal(result.reconstruction.wavefront, phase)
    assert result.reconstruction.sources["contrast"][0] == pytest.approx(before["contrast"][0])
    assert not stages


def test_a_killed_search_goes_on_from_its_wavefronts(stages):
    assert_found(run("searching", 1))
    assert stages[0] == "chill"


def test_a_finished_search_needs_only_the_variational_stage(stages, same_frames):
    same_frames("searched")
    result = run("searched", 1)
    assert_found(result)
    assert not stages
    same_frames("finished")
    assert result.reconstruction.chi2 < 1.1 * run("finished", 1).reconstruction.chi2


def test_a_finished_run_grows():
    result = run("finished", 3)
    assert_found(result)
    assert list(result.segments["stop"]) == [24, 48]


def test_segments_are_joined_and_finished(stages):
    assert hcbi.join("half").notes[0] == "Only 1 of 2 segments have finished."
    first = Path("half/segments/00000000-00000024.h5").read_bytes()
    result = run("half", 3)
    assert_found(result)
    assert list(result.segments["stop"]) == [24, 48] and "apart" not in stages
    assert Path("half/segments/00000000-00000024.h5").read_bytes() == first


def test_other_settings_are_still_refused():
    settings = replace(hcbi.load_settings("finished/record/settings.toml"), seed=1)
    with pytest.raises(hcbi.InputError, match="seed = 0, not 1"):
        hcbi.run(CUBES[0], "instrument.toml", output="finished", settings=settings)
