"""The shipped priors, and the checks of a user's."""

from dataclasses import replace
from functools import partial

import nifty8 as ift
import numpy as np
import pytest

from hcbi import priors as p
from hcbi.errors import InputError
from hcbi.inference import Inference, check, draw_prior
from hcbi.inference.newton import Quadratic, best_latents
from hcbi.inference.problem import pose
from hcbi.model.operators import Linear, domain, evaluate
from hcbi.report.reconstruction import prior_figure


@pytest.mark.parametrize("prior", [p.disk, p.resolved_star, partial(p.points, at=[(40, -30)])])
def test_shipped_priors_pass_the_check(grid, prior):
    p.check_operator(prior(grid)[0].excess(grid))


class Square(ift.Operator):
    """x², with the factors that its Jacobian and its adjoint use in place of 2."""

    def __init__(self, forward, backward):
        self._domain = self._target = domain(5)
        self.factors = forward, backward

    def apply(self, x):
        if x.jac is None:
            return x**2
        forward, backward = (factor * x.val.val for factor in self.factors)
        return x.new(x.val**2, Linear(x.target, x.target, forward.__mul__, backward.__mul__))


@pytest.mark.parametrize(
    ("operator", "words"),
    [
        (Square(2.1, 2.1), "differs from finite differences"),
        (Square(2, 2.01), "adjoint of the Jacobian"),
        (Square(np.inf, 2), "Jacobian .* is not finite"),
        (p.normal("x", np.zeros(9), 1).log(), "value is not finite"),
        (p.normal("x", np.zeros(5), 1e3) + Square(3, 3).ducktape("weak"), "'weak' differs"),
    ],
)
def test_faults_are_named(operator, words):
    with pytest.raises(InputError, match=words):
        p.check_operator(operator)


def test_right_operators_pass_also_in_float32(grid):
    p.check_operator(Square(2, 2))
    p.check_operator(ift.FieldAdapter(domain(9), "light").sqrt())
    power = np.ones((grid.period, grid.screen, grid.screen), np.float32)
    p.check_operator(p.make_screen(grid, power).phase)


@pytest.mark.parametrize("darkening", [0.0, 0.6])
def test_a_resolved_star_has_the_visibility_of_a_finely_drawn_one(grid, darkening):
    image = evaluate(p.resolved_star(grid, diameter=24.0, darkening=darkening)[0].star, {})
    x = np.linspace(-12, 12, 801)
    mu = np.sqrt((1 - (x**2 + x[:, None] ** 2) / 144).clip(0))
    strip = ((mu > 0) * (1 - darkening * (1 - mu))).sum(0)
    f = np.arange(14) / (grid.side * grid.instrument.pixel_scale)
    drawn = np.cos(2 * np.pi * np.outer(f, x)) @ strip / strip.sum()
    np.testing.assert_allclose(np.fft.fft2(np.fft.ifftshift(image))[0, :14], drawn, atol=1e-3)


def test_the_disk_has_the_stated_statistics(grid):
    length = 3 * grid.instrument.pixel_scale
    disk = p.disk(grid, inner=0, outer=1e3, length=length, brightness=1e-4, spread=1.5)[0].extended
    with ift.random.Context(0):
        draws = np.array([disk(ift.from_random(disk.domain)).val for _ in range(100)])
    field = np.log(draws * grid.instrument.sampling**2 / 1e-4)
    assert (field.mean(), field.std()) == pytest.approx((0, 1.5), abs=0.1)
    assert (field[:, 3:] * field[:, :-3]).mean() / field.var() == pytest.approx(0.5, abs=0.05)


def test_descent_finds_a_linear_posterior():
    data, score = np.array([3.0, -1.0]), np.array([0.5, 2.0])
    found = best_latents(Quadratic.diagonal(4.0, data, score) @ p.normal("x", np.ones(2), 2.0), {})
    np.testing.assert_allclose(found["x"], 2 * (4 * (data - 1) + score) / 17, rtol=1e-6)


