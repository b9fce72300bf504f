from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from scipy import stats

from hcbi import Companion, InputError, Search, Settings, detect, inject
from hcbi.assumptions import GAUSSIAN_TAIL
from hcbi.compare import Detection, assess
from hcbi.compare.completeness import Completeness
from hcbi.settings import QUICK
from hcbi.skymap.regrid import sample
from hcbi.skymap.sources import FITTED


def gaussian(sky):
    return Detection(sky, sky.like(np.full(sky.values.shape, 1e-4)), GAUSSIAN_TAIL).standardised()


def lowest_chances(detections):
    search = Search(false_alarm=0.5)
    return np.array([min((p.false_alarm for p in search.peaks(d)), default=1) for d in detections])


def test_false_alarms_of_gaussian_noise_are_about_as_frequent_as_stated(noise_map):
    chances = lowest_chances(gaussian(noise_map(seed)) for seed in range(40))
    assert (chances < 0.01).sum() <= 1
    assert 7 <= (chances < 0.5).sum() <= 25


def test_a_product_of_noise_passes_five_sigma_but_not_the_threshold(noise_map):
    pairs = [(noise_map(seed), noise_map(seed + 50)) for seed in range(15)]
    products = [Detection(a.like(a.values * b.values)).standardised() for a, b in pairs]
    assert all(np.nanmax(product.snr.values) > 5 for product in products)
    assert lowest_chances(products).min() > 0.01


def test_speckles_beyond_the_field_of_hcbi_are_judged_as_speckles(noise_map):
    deep, a, b = noise_map(1, [(60, 9)]), noise_map(2), noise_map(3)
    deep.values[:, 46:] = np.nan
    speckled = Detection(
        a.like(a.values * b.values), a.like(np.full((64, 64), 1e-3))
    ).standardised()
    speckled.snr.values[:] += noise_map(2, [(180 - 90j, 40)]).values - a.values
    assert np.nanmax(speckled.snr.values[32:, 46:]) > 6
    table = assess({"hcbi": gaussian(deep), "quick": speckled}, Search()).candidates
    np.testing.assert_allclose(table["dx_mas"], [180, 60], atol=3)


def test_errors_of_positions_and_contrasts_cover_the_truth(noise_map):
    pulls = []
    for seed in range(14):
        places = np.linspace(110, 300, 9) * np.exp(1j * (seed + 2.4 * np.arange(9)))
        sky = noise_map(seed, [(place, 12) for place in places], shape=(96, 96))
        peaks = Search().peaks(gaussian(sky))
        assert len(peaks) == 9
        for peak in peaks:
            miss = min(peak.offset - places, key=abs) / peak.error
            pulls.append([miss.real, miss.imag, (peak.flux - 12e-4) / peak.noise])
    np.testing.assert_allclose(np.mean(np.abs(pulls) < 1, 0), 0.68, atol=0.1)


def test_the_table_gives_polar_coordinates_and_takes_a_matching_fit(noise_map):
    detections = {"hcbi": gaussian(noise_map(1, [(-120 + 120j, 40), (-60j, 20)]))}
    names = ["dx_mas", "dy_mas", "contrast"]
    fitted = Table(rows=[(1.0, -61.0, 7e-3), (99.0, 0.0, 1.0)], names=names)
    fitted.add_columns(
        [fitted[name] * 0 + 1e-4 for name in names], names=[f"{n}_err" for n in names]
    )
    first, second = assess(detections, Search(), fitted=fitted).candidates
    assert first["separation_mas"] == pytest.approx(169.7, abs=1)
    assert first["position_angle_deg"] == pytest.approx(45, abs=0.5)
    assert first["contrast"] == pytest.approx(4e-3, rel=0.1)
    assert (second["dy_mas"], second["contrast"], second["measured_by"]) == (-61, 7e-3, "hcbi")
    assert len(assess(detections, Search(inner=100)).candidates) == 1
    with pytest.raises(InputError, match="nothing to search"):
        assess(detections, Search(inner=900))


@pytest.mark.parametrize(
    ("contrast", "dx", "chi2", "taken"),
    [
        (4.1e-3, 100, 1.1, True),
        (4.1e-3, 100, 3, False),
        (1e-3, 100, 1, False),
        (4e-3, 106, 1, False),
    ],
)
def test_a_fit_counts_only_if_it_is_good_and_consistent(noise_map, contrast, dx, chi2, taken):
    sharp = noise_map(2, [(dx + 50j, contrast / 2e-5)])
    detections = {
        "quick": gaussian(noise_map(1, [(100 + 50j, 40)])),
        "hcbi": Detection(sharp, sharp.like(np.full((64, 64), 2e-5))),
    }
    fitted = Table(rows=[(dx, 0.2, 50, 0.2, contrast, 6e-5)], names=FITTED)
    row = assess(detections, Search(), fitted=fitted, fit_chi2=chi2).candidates[0]
    assert (row["measured_by"] == "hcbi") == taken
    assert abs(row["contrast"] - 4e-3) < 2 * row["contrast_err"] and abs(row["dx_mas"] - 100) < 1


