"""A static speckle whose phase has slipped, and a true pair of sources that looks like one."""

from dataclasses import replace

import numpy as np
import pytest

from hcbi._runtime.mpi import Team
from hcbi.frames import Companion, prepare
from hcbi.inference import Inference
from hcbi.inference.problem import pose
from hcbi.inference.search import pairs
from hcbi.inference.search.hot_start import HotStart
from hcbi.inference.search.twins import padded
from hcbi.instrument import PRESETS
from hcbi.simulate import Simulation, simulate

pytestmark = pytest.mark.slow

CAMERA = replace(PRESETS["forerunner"], wavelength=1600e-9, pixel_scale=18.0, read_noise=3.0)
PLACE, CONTRAST = 250 + 200j, 1.5e-3


def both(place, contrast):
    return np.array([[place.real, place.imag, contrast], [-place.real, -place.imag, contrast]])


def slip(search):
    """Make the brightest static speckle change sides, and give a pair of sources half its light."""
    chain, grid = search.chain, search.chain.grid
    speckles = [pairs.Speckle(chain, complex(x, y)) for x in range(3, 9) for y in range(-9, -3)]
    speckle = max(speckles, key=lambda one: abs(one.amplitudes().mean()))
    amplitudes, ripple = speckle.amplitudes(), speckle.waves()[1]
    light = abs(amplitudes.mean()) ** 2 / 2
    turning = np.where(np.arange(grid.frames) % 12 < 8, 1, -1) * amplitudes / abs(amplitudes)
    steps = turning * np.sqrt((abs(amplitudes) ** 2 - light).clip(0)) - amplitudes
    chain.static.field += 2 * (steps.mean() * ripple).real
    for chunk in chain.chunks:
        own = padded(steps[grid.spans[chunk.index]] - steps.mean(), grid)
        chunk.moving.field += 2 * np.multiply.outer(own, ripple).real
    pair = both(speckle.frequency * grid.instrument.sampling, light)
    search.tally.revise(np.ones(len(search.tally.sources), bool), pair)
    return pair


def held(search, pair):
    """The contrasts of the search's sources at the places of a pair."""
    rows = search.tally.sources
    return rows[np.linalg.norm(rows[:, None, :2] - pair[:, :2], axis=-1).min(1) < 2, 2]


def test_a_slips_pair_is_dropped_and_a_true_pair_stays(monkeypatch):
    companions = tuple(Companion(*row) for row in both(PLACE, CONTRAST))
    sky = Simulation(frames=240, side=64, seed=9, static=100, companions=companions)
    problem = pose(prepare(simulate(sky, CAMERA).frames, CAMERA), Inference())
    search, true = HotStart(problem, seed=0, team=Team()), both(PLACE / 18.0, CONTRAST)
    search.tally.revise(np.zeros(len(search.tally.sources), bool), true)
    mend, planted = pairs.drop_false, []

    def after_a_slip(*arguments):
        planted.append(slip(search))
        assert len(held(search, planted[0])) == 2
        mend(*arguments)

    monkeypatch.setattr(pairs, "drop_false", after_a_slip)
    next(one for one in search.rounds() if one.stage == "probe")
    (false,) = planted
    assert not len(held(search, false))
    assert held(search, true) == pytest.approx([CONTRAST] * 2, rel=0.1)
