"""The command line under a real mpiexec."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from hcbi.instrument import PRESETS
from hcbi.simulate import Simulation, simulate, write_observation

pytestmark = pytest.mark.slow

BIN = Path(sys.executable).parent
RESULTS = ("maps/hcbi.fits", "object.fits", "wavefront.fits")


@pytest.fixture(scope="module")
def words(observation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mpi")
    write_observation(observation, folder / "frames")
    (folder / "quick.toml").write_text("[inference]\neffort = 0.3\nattempts = 1\niterations = 2\n")
    files = "--instrument", folder / "frames.instrument.toml", "--config", folder / "quick.toml"
    return ["run", folder / "frames.fits", *files, "--frames", "0:30", "--methods", "hcbi", "-o"]


def launch(ranks, *command, **options):
    launcher = [BIN / "mpiexec", "-n", str(ranks)] if ranks else []
    return subprocess.Popen([*launcher, *command], stderr=subprocess.PIPE, text=True, **options)


def finish(job):
    errors = job.communicate(timeout=280)[1]
    assert job.returncode == 0, errors


def assert_same(one, other):
    for name in RESULTS:
        np.testing.assert_array_equal(fits.getdata(one / name), fits.getdata(other / name))


@pytest.fixture(scope="module")
def alone(words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    finish(launch(0, BIN / "hcbi", *words, folder))
    return folder


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_ranks_change_nothing(words, alone, tmp_path, ranks):
    finish(launch(ranks, BIN / "hcbi", *words, tmp_path, env=os.environ | {"OMP_NUM_THREADS": "1"}))
    assert_same(tmp_path, alone)


def test_a_killed_job_resumes_on_other_ranks(words, alone, tmp_path):
    job = launch(0, BIN / "hcbi", *words, tmp_path)
    while job.poll() is None and not (tmp_path / "checkpoint.h5").exists():
        time.sleep(0.005)
    job.kill()
    job.communicate()
    assert job.returncode == -signal.SIGKILL and not (tmp_path / "object.fits").exists()
    finish(launch(2, BIN / "hcbi", *words, tmp_path))
    assert_same(tmp_path, alone)


def test_an_error_on_one_rank_ends_the_job(words, tmp_path):
    script = (
        "import os, hcbi.cli, hcbi.inference.search.langevin as langevin\n"
        "if os.environ['PMI_RANK'] == '1':\n"
        "    langevin.Oscillator.leap = lambda *_: 1 / 0\n"
        "hcbi.cli.main()"
    )
    job = launch(2, sys.executable, "-c", script, *words, tmp_path)
    assert "ZeroDivisionError" in job.communicate(timeout=280)[1]
    assert job.returncode != 0


def test_nifty_goes_on_from_a_fit_on_two_ranks(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "inference.md").read_text("utf-8")
    (tmp_path / "on.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    frames = simulate(Simulation(frames=24, side=64, seed=6), PRESETS["forerunner"]).frames
    fits.writeto(tmp_path / "frames.fits", frames)
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE}
    job = launch(2, sys.executable, "on.py", env=os.environ | {"OMP_NUM_THREADS": "1"}, **options)
    output, errors = job.communicate(timeout=280)
    assert job.returncode == 0, errors
    star, spread = map(float, output.splitlines()[-1].split())
    assert star == pytest.approx(1e5, rel=0.5) and 0 < spread < 0.05 * star
