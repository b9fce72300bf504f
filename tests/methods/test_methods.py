from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import rqa
from hcbi import Companion, InputError, Recurrence, inject
from hcbi.compare import Survey
from hcbi.methods import dark_speckle, mean, quick_methods, remove_background, sfi, sky_map
from hcbi.methods.background import radial_profile
from hcbi.methods.noise import radial_noise
from hcbi.methods.series import aligned_average, thinned, time_scatter
from hcbi.skymap.regrid import sample


@pytest.fixture(scope="module")
def errors(lone_star):
    """The 1σ contrast of each method between 100 and 220 mas."""

    def percentile(sequence):
        frames = ndimage.gaussian_filter(sequence.electrons, (0.8, 0.6, 0.6))
        return remove_background(sky_map(sequence, np.percentile(frames, 10, 0), "percentile"))

    paper = quick_methods(Recurrence(recipe="paper"))["rr"]
    methods = quick_methods() | {"percentile": percentile, "paper": paper}
    detections = Survey.of(lone_star, methods, seed=0).detections
    ring = abs(abs(detections["mean"].snr.offsets) - 160) < 60
    return {name: np.nanmedian(d.contrast_error.values[ring]) for name, d in detections.items()}


def test_the_methods_beat_their_plain_forms(errors):
    assert errors["dark-speckle"] < 0.8 * errors["percentile"]
    assert errors["sfi"] < 0.6 * errors["mean"]
    assert errors["rr"] < 0.3 * errors["paper"]


@pytest.mark.parametrize("name", ["mean", "sfi", "dark-speckle", "rr"])
def test_a_companion_is_the_highest_peak_despite_gaps(lone_star, name):
    sequence = inject(lone_star, [Companion(150, 100, 8e-3)], seed=1)
    electrons, valid = sequence.electrons.copy(), sequence.valid.copy()
    valid[40:55] = valid[:, 10, 12] = False
    electrons[40:55] = 1e6
    sky = quick_methods()[name](replace(sequence, electrons=electrons, valid=valid))
    snr = np.where(sky.radii > 3, sky.values / radial_noise(sky), np.nan)
    assert abs(sky.offsets.flat[np.nanargmax(snr)] - (150 + 100j)) < 8
    assert np.isnan(sky.values[4:-4, 4:-4]).sum() == 1


@pytest.mark.parametrize("method", [mean, sfi, dark_speckle])
def test_maps_do_not_depend_on_the_gain_or_the_threads(lone_star, method, monkeypatch):
    expected = method(lone_star).values
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    brighter = method(replace(lone_star, electrons=lone_star.electrons * 4))
    np.testing.assert_array_equal(brighter.values, expected)


def test_the_paper_recipe_is_one_less_the_measure_of_the_counts(lone_star):
    sequence = replace(lone_star, valid=np.ones_like(lone_star.valid))
    det = sky_map(sequence, 1 - rqa.maps(sequence.electrons).det, "det")
    made = quick_methods(Recurrence(recipe="paper"))["det"](sequence)
    expected = remove_background(det, radius=22 * 3.73 / sequence.instrument.resolution)
    np.testing.assert_allclose(made.values, expected.values, atol=1e-12)


def test_an_embedding_longer_than_the_frames_is_refused(lone_star):
    with pytest.raises(InputError, match="too short"):
        quick_methods(Recurrence(dim=20))["rr"](lone_star)


def test_thinning_keeps_an_off_centre_star_and_its_companion(lone_star):
    y, x = np.indices((70, 91))
    image = sum(
        height * np.exp(-((x - 30 - dx) ** 2 + (y - 41 - dy) ** 2) / (2 * 2.2**2))
        for dx, dy, height in ((0, 0, 1), (40, -17, 0.1))
    )
    frames = np.tile(image.astype(np.float32), (3, 1, 1))
    instrument = replace(lone_star.instrument, pixel_scale=3.0)
    fine = replace(lone_star, electrons=frames, valid=frames > -1, star=(30, 41))
    thin = thinned(replace(fine, instrument=instrument), 2.1)
    assert 2.1 <= thin.instrument.sampling < 2.2
    assert sample(aligned_average(thin), 120 - 51j) == pytest.approx(0.1, rel=0.03)


def test_profile_and_noise_follow_a_steep_halo_and_ignore_sources(noise_map):
    sky = noise_map(1, [(200, 50), (-90j, 50)], shape=(129, 128), star=(60.5, 70.0))
    scale, halo = 1 + 50 / (1 + sky.radii) ** 2, 100 * np.exp(-sky.radii / 8)
    outer = sky.radii > 3
    profile = radial_profile(sky.like(sky.values + halo))
    assert np.std((profile - halo)[outer]) < 0.25
    assert np.std(np.log(radial_noise(sky.like(sky.values * scale)) / scale)[outer]) < 0.08


def test_time_scatter_is_the_standard_deviation_without_nan():
    cube = np.random.default_rng(0).normal(50, 2, (30, 4, 5)).astype(np.float32)
    cube[::3, 1] = np.nan
    np.testing.assert_allclose(time_scatter(cube), np.nanstd(cube, 0), rtol=1e-4)
