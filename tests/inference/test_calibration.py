"""Frames drawn from the prior come back with errors of the stated size."""

from dataclasses import replace

import nifty8 as ift
import numpy as np
import pytest

from hcbi import model as m
from hcbi.frames import Sequence
from hcbi.inference import Inference, reconstruct
from hcbi.instrument import PRESETS
from hcbi.model.object import Render, make_sources

pytestmark = pytest.mark.slow

CAMERA = replace(PRESETS["forerunner"], pixel_scale=7.46, read_noise=2.0, bandwidth=20e-9)
PLACES = np.linspace(9, 18, 8) * np.exp(2.4j * np.arange(8))


@pytest.fixture(scope="module")
def drawn():
    grid = m.Grid(CAMERA, 80, 56, colours=2)
    sources = make_sources(np.column_stack([PLACES.real, PLACES.imag, np.full(8, 4e-3)]))
    model = m.Model(
        grid,
        m.make_object(grid, 6e4, m.make_pixels(grid, 1e-10, 1.0) + Render(8, 56) @ sources),
        m.make_matern_screen(grid, "atmosphere", space=(0.6, 6, 11 / 6), time=(1, 0.04, 1.5)),
        m.make_series(grid, "jitter_x", 0.5),
        m.make_series(grid, "jitter_y", 0.5),
        m.make_series(grid, "alpha", 0.02),
        static=m.make_static_screen(grid, 12 / (1 + (grid.cycles / 3) ** 2) ** (11 / 6)),
    )
    frames = model.frames(tuned=False)
    with ift.random.Context(7):
        latents = ift.from_random(frames.domain).val
    # The prior on sources is a broad one about a guess, and could give negative contrasts.
    latents = ift.makeField(frames.domain, latents | {"sources": 0.2 * latents["sources"]})
    rng, light = np.random.default_rng(7), frames(latents).val
    electrons = rng.poisson(light.clip(0)) + rng.normal(0, CAMERA.read_noise, light.shape)
    sequence = Sequence(
        electrons.astype("f4"),
        np.ones(light.shape, bool),
        np.arange(80) * 1e-3,
        CAMERA,
        (28, 28),
        np.zeros((80, 2)),
    )
    truth = {name: part.force(latents).val for name, part in model.parts().items()}
    jitter = np.tensordot([truth["jitter_x"], truth["jitter_y"]], grid.tilts, (0, 0))
    truth |= {"phase": truth["atmosphere"] + truth["static"] + jitter}
    settings = Inference(iterations=2, sample_pairs=3, sampling_steps=40)
    fit = reconstruct(sequence, settings, progress=False)
    return grid, truth | {"sources": sources.force(latents).val}, fit


def test_wavefront(drawn):
    grid, truth, fit = drawn
    lit = grid.aperture > 0.9 * grid.aperture.max()
    errors = [(fit.wavefront - p)[:, lit] for p in (truth["phase"], -truth["phase"][:, ::-1, ::-1])]
    error = min((e - e.mean(1, keepdims=True) for e in errors), key=np.std)
    assert fit.found
    assert error.std() < 0.5 * truth["phase"][:, lit].std()
    assert error.std() == pytest.approx(np.sqrt(np.mean(fit.wavefront_std[:, lit] ** 2)), rel=0.25)


def test_flux(drawn):
    _, truth, fit = drawn
    error = np.log(fit.series["exp_alpha"]) - truth["alpha"]
    assert error.std() < 0.35 * truth["alpha"].std()
    assert 0.5 < error.std() / np.sqrt(np.mean(fit.series["exp_alpha_std"] ** 2)) < 1.5


def test_sources(drawn):
    _, truth, fit = drawn
    assert len(fit.sources) == len(truth["sources"])
    pulls = []
    for dx, dy, contrast in truth["sources"] * [7.46, 7.46, 1]:
        row = fit.sources[np.hypot(fit.sources["dx_mas"] - dx, fit.sources["dy_mas"] - dy).argmin()]
        expected = {"dx_mas": dx, "dy_mas": dy, "contrast": contrast}
        pulls += [(row[name] - value) / row[f"{name}_err"] for name, value in expected.items()]
    assert 0.6 < np.sqrt(np.mean(np.square(pulls))) < 1.45
