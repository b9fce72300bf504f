"""The delay of series whose answer is known."""

import numpy as np
import pytest
from scipy.integrate import odeint
from scipy.signal import lfilter

import rqa
from rqa.cli import main


def noise(size):
    return np.random.default_rng(11).normal(size=size)


def sine(period, size, level=0.0):
    return np.sin(2 * np.pi * np.arange(size) / period + 1) + level * noise(size)


def lorenz(step, size):
    def flow(u, _):
        return 10 * (u[1] - u[0]), u[0] * (28 - u[2]) - u[1], u[0] * u[1] - 8 / 3 * u[2]

    return odeint(flow, [3, 2, 20], np.r_[0:10:0.1, 10 + step * np.arange(size)])[-size:]


@pytest.mark.parametrize("level", [0, 0.03, 0.25, 0.8])
@pytest.mark.parametrize(
    ("period", "size"), [(3, 90), (9, 300), (28, 150), (80, 2400), (143.7, 600), (610.2, 9000)]
)
def test_a_sine_gives_a_quarter_period(period, size, level):
    delay = rqa.choose_delay(sine(period, size, level))
    assert delay == pytest.approx(period / 4, rel=0.07, abs=1)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x, t: np.where(np.roll(noise(len(t)), 999) > 0.3, np.nan, x),
        lambda x, t: np.where(t % 2, np.nan, x),
        lambda x, t: np.where(t % 200 > 90, np.nan, x),
        lambda x, t: np.ma.masked_where(abs(t - 2000) < 900, x),
        lambda x, t: np.where(t % 97, x, 1e9),
        lambda x, t: np.round(2 * x).astype(int),
        lambda x, t: x + 0.5 * t / len(t),
    ],
    ids=["drops", "every other", "bursts", "pause", "outliers", "few levels", "drift"],
)
@pytest.mark.parametrize("level", [0, 0.3])
def test_gaps_and_other_flaws_do_not_move_the_delay(spoil, level):
    series = spoil(sine(132.4, 5000, level), np.arange(5000))
    assert rqa.choose_delay(series) == pytest.approx(33, abs=3)


@pytest.mark.parametrize("memory", [2, 8, 30])
def test_a_random_process_gives_a_few_correlation_times(memory):
    series = lfilter([1], [1, -np.exp(-1 / memory)], noise(8000))
    assert memory < rqa.choose_delay(series) <= 3.5 * memory


def test_white_noise_gives_the_shortest_delay():
    assert rqa.choose_delay(noise(3000)) == 1


def test_other_waveforms_give_about_a_quarter_period():
    for wave in (np.arange(3000) % 60, np.sign(sine(60, 3000)), sine(60, 3000) ** 3):
        assert rqa.choose_delay(wave) == pytest.approx(15, abs=3)


def test_a_noisy_resonator_gives_a_quarter_period():
    series = lfilter([1], [1, -2 * 0.985 * np.cos(2 * np.pi / 56), 0.985**2], noise(6000))
    assert rqa.choose_delay(series) == pytest.approx(14, abs=2)


@pytest.mark.parametrize(("step", "size"), [(0.008, 5000), (0.025, 2000)])
def test_lorenz_gives_its_shallow_first_minimum_and_not_the_deep_one_at_0_6(step, size):
    for series in lorenz(step, size).T:
        assert 0.14 < step * rqa.choose_delay(series) < 0.23


def test_max_delay_limits_the_answer_and_does_not_change_it():
    series = sine(88, 3000)
    assert rqa.choose_delay(series, 22) == rqa.choose_delay(series, 10**6) == 22
    with pytest.raises(ValueError, match="still falls at delay 21: raise max_delay"):
        rqa.choose_delay(series, 21)


@pytest.mark.parametrize(
    ("series", "cause"),
    [(np.arange(400), "trend"), ([1, 2, 0, np.nan] * 2, "6 samples are too few")],
)
def test_a_series_without_a_delay_is_refused(series, cause):
    with pytest.raises(ValueError, match=cause):
        rqa.choose_delay(series)


def test_the_command_chooses_a_long_delay(tmp_path, capsys):
    np.save(tmp_path / "slow.npy", sine(1000, 8000, 0.2))
    assert main([str(tmp_path / "slow.npy"), "-m", "2", "--delay", "auto"]) == 0
    printed = dict(line.split() for line in capsys.readouterr().out.splitlines())
    assert int(printed["delay"]) == pytest.approx(250, abs=10)