def image(key, side=32):
    return p.log_normal(key, np.full((side, side), 1e-6), 1.0)


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ({"object": image("x", 30)}, r"is on .* \(30, 30\), but must be on .* \(32, 32\)"),
        ({"object": image("x").ducktape_left("y")}, r"MultiDomain of y, but must .* \(32, 32\)"),
        ({"atmosphere": image("x")}, r"\(32, 32\), but must be on .* \(20, \d+, \d+\)"),
        ({"atmosphere": lambda g: p.make_screen(g, np.ones(3))}, r"spectrum is on .* \(3,\), but"),
        ({"telescope": lambda g, phase: phase}, r"\(20, \d+, \d+\), but must .* \(20, 32, 32\)"),
        ({"detector": ift.ScalingOperator(ift.RGSpace(4), 2)}, r"RGSpace of shape \(4,\), but"),
        ({"detector": p.normal("x", np.ones((20, 32, 32)), 1)}, "does not depend on the light"),
        ({"object": image("floor")}, "'floor' is not free"),
        ({"object": lambda g: None}, "returns no operator"),
        ({"object": lambda g: np.ones(3)}, "NIFTy operator, not ndarray"),
        ({"object": lambda g: 1 / 0}, r"ZeroDivisionError in line \d+ of test_operators.py"),
        ({"object": image("x").log().log()}, "not real and finite"),
        ({"object": lambda g: (image("x"), {"y": image("y")})}, "latents that the prior does not"),
        ({"object": "disc"}, "choose disk, points, resolved_star"),
        ({"object": "disk(radius=3)"}, "unexpected keyword argument 'radius'"),
        ({"object": "disk(inner=90, outer=50)"}, "no pixel lies between"),
        ({"object": "points(at=[(900, 0)])"}, "outside the modelled field"),
        ({"object": "disk(outer=open('x'))"}, "does not name a prior"),
        ({"object": "<a:b, given from Python>"}, "only its name was recorded"),
        ({"object": "mine.py"}, "does not name a prior"),
        ({"object": "absent.py:ring"}, "no such file"),
        ({"object": "hcbi.absent:ring"}, "absent"),
        ({"object": "hcbi.priors:ring"}, "defines no 'ring'"),
    ],
)
def test_bad_priors_are_refused_in_one_line(binary, choice, words):
    with pytest.raises(InputError, match=words) as error:
        check(binary, Inference(**choice))
    assert "\n" not in str(error.value)


def test_a_field_of_niftys_own_is_accepted(binary):
    def field(grid):
        space = ift.RGSpace((grid.side, grid.side))
        return ift.SimpleCorrelatedField(space, -14, None, (1, 0.1), None, None, (-4, 1)).exp()

    draws = draw_prior(binary, Inference(object=field), count=1)
    assert np.median(draws.object / draws.object.max()) == pytest.approx(np.exp(-14), rel=2)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_draws_look_like_the_data(binary, preset):
    settings = Inference(preset=preset, object="points(at=[(61, 33)], within=0.1, contrast=0.01)")
    draws = draw_prior(binary, settings, count=3)
    assert np.median(draws.mean.sum((1, 2))) == pytest.approx(draws.observed.flux, rel=0.6)
    away = np.median(draws.object, 0) * (draws.observed.grid.radius > 1)
    assert np.unravel_index(away.argmax(), away.shape) == (16 + 4, 16 + 8)
    assert len(prior_figure(draws).axes) == 4 * 4 - 1
    with pytest.raises(InputError, match="differs from finite"):
        wrong = p.broadcast(domain(32, 32), 0, 1) @ Square(3, 3).sum()
        draw_prior(binary, replace(settings, object=wrong))


@pytest.mark.parametrize(("loss", "bent"), [(0.0, False), (1e-6, True)])
def test_only_a_nonlinear_detector_needs_every_frame(binary, loss, bent):
    def detector(grid, light):
        gain = p.broadcast(light.target, 0, 1, 2) @ p.log_normal("gain", 1.0, 0.1)
        return gain * (light - (light**2).scale(loss))

    problem = pose(binary, Inference(detector=detector))
    assert problem.own.bends(problem.observed.data) == bent
