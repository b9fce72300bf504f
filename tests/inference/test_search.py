"""The pieces of the hot start, on phases whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hcbi._runtime.mpi import Team
from hcbi.inference import Inference
from hcbi.inference.problem import pose
from hcbi.inference.search import slips, twins, wind
from hcbi.inference.search.cooling import Round
from hcbi.inference.search.langevin import Chain
from hcbi.inference.search.target import Target
from hcbi.inference.search.trials import Trials


@pytest.fixture
def chain(sequence):
    problem = pose(sequence, Inference(cadence=1))
    guess, target = problem.guess, Target(problem.observed, Team(), fine=True)
    chain = Chain([target], guess.moving, guess.static, 0 * guess.static + 1e-12, seed=0)
    ratio, _ = target.look(problem.model, {}, chain.phases(), chain.shading.field)
    target.hold(ratio)
    return chain


def test_with_no_likelihood_the_chain_samples_the_prior(chain):
    for chunk in chain.chunks:
        chunk.moving.field[:] = 0
    for steps in (40, 100):
        chain.run(Round("apart", steps, 0.0, 0.1), 1.0)
    assert chain.chunks[0].moving.excess.mean() == pytest.approx(1, abs=0.02)


def test_frames_on_the_other_twin_are_turned_back(chain):
    chain.united = True
    field, static = chain.chunks[1].moving.field, chain.static.field
    original = field.copy()
    field[20:45] = twins.twin(field[20:45] + static, chain.grid) - static
    assert twins.align_frames(chain) == 25
    np.testing.assert_allclose(field, original, atol=1e-5)


def test_a_speckle_that_has_slipped_in_some_frames_is_put_back(chain):
    chain.united, cells = True, np.arange(chain.grid.screen)
    ripple = 2.0 * np.cos(2 * np.pi * (9 * cells + 4 * cells[:, None]) / chain.grid.screen)
    chain.static.field += ripple
    assert slips.mend(chain) == 0
    before = chain.phases()[1]
    chain.chunks[1].moving.field[20:30] -= 2 * ripple
    assert slips.mend(chain) > 0
    lacking = np.tensordot(before - chain.phases()[1], ripple) / np.sum(ripple**2)
    assert abs(lacking).max() < 0.3


def test_chunks_on_other_twins_are_joined_on_one(chain):
    static = chain.chunks[0].static.field.copy()
    chain.chunks[1].static.field = twins.twin(static, chain.grid)
    twins.unite(chain)
    np.testing.assert_allclose(chain.static.field, static, atol=1e-6)


def test_unrelated_chunks_disagree_and_continuous_ones_agree(chain):
    unrelated = twins.Agreement.of(twins.ends(chain), chain.grid)
    assert abs(unrelated.value) < 0.15 and not unrelated.found
    first, second = chain.chunks
    second.moving.field[: second.length] = first.moving.field[: first.length][::-1]
    assert twins.Agreement.of(twins.ends(chain), chain.grid).value > 0.95


def test_a_layer_too_faint_for_any_one_mode_is_found(chain):
    grid, k = chain.grid, np.fft.fftfreq(chain.grid.screen)
    offset = np.fft.fftfreq(grid.period)[:, None, None] - (0.2 * k[:, None] - 0.1 * k)
    plane = abs(offset * grid.period) < 0.5
    score = np.random.default_rng(0).normal(size=plane.shape) + 0.6 * plane
    step = wind._layers(grid, score.astype("f4"), np.ones(plane.shape, "f4"))
    assert step[plane].mean() > 0.5 > 10 * step[~plane].mean()


def test_first_guess_has_the_simulators_variance(observation, sequence):
    guess = pose(sequence, Inference()).guess
    lit = observation.phase.std(0) > 0
    y, x = np.nonzero(lit)
    tilts = np.linalg.qr(np.column_stack([y, x, np.ones_like(x)]).astype(float))[0]
    phase = observation.phase[:, lit]
    true = np.var(phase - phase @ tilts @ tilts.T)
    assert guess.moving.mean() + guess.static.mean() == pytest.approx(true, rel=0.35)
    assert guess.frozen > 0.8


@given(st.floats(0.1, 10), st.floats(2, 50), st.lists(st.floats(0, 2), max_size=5))
@settings(derandomize=True)
def test_a_trial_earns_the_likelihood_ratio_by_any_path(error, snr, path):
    """A Gaussian likelihood's score is linear, so the trapezoids are exact."""
    best, noise = snr * error, np.array([1 / error])
    trials = Trials().revised(np.zeros(0, bool), np.array([best / error**2]))
    for contrast in best * np.array(path)[:, None]:
        trials = trials.followed(contrast, (best - contrast) / error**2)
    assert trials.snr(noise, np.array([error])) == pytest.approx(snr)


def test_the_winds_that_are_tried_are_the_same_in_metres_a_second(chain):
    for frame_time in (1e-3, 5e-3):
        grid = replace(chain.grid, instrument=replace(chain.grid.instrument, frame_time=frame_time))
        assert wind._speeds(grid)[-1] * grid.pitch / frame_time == pytest.approx(40)


def test_millisecond_frames_are_never_taken_for_long_exposures(sequence):
    # Static speckles that outshine the moving ones leave the halo little contrast in time.
    still = 0.2 * sequence.electrons + 0.8 * sequence.electrons.mean(0)
    for frame_time, blurred in ((1e-3, False), (1.0, True)):
        camera = replace(sequence.instrument, frame_time=frame_time)
        frames = replace(sequence, electrons=still, instrument=camera)
        assert pose(frames, Inference()).guess.blurred == blurred
