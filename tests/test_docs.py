"""The manual builds, and its code blocks run as they are printed, on small stand-in files."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import hcbi
from hcbi.instrument import PRESETS
from hcbi.simulate import Simulation, simulate

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: Blocks that another test runs, by what they hold.
ELSEWHERE = (
    "python demos/papers/",  # tests/demos/test_papers.py, with --quick
    'object="ring.py:ring',  # tests/priors/test_fits.py, which checks the result too
    'model="leak.py:red_leak',  # likewise
    "ift.optimize_kl(",  # tests/inference/test_mpi.py, on two ranks
    ".venv/bin/pytest",  # .ci/run
)
INSTALL = 'python3 -m venv .venv && .venv/bin/pip install ".[mpich]" && .venv/bin/'
FENCE = re.compile(r"^```(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
QUICK = hcbi.Settings(methods=("sfi", "dark-speckle"))
COMPANION = hcbi.Companion(61.0, 33.0, 0.05)


def blocks(*languages):
    """Each distinct block once. The package is installed already."""
    found = {}
    for page in PAGES:
        for number, (language, code) in enumerate(FENCE.findall(page.read_text("utf-8"))):
            wanted = language in languages if languages else language != "{toctree}"
            if wanted and not any(words in code for words in ELSEWHERE):
                found.setdefault(code.removeprefix(INSTALL), f"{page.stem}-{number}")
    return [pytest.param(code, id=name) for code, name in found.items()]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder, camera = tmp_path_factory.mktemp("manual"), PRESETS["forerunner"]
    sky = Simulation(frames=24, side=64, seed=6, seeing=0.5, companions=(COMPANION,))
    frames = simulate(sky, camera).frames
    for name in ("frames.fits", "cube.fits", "night/cube1.fits"):
        (folder / name).parent.mkdir(exist_ok=True)
        fits.writeto(folder / name, frames)
    fits.writeto(folder / "other.fits", np.random.default_rng(0).normal(size=(200, 200)))
    np.savetxt(folder / "parang.txt", np.linspace(10, 10.2, len(frames)))
    Table({"flux": frames[:, 32, 32]}).write(folder / "series.csv")
    (folder / "instrument.toml").write_text(camera.to_toml())
    (folder / "settings.toml").write_text("seed = 1\n[inference]\neffort = 0.3\nattempts = 1\n")
    hcbi.run(folder / "frames.fits", camera, output=folder / "earlier", settings=QUICK)
    return folder


@pytest.fixture
def folder(stand_ins, tmp_path, monkeypatch):
    shutil.copytree(stand_ins, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def with_earlier_result(code):
    """A block that reads `result/` finds one."""
    if "result/" in code:
        Path("earlier").rename("result")


def test_no_block_is_left_out():
    assert len(blocks()) == len(blocks("python", "sh", "toml")) > 25
    for page in PAGES:
        prose = FENCE.sub("", page.read_text("utf-8"))
        assert "\n\n    " not in prose, f"{page.name} has an indented block"


@pytest.mark.slow
@pytest.mark.parametrize("code", blocks("python"))
def test_python(code, folder):
    with_earlier_result(code)
    exec(code, names := {})
    assert len(names) > 1


@pytest.mark.slow
@pytest.mark.parametrize("code", blocks("sh"))
def test_shell(code, folder):
    with_earlier_result(code)
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    for line in code.splitlines():
        if re.search(r"hcbi run.* -o result", line):  # alternatives, each for a new folder
            shutil.rmtree("result", ignore_errors=True)
        done = subprocess.run(line, shell=True, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        if re.search(r"hcbi (run.* -o|join) result", line):
            best = Table.read("result/candidates.ecsv")[0]
            assert best["separation_mas"] == pytest.approx(
                np.hypot(COMPANION.dx, COMPANION.dy), abs=4
            )
        elif "hcbi demo" in line:
            assert len(Table.read("demo/candidates.ecsv")) == 5


@pytest.mark.parametrize("code", blocks("toml"))
def test_toml(code, tmp_path):
    (path := tmp_path / "block.toml").write_text(code, "utf-8")
    if "wavelength" in tomllib.loads(code):
        assert hcbi.load_instrument(path).sampling >= 2
    else:
        assert hcbi.load_settings(path) != hcbi.Settings()


@pytest.mark.slow
def test_the_manual_builds_without_warnings(tmp_path):
    command = [BIN / "sphinx-build", "-W", "-q", ROOT / "docs", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "hcbi.run" in (tmp_path / "api.html").read_text("utf-8")


def test_imports_run_one_way():
    done = subprocess.run([BIN / "lint-imports", "--no-cache"], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
