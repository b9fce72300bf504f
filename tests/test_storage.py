import errno
import hashlib
import os
import stat

import pytest

from hcbi._runtime.storage import atomic, digest


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "new" / "a.txt"
    with atomic(path) as temporary:
        temporary.write_text("old")
        assert not path.exists()
    with pytest.raises(OSError, match="full"), atomic(path) as temporary:
        temporary.write_text("half")
        raise OSError("full")
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_two_writers_of_one_file_do_not_share_a_temporary(tmp_path):
    with atomic(path := tmp_path / "a.fits") as first:
        first.write_text("first")
        with atomic(path) as second:
            second.write_text("second")
        assert path.read_text() == "second" and second.suffix == ".fits"
    assert path.read_text() == "first"


def test_a_folder_that_cannot_be_flushed_is_no_error_but_a_failing_disk_is(tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", fsync)
    number = errno.EINVAL
    with atomic(tmp_path / "a") as temporary:
        temporary.write_text("kept")
    assert (tmp_path / "a").read_text() == "kept"
    number = errno.EIO
    with pytest.raises(OSError, match="Input/output"), atomic(tmp_path / "a") as temporary:
        temporary.write_text("doubtful")


def test_a_sampled_digest_sees_the_size_and_both_ends(tmp_path):
    path, content, seen = tmp_path / "a", bytes(10**6), set()
    for variant in (content, content + b"\0", b"\1" + content[1:], content[:-1] + b"\1"):
        path.write_bytes(variant)
        seen.add(digest(path, whole=False))
    assert len(seen) == 4 and digest(path) == hashlib.sha256(variant).hexdigest()
