"""The cache of compiled kernels, on a package of two files."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rqa import compiling

OUTER = """
from rqa.compiling import compiled
from .inner import factor

@compiled()
def scaled(x):
    return factor() * x
"""
INNER = "import numba\n\n@numba.njit\ndef factor():\n    return {}\n"
CALL = "from kernels.outer import scaled; print(scaled(7), len(scaled.stats.cache_hits))"


@pytest.fixture
def package(tmp_path, monkeypatch):
    """It cannot be written to, and neither can the home folder, even by root."""
    (folder := tmp_path / "kernels").mkdir()
    (folder / "outer.py").write_text(OUTER)
    (folder / "inner.py").write_text(INNER.format(2))
    (folder / "__pycache__").touch()
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("HOME", os.devnull)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(compiling.config, "CACHE_DIR", "")
    for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    return folder


def cache_folder(package):
    return compiling._cache_folder.__wrapped__(package)


@pytest.mark.slow
def test_a_container_caches_a_kernel_until_a_file_that_it_calls_changes(package):
    def call():
        command = [sys.executable, "-c", CALL]
        return subprocess.check_output(command, cwd=package.parent, text=True).split()

    assert [call(), call()] == [["14", "0"], ["14", "1"]]
    (package / "inner.py").write_text(INNER.format(3))
    assert call() == ["21", "0"]


@pytest.mark.parametrize(
    ("owner", "name", "other"),
    [
        (compiling.llvm, "get_host_cpu_name", lambda: "another"),
        (compiling.llvm, "get_host_cpu_features", lambda: {"another": True}),
        (compiling.config, "CPU_NAME", "another"),
        (compiling.numba, "__version__", "0.0"),
        (compiling.np, "__version__", "0.0"),
    ],
)
def test_each_cpu_and_version_has_its_own_folder(package, monkeypatch, owner, name, other):
    first = cache_folder(package)
    assert cache_folder(package) == first
    monkeypatch.setattr(owner, name, other)
    assert cache_folder(package) != first


def test_the_users_choice_comes_first_then_home(package, tmp_path, monkeypatch):
    assert Path(cache_folder(package)).is_relative_to(tmp_path / "tmp")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert Path(cache_folder(package)).is_relative_to(tmp_path / "home")
    monkeypatch.setattr(compiling.config, "CACHE_DIR", str(tmp_path / "chosen"))
    assert Path(cache_folder(package)).is_relative_to(tmp_path / "chosen")


def test_another_users_temporary_folder_is_not_used(package, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)
    monkeypatch.setattr(
        compiling, "_cache_folder", cache_folder := compiling._cache_folder.__wrapped__
    )
    assert cache_folder(package) is None
    doubled = compiling.compiled()(lambda x: 2 * x)
    assert doubled(4) == 8 and doubled.stats.cache_path is None


def test_the_users_own_kernels_keep_their_cache(package):
    assert compiling.compiled()(lambda: 1).stats.cache_path and compiling.config.CACHE_DIR == ""
