import os

from taskcell.delivery.local import LocalRepository
from tests.support.parts import lfs_repo


async def test_an_lfs_file_that_was_only_touched_is_no_uncommitted_change(tmp_path):
    repo = lfs_repo(tmp_path, {"art/touched.bin": b"same", "art/edited.bin": b"old"})
    os.utime(repo / "art/touched.bin", (1, 1))
    (repo / "art/edited.bin").write_bytes(b"new!")

    [notice] = (await LocalRepository(repo / "art").pin(None)).notices
    assert "this task: art/edited.bin. " in notice
