import hashlib

import pytest

from hcbi.storage import atomic, digest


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


def test_a_sampled_digest_sees_the_size_and_both_ends(tmp_path):
    path, content, seen = tmp_path / "a", bytes(10**6), set()
    for variant in (content, content + b"\0", b"\1" + content[1:], content[:-1] + b"\1"):
        path.write_bytes(variant)
        seen.add(digest(path, whole=False))
    assert len(seen) == 4 and digest(path) == hashlib.sha256(variant).hexdigest()
