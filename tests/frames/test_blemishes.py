"""What is on the camera and is not starlight."""

from dataclasses import replace

import numpy as np
import pytest

from hcbi.errors import InputError
from hcbi.frames import Preparation, prepare
from hcbi.frames.recording import Recording
from hcbi.instrument import PRESETS
from hcbi.simulate import Simulation, simulate

Y, X = np.indices((64, 64))


def box(top, left, height, width):
    return (top <= Y) & (top + height > Y) & (left <= X) & (left + width > X)


def glow(height, sigma):
    return height * np.exp(-((X - 14) ** 2 + (Y - 47) ** 2) / (2 * sigma**2))


BLEMISHES = {
    "cluster brighter than the star": 9000.0 * box(12, 44, 3, 2),
    "faint cluster": 12.0 * box(48, 20, 2, 2),
    "uneven cluster": box(45, 45, 5, 4) * np.random.default_rng(0).uniform(50, 8000, (64, 64)),
    "saturated cluster": 1e5 * box(8, 10, 4, 4),
    "wide patch": 150.0 * box(5, 36, 11, 17),
    "three columns": 40.0 * box(0, 9, 64, 3),
    "broken row": 300.0 * box(55, 0, 2, 30),
    "glow": glow(60, 2.5),
    "glow brighter than the star": glow(9000, 2.5),
}


def assert_same_star(sequence, clean):
    both = sequence.valid & clean.valid
    assert sequence.star == clean.star and both.mean() > 0.7
    np.testing.assert_allclose(sequence.shifts, clean.shifts, atol=0.3)
    left = np.where(both, sequence.electrons - clean.electrons, 0).sum(0) / len(both)
    assert abs(left[np.hypot(X - 32, Y - 32) > 8]).max() < 3


@pytest.mark.parametrize("name", BLEMISHES)
def test_blemish_is_masked(raw, instrument, name):
    added = np.random.default_rng(5).poisson(BLEMISHES[name], raw.shape) / instrument.gain
    spoiled = np.rint(raw + added).clip(0, 65535).astype("u2")
    sequence = prepare(spoiled, instrument)
    assert_same_star(sequence, prepare(raw, instrument))
    assert sequence.notes == ()


@pytest.mark.parametrize("place", [np.s_[:, -1, 20:44], np.s_[:, :2, :9], np.s_[:, 30:38, 0]])
def test_counters_are_masked(raw, instrument, place):
    spoiled = raw.copy()
    spoiled[place] = np.random.default_rng(6).integers(0, 60000, spoiled[place].shape)
    assert_same_star(prepare(spoiled, instrument), prepare(raw, instrument))


@pytest.mark.parametrize("seed", range(6))
def test_a_row_of_unlike_numbers_that_never_change_is_masked(raw, instrument, seed):
    spoiled = raw.copy()
    spoiled[:, 0, :20] = np.random.default_rng(seed).integers(0, 65535, 20)
    assert_same_star(prepare(spoiled, instrument), prepare(raw, instrument))


def test_cluster_at_two_pixels_per_resolution_element(airy, camera, instrument):
    coarse = replace(instrument, pixel_scale=instrument.resolution / 2.1)
    light = 5e4 * (airy([(32, 32)] * 30, sampling=2.1) + 0.02 * airy([(45.5, 20.5)], sampling=2.1))
    valid = prepare(camera(light + 200 * box(44, 15, 2, 2)), coarse).valid
    assert not valid[:, 44:46, 15:17].any()
    assert valid[:, ~box(42, 13, 6, 6)].all(), "the companion, as small as the cluster, stays"


def test_cluster_alone_is_no_star(camera, instrument):
    with pytest.raises(InputError, match="no star"):
        prepare(camera(np.broadcast_to(5 + 4000 * box(30, 28, 3, 3), (30, 64, 64))), instrument)


@pytest.mark.parametrize("kind", ["zero", "bias", "counter", "half"])
def test_black_frames_leave_the_noise_alone(raw, instrument, kind):
    spoiled, black = raw.copy(), slice(2, None, 5)
    spoiled[black, 48 * (kind == "half") :] = 100 * (kind == "bias")
    if kind == "counter":
        spoiled[black, 0, :4] = 700
    sequence = prepare(spoiled, instrument)
    assert sequence.notes == () and sequence.instrument == instrument
    assert not sequence.valid[black, 52:].any()
    assert sequence.valid[black].any() == (kind == "half")


def test_each_frame_has_its_own_mask_across_files(tmp_path, raw, instrument):
    masks = np.zeros(raw.shape, bool)
    masks[np.arange(40), 10 + np.arange(40), 8] = True
    np.save(tmp_path / "masks.npy", masks)
    for number, part in enumerate(np.split(raw, 2)):
        np.save(tmp_path / f"part{number}.npy", part)
    preparation = Preparation(bad_pixels=tmp_path / "masks.npy")
    recording = Recording.shared(sorted(tmp_path.glob("part*")), instrument, preparation, None)
    sequence, clean = (
        recording.load(25, 40),
        prepare(raw[20:], instrument, Preparation(frames="5:")),
    )
    t, y, _ = np.nonzero(clean.valid & ~sequence.valid)
    assert set(t) == set(range(15)) and len(t) <= 4 * 15
    assert abs(y - (35 + t)).max() <= 3
    with pytest.raises(InputError, match="one for each"):
        prepare(raw[:30], instrument, preparation)


@pytest.mark.parametrize(("seed", "start"), [(32, 40), (33, 80), (39, 120)])
def test_speckles_that_last_for_a_short_sequence_are_no_blemish(seed, start):
    camera = replace(PRESETS["forerunner"], pixel_scale=7.46, read_noise=3.0)
    air = Simulation(
        frames=160,
        side=48,
        modes=200,
        seed=seed,
        wind=2,
        rotation=60,
        companions=((-70, 95, 2e-2),),
    )
    raw = simulate(air, camera).frames[start : start + 40]
    searched, trusted = (
        prepare(raw, camera, Preparation(find_hot_pixels=x)) for x in (True, False)
    )
    np.testing.assert_array_equal(searched.valid, trusted.valid)
