"""The limits on memory, with folders that stand in for the kernel's control groups."""

import resource
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import rqa
from hcbi import InputError
from hcbi._runtime.memory import require_memory
from rqa import memory

GB = 10**9
UNLIMITED = 9223372036854771712  # what version 1 says of a group without a limit


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Has 64 GB free, and a process that holds 1 GB and has mapped 3 GB."""
    used = SimpleNamespace(rss=GB, vms=3 * GB, data=2 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: used)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    limits = {}
    monkeypatch.setattr(resource, "getrlimit", lambda n: [limits.get(n, resource.RLIM_INFINITY)])
    return limits


@pytest.mark.parametrize(
    ("membership", "files", "left"),
    [
        (None, {}, 64),
        ("0::/job/step", {"job/memory.max": 6 * GB, "job/step/memory.max": "max"}, 5),
        ("0::/", {"memory.max": 3 * GB}, 2),
        (
            "5:cpuset:/other\n4:memory:/slurm/job_7/step_0\n0::/",
            {
                "memory/memory.limit_in_bytes": UNLIMITED,
                "memory/other/memory.limit_in_bytes": 2 * GB,
                "memory/slurm/job_7/memory.limit_in_bytes": 8 * GB,
                "memory/slurm/job_7/step_0/memory.limit_in_bytes": UNLIMITED,
            },
            7,
        ),
        ("9:memory:/docker/3fa1", {"memory/memory.limit_in_bytes": 4 * GB}, 3),
        ("9:memory:/", {"memory/memory.limit_in_bytes": UNLIMITED}, 64),
    ],
)
def test_ranks_share_the_limit_of_their_control_group(node, tmp_path, membership, files, left):
    for name, content in (files | ({"cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert memory.available_memory() == memory.available_memory(4) == left * GB


@pytest.mark.parametrize(("kind", "left"), [(resource.RLIMIT_AS, 2), (resource.RLIMIT_DATA, 3)])
def test_a_ulimit_holds_for_each_rank_alone(node, kind, left):
    node[kind] = 5 * GB
    require_memory(left * GB, "frames", "take fewer", ranks=8)
    with pytest.raises(InputError, match=f"need 4.0 GB of memory, and {left}.0 GB is available"):
        require_memory(4 * GB, "frames", "take fewer")
    with pytest.raises(InputError, match="need 80.0 GB of memory, and 64.0 GB"):
        require_memory(2 * GB, "frames", "take fewer", ranks=40)


def test_a_recurrence_matrix_heeds_the_same_limits(node):
    node[resource.RLIMIT_AS] = 3 * GB + 10**6
    with pytest.raises(MemoryError, match="more than half"):
        rqa.recurrence_matrix(np.arange(1000))


@pytest.mark.skipif(sys.platform != "linux", reason="macOS does not enforce ulimit -v")
@pytest.mark.slow
def test_a_job_beyond_a_real_ulimit_is_refused(tmp_path):
    command = f"{sys.executable} -m hcbi simulate -o star --frames 40000"
    limited = f"ulimit -v 2500000; OMP_NUM_THREADS=1 {command}"
    done = subprocess.run(limited, shell=True, cwd=tmp_path, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and float(line.partition("memory, and ")[2].split()[0]) < 2.5
