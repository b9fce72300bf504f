"""The lower bounds, and the recipe of the container with stand-ins for what it calls."""

import configparser
import subprocess
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("threadpoolctl", "3.4.0"),  # It finds no BLAS in NumPy 2.
        ("h5py", "3.10.0"),  # It lacks visit_links.
        ("hcipy", "0.7.0"),  # It cannot hash a grid with xxhash 4.
    ],
)
def test_releases_that_do_not_work_are_excluded(name, version):
    (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    required = map(Requirement, setup["options"]["install_requires"].split())
    assert version not in {one.name: one.specifier for one in required}[name]


@pytest.mark.parametrize(("machine", "compiles"), [("aarch64", True), ("x86_64", False)])
def test_the_container_gets_a_compiler_where_wheels_are_missing(tmp_path, machine, compiles):
    recipe = (ROOT / "cluster/hcbi.def").read_text().partition("%post")[2].partition("\n%")[0]
    stand_ins = {"uname": machine, **{name: f'{name} "$@"' for name in ("apt-get", "pip", "rm")}}
    for name, answer in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho {answer}\n")
        (tmp_path / name).chmod(0o755)
    calls = subprocess.check_output(["/bin/sh", "-ec", recipe], env={"PATH": tmp_path}, text=True)
    before, pip, _ = calls.partition("pip install")
    assert pip and ("build-essential" in before) == compiles
