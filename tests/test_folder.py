import json

import pytest

from hcbi import InputError
from hcbi.observations.folder import Folder

JOB = {"data": {"frames": ["abc"]}, "search": {"outer": float("inf")}, "seed": 1}


def test_the_same_job_may_return_and_no_other(tmp_path):
    with Folder(tmp_path, JOB, ["a.txt"]).claimed():
        (tmp_path / "a.txt").write_text("result")
    Folder(tmp_path, JOB, ["a.txt"]).check()
    with pytest.raises(InputError, match="with seed = 1, not 2"):
        Folder(tmp_path, JOB | {"seed": 2}, []).check()
    with pytest.raises(InputError, match="from other frames"):
        Folder(tmp_path, JOB | {"data": {"frames": ["abd"]}}, []).check()
    assert "numpy" in json.loads((tmp_path / "record/run.json").read_text())["versions"]


def test_other_files_may_stay_unless_they_would_be_overwritten(tmp_path):
    (tmp_path / "maps").mkdir()
    (tmp_path / "notes.txt").write_text("mine")
    Folder(tmp_path, JOB, ["maps"]).check()
    (tmp_path / "maps" / "mean.fits").write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        Folder(tmp_path, JOB, ["maps"]).check()
    with pytest.raises(InputError, match="is a file"):
        Folder(tmp_path / "notes.txt" / "out", JOB, []).check()


def test_two_jobs_cannot_hold_one_folder(tmp_path):
    first, second = (Folder(tmp_path, JOB, []) for _ in range(2))
    with first.claimed(), pytest.raises(InputError, match="another job"), second.claimed():
        pass
    with second.claimed(turn=2):
        assert second.record["turn"] == 2


def test_only_a_job_that_is_alone_clears_what_killed_jobs_left(tmp_path):
    left = [".partial-a.txt", ".partial-03fe-a.txt", "maps/deep/.partial-9b-x.fits"]
    others = [".partial-notes.txt", "mine/.partial-9b-x.fits", "maps/x.fits", "a.txt"]
    folder = Folder(tmp_path, JOB, ["a.txt", "maps"])
    with folder.claimed():
        for name in left + others:
            folder.write(name, "")
    for shared, kept in ((True, left + others), (False, others)):
        with folder.claimed(shared=shared):
            assert [name for name in left + others if (tmp_path / name).exists()] == kept


def test_a_damaged_record_is_not_overwritten(tmp_path):
    (tmp_path / "record").mkdir()
    (tmp_path / "record/run.json").write_text("[1")
    with pytest.raises(InputError, match="damaged"), Folder(tmp_path, JOB, []).claimed():
        pass
    assert (tmp_path / "record/run.json").read_text() == "[1"
