"""Locks, with stand-ins for the file systems of clusters."""

import errno
import fcntl
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import pytest

from hcbi import InputError
from hcbi._runtime.locks import locked
from hcbi.observations.folder import Folder, read_record

#: As on GPFS, where flock does not reach another node.
OTHER_NODE = """
import fcntl, pathlib, sys
from hcbi._runtime.locks import locked
fcntl.flock = lambda *_: None
with locked(pathlib.Path(sys.argv[1]), busy="taken", shared=sys.argv[2] == "True"):
    print("held", flush=True)
    sys.stdin.read()
"""


@contextmanager
def other_node(path, shared=False):
    command = [sys.executable, "-c", OTHER_NODE, path, str(shared)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as job:
        job.holds = job.stdout.readline() == "held\n"
        yield job


def is_free(path, shared=False):
    try:
        with locked(path, busy="taken", shared=shared):
            return True
    except InputError:
        return False


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("shared", [False, True])
def test_a_lock_holds_across_nodes_until_its_job_is_killed(tmp_path, shared):
    with other_node(path := tmp_path / "lock", shared) as job:
        assert job.holds and not is_free(path) and is_free(path, shared=True) == shared
        job.kill()
    assert is_free(path)


@pytest.mark.parametrize("shared", [False, True])
def test_a_second_job_in_the_process_does_not_free_the_lock(tmp_path, shared):
    with locked(path := tmp_path / "lock", shared=shared):
        assert not is_free(path) and is_free(path, shared=True) == shared
        with other_node(path) as job:
            assert not job.holds
    with other_node(path) as job:
        assert job.holds


def test_threads_and_processes_wait_their_turn(tmp_path):
    def take():
        with locked(tmp_path / "lock"):
            return True

    for holder in (locked, other_node):
        with ThreadPoolExecutor() as pool, holder(tmp_path / "lock"):
            assert not wait([turn := pool.submit(take)], timeout=0.1).done
        assert turn.result()


@pytest.mark.parametrize("missing", [["flock"], ["flock", "lockf"]])
def test_a_job_runs_on_lustre_without_locks(tmp_path, monkeypatch, missing):
    for name in missing:
        monkeypatch.setattr(fcntl, name, failing(errno.ENOSYS))
    with Folder(tmp_path, {"seed": 4}, []).claimed():
        assert read_record(tmp_path)["job"] == {"seed": 4}
    with pytest.raises(InputError, match="seed = 4"), Folder(tmp_path, {"seed": 5}, []).claimed():
        pass


def test_a_lock_that_fails_for_another_reason_names_its_file(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "lockf", failing(errno.ENOLCK))
        with pytest.raises(OSError, match="No locks available.*turn"):
            is_free(tmp_path / "turn")
    assert is_free(tmp_path / "turn")
