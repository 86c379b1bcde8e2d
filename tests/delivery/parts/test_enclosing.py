"""What an upload takes of a clone's parts."""

from random import Random

from taskcell.core import upload
from taskcell.core.task import TaskSpec
from taskcell.core.upload import Upload
from taskcell.delivery.packing import open_bundle, packing, require_whole
from taskcell.delivery.parts import enclosing
from taskcell.delivery.parts.sources import ENCLOSED
from taskcell_api.courier.outbound import prepare
from tests.support.parts import head, pin
from tests.support.repos import make_repo


def project(folder, **sizes):
    repo = make_repo(folder, {})
    for name, size in sizes.items():
        pin(repo, name, head(make_repo(repo / name, {name: Random(0).randbytes(size)})))
    return repo


async def test_a_submodule_that_is_too_large_is_left_out_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(enclosing, "SIZE_LIMIT", 5000)
    repo = project(tmp_path, large=10_000, small=10)
    async with packing(repo, [("main", head(repo))]) as packed:
        assert list(packed.refs) == ["refs/heads/main", ENCLOSED + head(repo / "small")]


async def test_a_repository_that_fits_only_without_its_parts_is_sent_without_them(tmp_path, monkeypatch):
    class Fleet:
        def find_upload(self, repo):
            return None

        def recent_uploads(self):
            return []

        def upload(self, file, after):
            (tmp_path / "sent").write_bytes(file.read_bytes())
            return Upload(repo=f"upload:{'0' * 64}", size=1)

    monkeypatch.setattr(upload, "UPLOAD_LIMIT", 5000)
    repo, notices = project(tmp_path / "app", large=10_000), []
    await prepare(Fleet(), TaskSpec(repo=str(repo), command="true"), repo, notices.append)

    assert list(await open_bundle(tmp_path / "sent", tmp_path / "opened")) == ["refs/heads/main"]
    await require_whole(tmp_path / "opened")
    assert "left out" in notices[0]
