import io
import os
import tarfile

import pytest

from taskcell.delivery.parts.errors import Unavailable
from taskcell.delivery.parts.store import Store, trim
from tests.support.parts import pointer


def archive(path, members):
    with tarfile.open(path, "w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def files_in(folder):
    return sorted(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_an_archive_gives_only_content_under_its_own_hash_and_within_the_limit(tmp_path):
    members = {pointer(b"true").place: b"true", pointer(b"else").place: b"fake", "../outside": b"x"}
    path, store = archive(tmp_path / "a.tar", members), Store(tmp_path / "in/store")

    assert store.unpack(path, 100) == {pointer(b"true")}
    assert files_in(tmp_path / "in") == [b"true"]
    with pytest.raises(Unavailable, match="more than"):
        store.unpack(path, 7)
    path.write_bytes(b"no archive")
    assert store.unpack(path, 100) == set()


def test_damaged_content_is_not_copied_and_the_least_recently_used_goes_first(tmp_path):
    cache, run = Store(tmp_path / "stores/one"), Store(tmp_path / "run")
    contents = (b"used", b"idle", b"hurt")
    for age, content in enumerate(contents):
        cache.add(pointer(content), io.BytesIO(content))
        os.utime(cache.path(pointer(content)), (age, age))
    cache.path(pointer(b"hurt")).write_bytes(b"HURT")
    run.copy_from(cache, map(pointer, (*contents, b"none")))
    assert files_in(run.folder) == [b"idle", b"used"]

    cache.touch([pointer(b"used")])
    trim(tmp_path / "stores", 8)
    assert files_in(cache.folder) == [b"HURT", b"used"]
