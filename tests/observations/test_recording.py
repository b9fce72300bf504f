"""Runs on frames as observers have them: with pauses, with angles in headers, and in memory."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits

import hcbi
from hcbi import InputError, Preparation, Rotation, Search, Settings
from hcbi.frames.loading import load_sequence

QUICK = Settings(methods="dark-speckle")


def check(result, dx, dy):
    row = result.findings.candidates[0]
    for name, truth in (("dx_mas", dx), ("dy_mas", dy), ("contrast", 2e-2)):
        assert abs(row[name] - truth) < 4 * row[f"{name}_err"] < 0.4 * abs(truth)


@pytest.fixture
def bursts(two_companions, tmp_path):
    """Three cubes of 40 frames, of which the first by name comes ten minutes after the others."""
    (folder := tmp_path / "night").mkdir()
    starts = {"b": "07:00:00.000", "c": "07:00:00.040", "a": "07:10:00.000"}
    for frames, name in zip(np.split(two_companions.frames, 3), starts, strict=True):
        header = fits.Header({"DATE-OBS": f"2024-08-09T{starts[name]}"})
        fits.writeto(folder / f"{name}.fits", frames, header)
    return folder


def test_a_pause_ends_a_segment(bursts, two_companions, tmp_path):
    camera = two_companions.instrument
    result = hcbi.run(bursts, camera, output=tmp_path / "out", settings=QUICK)
    assert list(result.segments["stop"]) == [80, 120]
    check(result, 120, -95)


def test_a_loaded_sequence_keeps_its_pauses(bursts, two_companions):
    sequence = load_sequence([bursts / f"{n}.fits" for n in "bca"], two_companions.instrument)
    assert list(sequence.times[[79, 80]]) == pytest.approx([0.079, 600])
    assert list(hcbi.detect(sequence, QUICK).segments["stop"]) == [80, 120]


def test_a_record_without_time_stamps_keeps_its_order(bursts, two_companions, tmp_path):
    inputs, options = (bursts, two_companions.instrument), {"settings": QUICK, "output": tmp_path}
    hcbi.run_part(*inputs, part=1, parts=2, **options)
    record = json.loads((path := tmp_path / "record/run.json").read_text())
    rows = record["plan"]["files"] = sorted(row[:5] for row in record["plan"]["files"])
    record["job"]["data"]["frames"], record["plan"]["key"] = [row[3] for row in rows], "earlier"
    del record["job"]["preparation"]["time_axis"]
    path.write_text(json.dumps(record))
    assert list(hcbi.run(*inputs, **options).segments["stop"]) == [40, 120]


@pytest.fixture
def with_headers(turning, tmp_path):
    """The turning field's cubes with their angles as ESO writes them, and its instrument."""
    cubes = [shutil.copy(path, tmp_path) for path in turning["cubes"]]
    for path, angles in zip(cubes, np.loadtxt(turning["angles"]).reshape(4, 40), strict=True):
        for end, angle in (("START", angles[0]), ("END", angles[-1])):
            fits.setval(path, f"HIERARCH ESO TEL PARANG {end}", value=angle)
    return cubes, turning["instrument"]


def test_the_refusal_of_a_turning_field_names_the_setting_that_is_right(with_headers, tmp_path):
    with pytest.raises(InputError, match="rotates by 9.54°.*tolerates 2.5°") as refusal:
        hcbi.run(*with_headers, output=tmp_path / "out", settings=QUICK)
    advice = str(refusal.value).partition(", set ")[2].partition(" to derotate")[0]
    (tmp_path / "settings.toml").write_text(f"[rotation]\n{advice}")
    settings = hcbi.load_settings(tmp_path / "settings.toml", QUICK)
    check(hcbi.run(*with_headers, output=tmp_path / "out", settings=settings), -70, 95)


@pytest.mark.parametrize(
    "change",
    [
        {"rotation": Rotation(still=True)},
        {"preparation": Preparation(frames="50:90")},
        {"preparation": Preparation(frames="0:60"), "search": Search(outer=120)},
    ],
)
def test_a_field_that_is_held_or_hardly_turns_is_not_refused(with_headers, tmp_path, change):
    result = hcbi.run(*with_headers, output=tmp_path / "out", settings=replace(QUICK, **change))
    assert result.segments is None


@pytest.mark.slow
def test_an_array_gives_what_its_file_gives(two_companions, observation_files, tmp_path):
    frames, camera = two_companions.frames, two_companions.instrument
    settings = replace(QUICK, preparation=Preparation(frames="30:"))
    moved = replace(QUICK, preparation=Preparation(frames="30:", time_axis=1))
    expected = hcbi.run(observation_files["frames"], camera, output=tmp_path, settings=settings)
    result = hcbi.run(frames.swapaxes(0, 1), camera, output=tmp_path / "array", settings=moved)
    check(result, 120, -95)
    assert str(result.findings.candidates) == str(expected.findings.candidates)
    with pytest.raises(InputError, match="other frames"):
        hcbi.run(frames[::-1].swapaxes(0, 1), camera, output=tmp_path / "array", settings=moved)


def test_parts_of_a_list_of_frames_are_joined(two_companions, tmp_path):
    frames, camera = list(two_companions.frames), two_companions.instrument
    settings = replace(QUICK, segments=hcbi.Segments(length=60))
    hcbi.run_part(frames, camera, output=tmp_path, part=0, parts=1, settings=settings)
    row = hcbi.join(tmp_path).findings.candidates[0]
    assert [row["dx_mas"], row["dy_mas"]] == pytest.approx([120, -95], abs=1.5)


def test_an_array_is_forecast_and_its_contrast_measured(two_companions, tmp_path):
    inputs = two_companions.frames[:30], two_companions.instrument
    assert hcbi.forecast(*inputs, settings=QUICK).frames == 30
    result = hcbi.measure_contrast(*inputs, output=tmp_path, settings=QUICK, rounds=2)
    assert set(result.injections["method"]) == {"combined", "dark-speckle"}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda frames: frames[0], "must be a cube"),
        (lambda frames: frames.T, "time_axis = 2"),
        (lambda frames: frames * 1j, "real numbers"),
        (lambda frames: [frames[0], frames[1, :9]], "must be paths, an array"),
        (lambda frames: None, "must be paths, an array"),
        (lambda frames: np.ma.masked_greater(frames, 0), "no valid pixel"),
    ],
)
def test_what_is_no_cube_of_frames_is_refused(two_companions, tmp_path, spoil, cause):
    frames, camera = spoil(two_companions.frames), two_companions.instrument
    with pytest.raises(InputError, match=cause):
        hcbi.run(frames, camera, output=tmp_path, settings=QUICK)


def test_contrast_is_not_measured_on_a_turning_field(with_headers, tmp_path):
    with pytest.raises(InputError, match="rotates by 9.54°"):
        hcbi.measure_contrast(*with_headers, output=tmp_path / "out", settings=QUICK)