def test_a_lone_star_has_no_candidate(lone_star):
    assert not len(detect(lone_star, Settings(methods=QUICK)).findings.candidates)


@pytest.mark.parametrize("methods", [QUICK, ("mean",)])
@pytest.mark.parametrize("contrast", [0.05, 0.5])
def test_a_bright_companion_is_one_candidate(lone_star, methods, contrast):
    sequence = inject(lone_star, [Companion(-140, 110, contrast)], seed=2)
    (row,) = detect(sequence, Settings(methods=methods)).findings.candidates
    assert (row["dx_mas"], row["dy_mas"]) == pytest.approx((-140, 110), abs=1.5)
    assert row["contrast"] == pytest.approx(contrast, rel=0.12)


def test_opposite_companions_do_not_cancel(lone_star):
    pair = [Companion(180, 0, 1.2e-2), Companion(-180, 0, 6e-3)]
    table = detect(inject(lone_star, pair, seed=2), Settings(methods=QUICK)).findings.candidates
    np.testing.assert_allclose(table["contrast"], [1.2e-2, 6e-3], rtol=0.15)


def test_a_masked_edge_and_an_off_centre_star(lone_star):
    sequence = inject(lone_star, [Companion(150, -60, 2e-2)], seed=2)
    part = np.s_[:, 3:50, 12:]
    valid = sequence.valid[part].copy()
    valid[:, 38:, :9] = False
    sequence = replace(sequence, electrons=sequence.electrons[part], valid=valid, star=(20, 29))
    (row,) = detect(sequence, Settings(methods=QUICK)).findings.candidates
    assert (row["dx_mas"], row["dy_mas"]) == pytest.approx((150, -60), abs=2)


def test_the_contrast_curve_recovers_a_known_completeness():
    rng = np.random.default_rng(0)
    separation, contrast = rng.choice([50.0, 200.0], 4000), 10 ** rng.uniform(-4, -2, 4000)
    found = np.log(contrast / (0.1 / separation)) > rng.normal(0, 0.3, 4000)
    columns = {"separation_mas": separation, "contrast": contrast, "recovered": found}
    table = Table(columns | {"method": ["a"] * 4000, "expected_limit": [1e-3] * 4000})
    result = Completeness.of([table])
    np.testing.assert_allclose(result.curves["contrast_50"], [2e-3, 5e-4], rtol=0.07)
    np.testing.assert_allclose(result.curves["contrast_90"], [2.94e-3, 7.34e-4], rtol=0.08)
    assert result.grid["injected"] @ result.grid["completeness"] == pytest.approx(found.sum())


def test_the_contrast_curves_errors_cover_its_scatter():
    pulls = []
    for rng in map(np.random.default_rng, range(150)):
        contrast = 1e-3 * 2.5 ** rng.uniform(-1, 1, 80)
        found = np.log(contrast / 1e-3) > rng.normal(0, 0.3, 80)
        columns = {"separation_mas": np.full(80, 100.0), "contrast": contrast, "recovered": found}
        table = Table(columns | {"method": ["a"] * 80, "expected_limit": [1e-3] * 80})
        (row,) = Completeness.of([table]).curves
        truths = {"contrast_50": 1e-3, "contrast_90": 1.469e-3}
        pulls.append([(row[name] - x) / row[f"{name}_err"] for name, x in truths.items()])
    np.testing.assert_allclose(np.sqrt(np.mean(np.square(pulls), 0)), 1, atol=0.3)


def test_a_source_near_the_star_does_not_raise_its_own_noise(noise_map):
    rng, ratios = np.random.default_rng(0), []
    for seed in range(80):
        place = 15.8 * rng.uniform(1.3, 3) * np.exp(2j * np.pi * rng.uniform(size=1))
        skies = (noise_map(seed, sources) for sources in ([(place, rng.uniform(10, 40))], []))
        ratios.append(
            np.divide(*(sample(gaussian(s).contrast_error, place, order=0) for s in skies))
        )
    assert np.median(ratios) < 1.05 and np.quantile(ratios, 0.95) < 1.6


def test_the_usual_curve_is_five_sigma_far_out_and_students_near_the_star(noise_map):
    sky = noise_map(1, shape=(128, 128))
    limits = assess(
        {"a": Detection(sky, sky.like(np.full((128, 128), 1e-4)), GAUSSIAN_TAIL)}, Search()
    ).limits
    sigmas, fwhm = limits["five_sigma"] / 1e-4, sky.fwhm * sky.pixel_scale
    others = np.floor(2 * np.pi * np.array(limits["separation_mas"]) / fwhm) - 1
    tails = stats.t.sf(sigmas / np.sqrt(1 + 1 / others), others - 1)
    assert np.median(tails) == pytest.approx(stats.norm.sf(5), rel=0.01)
    assert sigmas[1] > 12 and sigmas[-20] == pytest.approx(5.2, rel=0.1)


def test_a_flank_at_the_core_or_the_border_is_no_candidate(noise_map):
    assert not Search().peaks(gaussian(noise_map(1, [(10, 60), (240, 12)])))
