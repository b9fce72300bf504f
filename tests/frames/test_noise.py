"""Gain, read noise, excess noise and saturation, against the camera that made the frames."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from hcbi.errors import InputError
from hcbi.frames import Preparation, crop, prepare, resample
from hcbi.frames.fourier import regrid, regrid_variance

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def light(airy):
    return 2e5 * airy(32 + np.random.default_rng(1).uniform(-2, 2, (150, 2)))


@pytest.fixture(scope="module")
def frames(camera, light):
    return camera(light)


@pytest.fixture
def unknown(instrument):
    return replace(instrument, gain=np.nan, read_noise=np.nan)


def test_figures_that_are_left_out_are_measured(frames, unknown):
    sequence = prepare(frames, unknown)
    assert sequence.instrument.gain == pytest.approx(0.6, rel=0.06)
    assert sequence.instrument.read_noise == pytest.approx(1.5, rel=0.1)
    assert len(sequence.notes) == 2


@pytest.mark.parametrize("factor", [0.7, 1.3, 5])
def test_refuted_gain_is_replaced(frames, light, instrument, factor):
    wrong = replace(instrument, gain=0.6 * factor)
    with pytest.warns(UserWarning, match=f"gain of .* the stated {wrong.gain:g}") as caught:
        sequence = prepare(frames, wrong)
    assert sequence.notes == (str(caught[0].message),)
    assert sequence.electrons.sum() == pytest.approx(light.sum(), rel=0.06)
    assert prepare(frames, wrong, Preparation(check_noise=False)).instrument == wrong


@pytest.mark.parametrize(("name", "wrong"), [("read_noise", 0.5), ("read_noise", 4), ("bias", 0)])
def test_refuted_read_noise_or_bias_is_replaced(frames, instrument, name, wrong):
    with pytest.warns(UserWarning, match=name.replace("_", " ")):
        used = prepare(frames, replace(instrument, **{name: wrong})).instrument
    assert used.read_noise == pytest.approx(1.5, abs=0.1)
    assert used.bias == pytest.approx(100, abs=0.5)


@pytest.mark.parametrize("flaw", ["none", "faint", "few", "offsets", "columns", "flat", "rays"])
def test_right_figures_stand(camera, light, instrument, flaw):
    rng = np.random.default_rng(2)
    light = light[: 6 if flaw == "few" else 64] * (0.02 if flaw == "faint" else 1)
    frames = camera(light * (rng.normal(1, 0.02, (64, 64)) if flaw == "flat" else 1), seed=3)
    frames = frames + {
        "offsets": rng.normal(0, 4, (64, 64)),
        "columns": rng.normal(0, 3, (len(light), 1, 64)) + rng.normal(0, 3, 64),
        "rays": 5000 * (rng.random(light.shape) < 2e-5),
    }.get(flaw, 0)
    sequence = prepare(frames, instrument)
    assert sequence.instrument == instrument and sequence.notes == ()


def test_frames_that_cannot_give_the_gain(frames, light, instrument, unknown):
    steps = np.random.default_rng(4).uniform(-0.5, 0.5, (40, 2))
    shifted = [ndimage.shift(f - 100.0, s) + 100 for f, s in zip(frames, steps, strict=False)]
    for raw, cause in [
        (np.array(shifted), "correlated"),
        (frames[:2], "too few"),
        (light[:40] / 0.6 + 100, "must state"),
    ]:
        assert prepare(raw, instrument).instrument == instrument
        with pytest.raises(InputError, match=cause):
            prepare(raw, unknown)


@pytest.mark.parametrize("gain", [0.02, np.nan])
def test_amplified_electrons_have_poisson_noise(airy, instrument, gain):
    rng = np.random.default_rng(5)
    light = 1e5 * airy([(32, 32)] * 200)
    raw = (rng.gamma(rng.poisson(light)) + rng.normal(0, 0.2, light.shape)) / 0.02 + 100
    emccd = replace(instrument, gain=gain, read_noise=0.2, excess_noise=2**0.5)
    sequence = prepare(raw, emccd)
    used, lit = sequence.instrument, sequence.electrons.mean(0) > 20
    assert (used.excess_noise, used.read_noise) == pytest.approx((1, 0.1))
    assert sequence.electrons.sum() == pytest.approx(light.sum() / 2, rel=0.05)
    ratio = sequence.electrons.var(0)[lit] / sequence.electrons.mean(0)[lit]
    assert np.median(ratio) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("shape", [(9, 12), (4, 6), (5, 7)])
def test_regridded_variance_is_that_of_each_pixel_alone(shape):
    variance, origin = np.random.default_rng(6).lognormal(size=(1, 9, 12)), np.array([[1.3, -2.6]])
    each = regrid(np.eye(108).reshape(-1, 9, 12), origin.repeat(108, 0), shape)
    expected = np.tensordot(variance.ravel(), each**2, 1)
    np.testing.assert_allclose(regrid_variance(variance, origin, shape)[0], expected, rtol=1e-4)


@pytest.mark.parametrize("factor", [1, 2])
def test_read_noise_map_follows_the_frames(tmp_path, light, instrument, factor):
    rng = np.random.default_rng(7)
    noise = rng.lognormal(0, 0.7, (64, 64))
    noise *= 1.5 / np.sqrt(np.mean(noise**2))
    np.save(tmp_path / "noise.npy", noise / 0.6)
    quiet = rng.poisson(light[:64]) / 0.6 + 100
    raw = quiet + noise * rng.normal(size=quiet.shape) / 0.6
    plain = Preparation(bin=factor, check_noise=False, find_hot_pixels=False)
    mapped = Preparation(bin=factor, read_noise_map=tmp_path / "noise.npy")
    pair = prepare(raw, instrument, mapped), prepare(quiet, instrument, plain)
    assert pair[0].valid.mean() > 0.99 * pair[1].valid.mean() and pair[1].read_variance is None
    # A second step takes the noise for independent, which it no longer quite is.
    for change, limit in [
        (lambda s: s, 0.1),
        (lambda s: resample(crop(s.part(slice(9, 60)), 30), 24), 0.3),
    ]:
        noisy, clean = map(change, pair)
        squares = (noisy.electrons - clean.electrons) ** 2
        variance = noisy.read_variance
        assert variance.mean() == pytest.approx(noisy.instrument.read_noise**2, rel=0.1)
        usable = noisy.valid & (clean.electrons < 100)
        for pixels in variance > np.quantile(variance, 0.95), variance < np.median(variance):
            assert (squares / variance)[pixels & usable].mean() == pytest.approx(1, abs=limit)


@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.parametrize(("overexposure", "stated"), [(1.3, True), (2, False), (4, True)])
def test_saturated_core_is_restored_and_masked(frames, instrument, factor, overexposure, stated):
    frames = frames[:40]
    level = int(frames.max() / overexposure)
    camera = replace(instrument, saturation=level if stated else None)
    keep = Preparation(bin=factor, keep_saturated=True)
    sequence = prepare(np.minimum(frames, level), camera, keep)
    clean = prepare(frames, instrument, keep)
    assert sequence.valid.any((1, 2)).all() and sequence.notes == ()
    np.testing.assert_allclose(sequence.shifts, clean.shifts, atol=0.05 * 3.73)
    peaks = sequence.electrons.max((1, 2)) / clean.electrons.max((1, 2))
    assert peaks.mean() == pytest.approx(1, abs=0.02) and peaks.std() < 0.04
    # Masked is what was clipped and little more, and the rest is as good as unclipped.
    share = clean.electrons / factor**2 / (0.6 * (level - 100))
    assert not sequence.valid[share > 1.4].any()
    assert sequence.valid[clean.valid & (share < 0.1)].mean() > 0.99
    error = (sequence.electrons - clean.electrons) / np.sqrt(abs(clean.electrons) + 9)
    assert error[sequence.valid].std() < 0.5


def test_core_that_is_lost_is_refused_all_the_same(camera, light, instrument):
    raw = np.minimum(camera(100 * light[:20] / 4), 4095)
    with pytest.raises(InputError, match="too much is lost"):
        prepare(raw, replace(instrument, saturation=4095), Preparation(keep_saturated=True))
