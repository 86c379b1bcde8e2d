"""Whatever archive a guest sends, nothing outside the target changes."""

import io
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from taskcell.core.errors import TaskcellError
from taskcell_api.sandboxes.unpacking import unpack

FILE, FOLDER, LINK, HARD_LINK = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE

paths = st.lists(st.sampled_from(["a", "b", "..", ".", "precious", "old"]), max_size=3).map("/".join)
entries = st.tuples(
    paths.map("top/{}".format) | paths,
    st.sampled_from([FILE, FOLDER, LINK, HARD_LINK, tarfile.FIFOTYPE]),
    paths,
)


def archive_of(*members, mode=0o644):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, kind, link in members:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.size, entry.mode = kind, link, 4 * (kind == FILE), mode
            tar.addfile(entry, io.BytesIO(b"evil"))
    archive.seek(0)
    return archive


@given(st.lists(entries, max_size=5))
@example([("top/a", LINK, ".."), ("top/a/precious", FILE, "")])
@example([("top/a", LINK, "."), ("top/b", LINK, "a/.."), ("top/b/precious", FILE, "")])
@example([("top/a", HARD_LINK, "../precious"), ("top/a", FILE, "")])
@example([("top/old/precious", FILE, "")])
@example([("top/twin", FILE, "")])
@example([("top/../precious", FILE, "")])
def test_nothing_outside_the_target_is_written_or_linked_to(members):
    with tempfile.TemporaryDirectory() as scratch:
        outside = Path(scratch).resolve()
        target, precious = outside / "target", outside / "precious"
        target.mkdir()
        precious.write_text("mine")
        (target / "old").symlink_to(outside)
        (target / "twin").hardlink_to(precious)
        with suppress(TaskcellError):
            unpack(archive_of(*members), "top", target)
        assert sorted(outside.iterdir()) == [precious, target]
        assert precious.read_text() == "mine"
        if (target / "old").is_symlink():
            (target / "old").unlink()
        for link in (path for path in target.rglob("*") if path.is_symlink()):
            with suppress(RuntimeError):  # a loop leads nowhere
                assert link.resolve().is_relative_to(target)


def test_an_absolute_name_is_refused(tmp_path):
    with pytest.raises(TaskcellError, match="outside what was asked for"):
        unpack(archive_of((str(tmp_path / "planted"), FILE, "")), ".", tmp_path / "target")
    assert list(tmp_path.iterdir()) == []


def test_a_file_is_never_setuid(tmp_path):
    unpack(archive_of(("top", FILE, ""), mode=0o6700), "top", tmp_path / "file")
    assert (tmp_path / "file").stat().st_mode & 0o7777 == 0o700


@pytest.mark.parametrize(
    "archive", [io.BytesIO(b"no tar" * 999), archive_of(("top/" + "n" * 99_999, FILE, ""))]
)
def test_rubbish_and_endless_headers_are_refused(archive, tmp_path):
    with pytest.raises(TaskcellError, match="malformed"):
        unpack(archive, "top", tmp_path / "target")
