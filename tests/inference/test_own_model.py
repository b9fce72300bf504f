"""`reconstruct(model=...)` with each part of the model replaced."""

from dataclasses import replace

import nifty8 as ift
import numpy as np
import pytest

from hcbi import model as m
from hcbi import priors as p
from hcbi.errors import InputError
from hcbi.inference import Inference, make_model, reconstruct
from hcbi.model.operators import Linear, domain

pytestmark = pytest.mark.slow

QUICK = Inference(effort=0.5, attempts=1, sampling_steps=4)


def run(sequence, model):
    return reconstruct(sequence, QUICK, model=model, progress=False)


def listed(fit, name):
    return np.array(fit.parameters["mean"][fit.parameters["name"] == name])


def assert_fits(fit):
    assert fit.chi2 < 1.5 and abs(complex(*fit.sources["dx_mas", "dy_mas"][0]) - 60 - 30j) < 2


def test_the_default_model_given_back_changes_nothing(tiny):
    plain, given = (run(tiny, model) for model in (None, make_model(tiny, QUICK)))
    np.testing.assert_array_equal(given.detection.values, plain.detection.values)


def test_a_model_built_from_scratch(tiny):
    grid = m.Grid(tiny.instrument, frames=24, side=32)
    model = m.Model(
        grid,
        sky=m.make_object(grid, 1e5, m.make_pixels(grid, 1e-7, inner_radius=1.0)),
        atmosphere=m.make_matern_screen(grid, "phase", space=(0.7, 10, 1.5), time=(1, 0.05, 1.5)),
        jitter_x=m.make_series(grid, "jitter_x", 3.0),
        jitter_y=m.make_series(grid, "jitter_y", 3.0),
        alpha=m.make_series(grid, "alpha", 0.01),
    )
    fit = run(tiny, model)
    assert_fits(fit)
    assert not fit.static.any() and not fit.floor.any()
    with pytest.raises(InputError, match="24 frames"):
        run(tiny.part(slice(20)), model)


def test_a_flat_floor_measures_the_sky(tiny):
    def flat(model):
        level = p.log_normal("level", 5.0, 1.5)
        floor = p.broadcast(model.sky.target, 0, 1) @ level
        return replace(model, floor=floor, parameters={"level": level})

    dark, lit = (run(replace(tiny, electrons=tiny.electrons + sky), flat) for sky in (0, 30))
    assert listed(lit, "level") - listed(dark, "level") == pytest.approx(30, rel=0.2)


def test_a_linear_alpha_measures_a_fading(tiny):
    times = np.linspace(-0.5, 0.5, 24)

    def linear(model):
        rate = p.normal("rate", 0.0, 0.5)
        alpha = p.Parametric(lambda rate: rate * times / 2, rate=rate)
        return replace(model, alpha=alpha, parameters={"rate": rate})

    faded = tiny.electrons * np.exp(-0.4 * times, dtype="f4")[:, None, None]
    rates = [
        listed(run(replace(tiny, electrons=e), linear), "rate") for e in (tiny.electrons, faded)
    ]
    assert rates[1] - rates[0] == pytest.approx(-0.4, abs=0.03)


def test_a_jitter_of_one_number_measures_a_swing(tiny):
    steps = np.resize([1, 1, -1, -1], 24)

    def swinging(model):
        swing = p.normal("swing", 0.0, 10.0)
        jitter = p.Parametric(lambda swing: swing * steps, swing=swing)
        return replace(model, jitter_x=jitter, parameters={"swing": swing})

    turns = np.fft.rfftfreq(32, 7.46) * 3.0 * steps[:, None, None]
    moved = np.fft.irfft(np.fft.rfft(tiny.electrons) * np.exp(-2j * np.pi * turns)).astype("f4")
    fit = run(replace(tiny, electrons=moved), swinging)
    assert listed(fit, "swing") == pytest.approx(3, rel=0.2)


def test_a_static_aberration_of_a_few_modes_takes_the_mean_phase(tiny):
    def polynomial(model):
        cells = model.grid.pupil
        x = np.polynomial.legendre.legvander(np.linspace(-1, 1, cells), 7)
        modes = Linear(
            domain(8, 8), domain(cells, cells), lambda c: x @ c @ x.T, lambda s: x.T @ s @ x
        )
        return replace(model, static=modes @ p.normal("modes", np.zeros((8, 8)), 0.3))

    fit = run(tiny, polynomial)
    assert_fits(fit)
    lit = fit.aperture > 0.5
    assert np.corrcoef(fit.static[lit], fit.wavefront.mean(0)[lit])[0, 1] > 0.5


def test_a_gaussian_likelihood(tiny):
    def gaussian(data, weight, read_variance):
        precision = p.constant(weight / (data.mean(0).clip(0) + read_variance))
        return ift.GaussianEnergy(p.constant(data), ift.makeOp(precision, sampling_dtype=float))

    assert_fits(run(tiny, lambda model: replace(model, likelihood=gaussian)))


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda model: None, "must return a Model"),
        (lambda model: replace(model, alpha=model.sky), r"its alpha is on .* \(32, 32\)"),
        (lambda model: replace(model, floor=3.0), "its floor must be a NIFTy operator"),
    ],
)
def test_a_wrong_part_is_named(tiny, edit, words):
    with pytest.raises(InputError, match=words):
        run(tiny, edit)
