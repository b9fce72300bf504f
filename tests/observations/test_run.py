"""Segmented runs of the quick methods."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import hcbi
from hcbi import InputError, Rotation, Segments, Settings, cli
from hcbi.frames import recording
from hcbi.observations.folder import locked

STILL = Settings(methods="dark-speckle", segments=Segments(length=40, pilot_every=2))
RESULTS = ("maps/dark-speckle.fits", "candidates.ecsv", "segments.ecsv")


def results(folder):
    return [(folder / name).read_bytes() for name in RESULTS]


@pytest.fixture(scope="module")
def settings(turning):
    return replace(STILL, rotation=Rotation(angles=turning["angles"]))


@pytest.fixture(scope="module")
def whole(turning, settings, tmp_path_factory):
    output = tmp_path_factory.mktemp("whole")
    result = hcbi.run(turning["cubes"], turning["instrument"], output=output, settings=settings)
    return result, output


@pytest.fixture
def loads(monkeypatch):
    """The names of the files that each reading of frames was given."""
    seen, load = [], recording.load_sequence

    def noting(paths, *rest, **options):
        seen.append([Path(path).stem for path in paths])
        return load(paths, *rest, **options)

    monkeypatch.setattr(recording, "load_sequence", noting)
    return seen


def test_a_turning_companion_is_found_where_it_lies_at_an_angle_of_zero(whole):
    (row,) = whole[0].findings.candidates
    for name, truth in (("dx_mas", -70), ("dy_mas", 95), ("contrast", 2e-2)):
        assert abs(row[name] - truth) < 3 * row[f"{name}_err"] < 0.25 * abs(truth)
    assert row["dx_mas_err"] < 1 and "north up" in (whole[1] / "report.html").read_text()


def test_a_mirrored_camera_and_an_offset_are_undone(turning, settings):
    sequence = hcbi.load_sequence(turning["frames"], hcbi.load_instrument(turning["instrument"]))
    flipped = {name: getattr(sequence, name)[..., ::-1].copy() for name in ("electrons", "valid")}
    rotation = replace(settings.rotation, mirrored=True, offset=90)
    mirrored = replace(sequence, star=(23, 24), **flipped)
    (row,) = hcbi.detect(mirrored, replace(settings, rotation=rotation)).findings.candidates
    assert [row["dx_mas"], row["dy_mas"]] == pytest.approx([-95, -70], abs=2)


@pytest.mark.slow
def test_parts_give_partial_maps_and_then_the_whole(turning, settings, whole, tmp_path, loads):
    inputs, options = (turning["cubes"], turning["instrument"]), {"output": tmp_path}
    hcbi.run_part(*inputs, part=1, parts=2, settings=settings, **options)
    partial = hcbi.join(tmp_path)
    assert partial.notes == ("Only 2 of 4 segments have finished.",)
    assert list(partial.segments["start"]) == [80, 120]
    sky = hcbi.SkyMap.read(tmp_path / "maps/combined.fits")
    assert sky.offsets.flat[np.nanargmax(sky.values)] == pytest.approx(-70 + 95j, abs=8)
    loads.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recording, "count_frames", None)
        hcbi.run_part(*inputs, part=0, parts=2, settings=settings, **options)
    assert loads == [["cube0"], ["cube1"]]
    hcbi.run(*inputs, settings=settings, **options)
    assert results(tmp_path) == results(whole[1])


@pytest.mark.slow
def test_files_and_angles_are_added_to_a_finished_run(turning, settings, whole, tmp_path):
    cubes, instrument = turning["cubes"], turning["instrument"]
    hcbi.run(cubes[:2], instrument, output=tmp_path, settings=STILL)
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "segments").iterdir()}
    hcbi.run(cubes, instrument, output=tmp_path, settings=settings)
    assert len(before) == 2 and before == {path: path.stat().st_mtime_ns for path in before}
    assert results(tmp_path) == results(whole[1])
    for fewer in (cubes[:3], cubes[::-1]):
        with pytest.raises(InputError, match="other frames"):
            hcbi.run(fewer, instrument, output=tmp_path, settings=STILL)


def test_a_clouded_segment_is_left_out_and_named(turning, tmp_path):
    fits.writeto(tmp_path / "cloud.fits", np.random.default_rng(0).normal(100, 5, (40, 48, 48)))
    files = [tmp_path / "cloud.fits", turning["cubes"][1]]
    result = hcbi.run(files, turning["instrument"], output=tmp_path, settings=STILL)
    assert "frames 0:40" in result.notes[0] and list(result.segments["weight"]) == [0, 1]
    clouds = [files[0], shutil.copy(files[0], tmp_path / "more.fits")]
    with pytest.raises(InputError, match="star"):
        hcbi.run(clouds, turning["instrument"], output=tmp_path / "out", settings=STILL)
    assert not (tmp_path / "out").exists()


def test_joining_without_the_frames_widens_the_errors(whole, tmp_path):
    record = shutil.copytree(whole[1], tmp_path / "copy") / "record/run.json"
    record.write_text(record.read_text().replace("cube", "gone"))
    (row,), (before,) = (
        hcbi.join(tmp_path / "copy").findings.candidates,
        whole[0].findings.candidates,
    )
    assert row["dx_mas"] == before["dx_mas"] and row["contrast_err"] > 0.15 * row["contrast"]


def test_jobs_keep_out_of_one_anothers_way(turning, tmp_path):
    inputs, options = (
        (turning["cubes"], turning["instrument"]),
        {"output": tmp_path, "settings": STILL},
    )
    busy = pytest.raises(InputError, match="another job is working on frames 0:40")
    with locked(tmp_path / "segments/.00000000-00000040.lock"), busy:
        hcbi.run_part(*inputs, part=0, parts=4, **options)
    with locked(tmp_path / "record/.lock", shared=True):
        hcbi.run_part(*inputs, part=1, parts=4, **options)
        with pytest.raises(InputError, match="another job is writing"):
            hcbi.run(*inputs, **options)


def test_a_field_that_turns_too_fast_is_refused(turning, tmp_path):
    np.savetxt(tmp_path / "fast.txt", np.arange(160))
    fast = replace(STILL, rotation=Rotation(angles=tmp_path / "fast.txt"))
    with pytest.raises(InputError, match="the field turns"):
        hcbi.forecast(turning["frames"], turning["instrument"], settings=fast)


@pytest.mark.slow
def test_three_ranks_share_four_segments_to_the_same_result(turning, whole, tmp_path):
    flags = "--instrument", turning["instrument"], "--config", whole[1] / "record/settings.toml"
    launcher = Path(sys.executable).with_name("mpiexec"), "-n", "3", sys.executable, "-m", "hcbi"
    subprocess.run([*launcher, "run", *turning["cubes"], *flags, "-o", tmp_path], check=True)
    assert results(tmp_path) == results(whole[1])
    assert json.loads((tmp_path / "record/run.json").read_text())["ranks"] == 3


def test_a_dry_run_counts_the_segments_and_writes_nothing(turning, tmp_path, capsys):
    flags = ["--instrument", str(turning["instrument"]), "--methods", "mean", "--segment", "40"]
    assert cli.main(["run", str(turning["frames"]), *flags, "--dry-run", "-o", str(tmp_path)]) == 0
    assert capsys.readouterr().out.startswith("160 frames in 4 segment(s)\nTime: ")
    assert not list(tmp_path.iterdir())
