from dataclasses import replace

import numpy as np
import pytest

from hcbi.assumptions import GAUSSIAN_TAIL
from hcbi.compare import Detection, Search, assess, combine, geometric_mean, paper_products
from hcbi.compare.residuals import Residuals

BIG = {"shape": (128, 128)}


def detection(sky, error):
    return Detection(sky, sky.like(np.full(sky.values.shape, error)) if error else None)


def error_of(**detections):
    return np.nanmedian(combine(detections).detection.contrast_error.values)


@pytest.mark.parametrize(("rho", "second"), [(0, 1), (0, 2), (0.6, 1), (0.3, 1.5)])
def test_the_sensitivity_is_that_of_generalised_least_squares(noise_map, rho, second):
    a, b = noise_map(1, **BIG), noise_map(2, **BIG)
    b = b.like(rho * a.values + np.sqrt(1 - rho**2) * b.values)
    s = np.array([1, 1 / second])
    expected = (s @ np.linalg.solve([[1, rho], [rho, 1]], s)) ** -0.5
    assert error_of(a=detection(a, 1), b=detection(b, second)) == pytest.approx(expected, rel=0.05)


def test_weak_maps_and_copies_do_not_spoil_a_strong_one(noise_map):
    strong, weak = detection(noise_map(1, **BIG), 1), detection(noise_map(2, **BIG), 30)
    assert error_of(a=strong, b=weak, c=weak, d=strong) == pytest.approx(error_of(a=strong), 0.01)


def test_a_hole_in_the_strong_map_is_filled_by_the_weak_one(noise_map):
    strong, weak = noise_map(1), noise_map(2)
    strong.values[10:20, 40:50] = weak.values[15, 45] = np.nan
    combined = combine({"a": detection(strong, 1), "b": detection(weak, 5)}).detection
    assert np.argwhere(np.isnan(combined.snr.values) & (strong.radii >= 1)).tolist() == [[15, 45]]
    assert combined.contrast_error.values[12, 42] == pytest.approx(5, rel=0.2)


def test_without_stated_sensitivities_the_sources_decide(noise_map):
    good, blind = noise_map(1, [(150, 12), (-100j, 9)]), noise_map(2)
    combination = combine({"good": detection(good, None), "blind": detection(blind, None)})
    assert combination.detection.contrast_error is None
    assert combination.detection.snr.values[32, 52] > 0.9 * good.values[32, 52]


def test_the_papers_products(noise_map):
    maps = {n: noise_map(i, [(150, 8)], method=n) for i, n in enumerate(["sfi", "hcbi", "rr"])}
    products = paper_products(maps)
    assert list(products) == ["sfi-x-hcbi", "sfi-x-rr"]
    both = maps["sfi"].values[32, 52] * maps["rr"].values[32, 52]
    assert products["sfi-x-rr"].values[32, 52] == pytest.approx(both, rel=0.2)
    a, b = (maps["sfi"].like(np.array([row])) for row in ([4.0, -1, np.nan], [9.0, -1, 1]))
    np.testing.assert_array_equal(geometric_mean(a, b).values, [[6, 0, np.nan]])


def test_residual_statistics_match_their_analytic_values(noise_map):
    a, b = (noise_map(seed, [(150, 99)], shape=(400, 400)) for seed in (1, 2))
    maps = {"a": a, "sum": a.like(a.values + b.values), "product": a.like(a.values * b.values)}
    residuals = Residuals.of(maps, np.array([150]))
    assert residuals.kurtosis == pytest.approx({"a": 3, "sum": 3, "product": 9}, rel=0.1)
    assert residuals.correlation["a"]["sum"] == pytest.approx(0.5**0.5, abs=0.02)
    assert residuals.density["a"].max() == pytest.approx(0.395, abs=0.02)


def test_the_combination_is_nowhere_worse_than_its_best_part(noise_map):
    # The speckled map is the quieter, but its tail is so heavy that the other is deeper.
    a, b, plain, deep = (noise_map(seed, shape=(96, 96)) for seed in range(4))
    deep.values[deep.radii > 12] = np.nan
    parts = {
        "speckled": detection(a.like(a.values * b.values), 0.9).standardised(),
        "plain": detection(plain, 1).standardised(),
        "hcbi": replace(detection(deep, 0.2), tail=GAUSSIAN_TAIL).standardised(),
    }
    limits = assess(parts, Search()).limits
    best = np.fmin.reduce([limits[name] for name in parts])
    assert np.max(limits["combined"] / best) < 1.1
    assert limits["speckled"][-8] > 1.3 * limits["combined"][-8]
