import itertools
from dataclasses import replace

import h5py
import numpy as np
import pytest

from hcbi.errors import InferenceError, InputError
from hcbi.inference import Inference, checkpoint, reconstruct
from hcbi.inference.migration import from_format_1
from hcbi.inference.problem import pose
from hcbi.model import ShiftedPoisson, make_pixels
from hcbi.model.operators import evaluate

pytestmark = pytest.mark.slow

QUICK = Inference(effort=0.3, attempts=1, sampling_steps=4, iterations=2)


def run(sequence, path=None, settings=QUICK, seed=0):
    return reconstruct(sequence, settings, seed=seed, checkpoint=path, progress=False)


def assert_same(a, b):
    np.testing.assert_array_equal(a.wavefront, b.wavefront)
    np.testing.assert_array_equal(a.detection.values, b.detection.values)
    np.testing.assert_array_equal(a.object_std.values, b.object_std.values)


@pytest.mark.parametrize(
    "settings", [QUICK, Inference(preset="paper", iterations=2, sampling_steps=2)]
)
def test_a_run_stopped_after_every_save_ends_the_same(tiny, tmp_path, monkeypatch, settings):
    save = checkpoint.Checkpoint.save

    def save_and_stop(self, state):
        save(self, state)
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "PAUSE_SECONDS", 0)
    expected = run(tiny, settings=settings)
    monkeypatch.setattr(checkpoint.Checkpoint, "save", save_and_stop)
    for stops in itertools.count():  # noqa: B007
        try:
            resumed = run(tiny, tmp_path / "state.h5", settings)
            break
        except KeyboardInterrupt:
            pass
    assert stops >= 2
    assert_same(resumed, expected)


def test_another_job_is_refused_and_the_file_holds_only_numbers(tiny, tmp_path):
    path = tmp_path / "state.h5"
    run(tiny, path)
    before = path.read_bytes()
    brighter = replace(tiny, electrons=tiny.electrons + 1)
    for other in ((brighter, path), (tiny, path, replace(QUICK, effort=1)), (tiny, path, QUICK, 1)):
        with pytest.raises(InputError, match="other data or settings"):
            run(*other)
    assert path.read_bytes() == before
    kinds = set()
    with h5py.File(path) as file:
        file.visititems(lambda _, item: kinds.add(getattr(item, "dtype", np.dtype(int)).kind))
    assert kinds <= set("bif")
    path.write_bytes(before[:5000])
    with pytest.raises(InputError, match="damaged"):
        run(tiny, path)


def test_a_non_finite_energy_leaves_the_last_checkpoint(tiny, tmp_path, monkeypatch):
    path, at = tmp_path / "state.h5", ShiftedPoisson.at
    with monkeypatch.context() as broken:
        broken.setattr(ShiftedPoisson, "at", lambda self, x, **how: at(self, x * np.nan, **how))
        with pytest.raises(InferenceError, match="not finite"):
            run(tiny, path)
    assert path.exists()
    assert_same(run(tiny, path), run(tiny))


def test_the_papers_pixels_of_format_1_keep_their_contrast(tiny):
    problem = pose(tiny, Inference(preset="paper"))
    latents = {"pixels": np.full((problem.model.grid.side,) * 2, 3.5)}
    before = evaluate(make_pixels(problem.model.grid, 1e-7, 1.0), latents)
    after = from_format_1({"mean": dict(latents)}, problem, same=True)["mean"]
    sky = evaluate(problem.model.sky, after) / evaluate(problem.model.flux, after)
    np.testing.assert_allclose(sky[before > 0], before[before > 0], rtol=1e-3)
