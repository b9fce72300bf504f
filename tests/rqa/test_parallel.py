import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import rqa
from rqa import parallel

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
needs_mpi = pytest.mark.skipif(MPIEXEC is None, reason="no mpiexec")
COMMAND = "import sys, rqa.cli; sys.exit(rqa.cli.main())"


def mpiexec(ranks, script, *words, cwd=None):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, "-c", script, *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=cwd)


@pytest.mark.parametrize(
    ("allowed", "environment", "expected"),
    [
        (16, {}, 16),
        (16, {"OMP_NUM_THREADS": "3,1"}, 3),
        (4, {"OMP_NUM_THREADS": "64"}, 4),
        (16, {"SLURM_STEP_TASKS_PER_NODE": "4"}, 16),
        (16, {"PMI_RANK": "0", "MPI_LOCALNRANKS": "4"}, 4),
        (16, {"PMI_RANK": "0", "MPI_LOCALNRANKS": "32"}, 1),
        (4, {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 4),
        (8, {"PMIX_RANK": "1", "SLURM_CPUS_ON_NODE": "8", "SLURM_STEP_TASKS_PER_NODE": "4(x2)"}, 2),
    ],
)
def test_share_of_a_16_core_node(monkeypatch, allowed, environment, expected):
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(parallel, "_allowed_cores", lambda pid: 16 if pid == 1 else allowed)
    assert parallel.threads() == expected


@pytest.mark.parametrize(
    "environment",
    [
        {},
        {"SLURM_NTASKS": "8", "SLURM_PROCID": "0"},  # a batch script
        {"SLURM_STEP_NUM_TASKS": "8", "SLURM_PTY_PORT": "40405"},  # srun --pty bash
        {"SLURM_STEP_NUM_TASKS": "1", "PMIX_RANK": "0"},
        {"SLURM_STEP_NUM_TASKS": "3", "PMI_RANK": "0", "PMI_SIZE": "1"},
        {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1"},
    ],
)
def test_a_single_task_loads_no_mpi(monkeypatch, environment):
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert parallel.world.__wrapped__() is None


def test_several_tasks_without_an_mpi_library_are_refused(monkeypatch):
    monkeypatch.setattr(os, "environ", {"SLURM_STEP_NUM_TASKS": "4"})
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(parallel.LaunchError, match="load the site's MPI"):
        parallel.world.__wrapped__()


@needs_mpi
@pytest.mark.parametrize(
    ("package", "words"),
    [("rqa", "cube.npy"), ("hcbi", "simulate -o star --frames 2"), ("hcbi", "join .")],
)
def test_tasks_of_a_plain_srun_are_refused_with_the_flag_to_add(tmp_path, package, words):
    task = os.environ | {"SLURM_STEP_NUM_TASKS": "3", "SLURM_NTASKS": "3", "SLURM_PROCID": "1"}
    command = [sys.executable, "-c", COMMAND.replace("rqa", package), *words.split()]
    done = subprocess.run(command, env=task, cwd=tmp_path, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and not list(tmp_path.iterdir())
    assert "3 ranks were started but MPI sees 1" in line and "--mpi=pmi2" in line


@needs_mpi
@pytest.mark.slow
def test_a_script_under_one_rank_may_call_twice():
    call = f"{sys.executable} -m hcbi join nowhere; echo $?"
    command = [MPIEXEC, "-n", "1", "sh", "-c", f"{call}; {call}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["2", "2"] and done.stderr.count("not the folder of a run") == 2


@pytest.mark.slow
@needs_mpi
@pytest.mark.parametrize("shape", [(30, 7, 9), (30, 1, 1)])
def test_ranks_share_a_cube(tmp_path, shape):
    cube = np.random.default_rng(0).normal(size=shape)
    expected = rqa.maps(cube)
    np.save(tmp_path / "cube.npy", cube)
    done = mpiexec(2, COMMAND, "cube.npy", cwd=tmp_path)
    assert done.returncode == 0 and len(done.stdout.splitlines()) == 1
    np.testing.assert_array_equal(fits.getdata(tmp_path / "cube-rqa.fits", "DET"), expected.det)


@needs_mpi
def test_bad_input_is_reported_once(tmp_path):
    done = mpiexec(3, COMMAND, "missing.npy", cwd=tmp_path)
    assert done.returncode != 0 and done.stderr.count("No such file") == 1


@needs_mpi
def test_an_error_on_one_rank_ends_the_job():
    script = "from rqa.parallel import world; comm = world(); 1 / comm.rank; comm.Barrier()"
    done = mpiexec(2, script)
    assert done.returncode != 0 and "ZeroDivisionError" in done.stderr
