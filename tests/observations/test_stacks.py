import numpy as np
import pytest

from hcbi.assumptions import GAUSSIAN_TAIL
from hcbi.compare import Detection
from hcbi.observations.rotation.derotation import Orientation
from hcbi.observations.stacks import Sources, Stack
from hcbi.skymap.regrid import sample


def stacked(maps, errors, angles):
    stack = Stack(maps[0])
    for sky, error, angle in zip(maps, errors, angles, strict=True):
        flat = sky.like(np.full(sky.values.shape, error))
        stack.add(Detection(sky, flat, GAUSSIAN_TAIL), Orientation(angle))
    return stack.result()


def test_independent_noise_falls_as_the_inverse_variances_add(noise_map):
    errors, angles, place = np.tile([1.0, 3.0], 8), np.linspace(0, 90, 16), 120 + 30j
    maps = [
        noise_map(n, [(place * np.exp(-1j * np.radians(angle)), 8 / error)])
        for n, (error, angle) in enumerate(zip(errors, angles, strict=True))
    ]
    joined, excess = stacked(maps, errors, angles)
    error = sample(joined.contrast_error, place)
    assert error == pytest.approx(np.sum(errors**-2) ** -0.5, rel=0.1) and excess < 1.1
    assert sample(joined.snr, place) * error == pytest.approx(8, abs=3 * error)


def test_static_noise_does_not_pass_for_signal_unless_the_field_turns(noise_map):
    static = noise_map(99).values
    maps = [(sky := noise_map(n)).like(0.8 * sky.values + 0.6 * static) for n in range(16)]
    joined, excess = stacked(maps, np.ones(16), np.zeros(16))
    assert excess == pytest.approx(np.sqrt(0.8**2 + 16 * 0.6**2), rel=0.1)
    assert np.nanstd(joined.snr.values) == pytest.approx(1, abs=0.1)
    assert joined.tail > 3 * GAUSSIAN_TAIL
    assert stacked(maps, np.ones(16), 22.0 * np.arange(16))[1] < 1.15


def test_a_method_that_does_not_respond_keeps_its_map_but_states_no_contrast(noise_map):
    maps = [noise_map(n) for n in range(4)]
    joined, _ = stacked(maps, np.full(4, np.nan), np.zeros(4))
    seen, mean = np.isfinite(joined.snr.values), sum(sky.values for sky in maps)
    assert np.corrcoef(joined.snr.values[seen], mean[seen])[0, 1] > 0.95
    assert np.isnan(joined.contrast_error.values).all()


def test_only_sources_that_every_segment_fitted_are_averaged(noise_map):
    error, sources = noise_map(0).like(np.full((64, 64), 1e-5)), Sources()
    sources.add(np.array([[100, 1, 0, 1, 1e-3, 1], [0, 1, 90, 1, 5e-5, 1]]), error, Orientation())
    sources.add(np.array([[0, 1, -102, 1, 3e-3, 1]]), error.like(2 * error.values), Orientation(90))
    (row,) = sources.result(error)
    assert [row["dx_mas"], row["dy_mas"], row["contrast"]] == pytest.approx([100.4, 0, 1.4e-3])
