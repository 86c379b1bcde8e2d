"""What Gitea never does, from a mock: separate storage, redirects, wrong content and refusals."""

import io
import json
from contextlib import ExitStack

import pytest
from pydantic import SecretStr

from taskcell.core.remote import Remote
from taskcell.delivery.access import Access
from taskcell.delivery.borrowing import borrowing
from taskcell.delivery.git import GitError
from taskcell.delivery.parts.batch import LfsServer, endpoint_of
from taskcell.delivery.parts.handover import ARCHIVE, hand_over
from taskcell.delivery.parts.reach import Reach
from taskcell.delivery.parts.store import Store
from tests.support.forges import serving
from tests.support.parts import TRACKED, head, pointer, pointer_text
from tests.support.repos import commit, make_repo


class Server:
    def __init__(self, respond):
        self.respond, self.seen = respond, []

    def answer(self, method, target, headers, content):
        self.seen.append((method, target.rpartition("/")[2], headers.get("Authorization"), content))
        return self.respond(method, target, content)


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda respond: stack.enter_context(serving(Server(respond)))


def access_to(forge):
    return Access(Remote.parse(f"{forge.origin}/ada/app"), token=SecretStr("made-up-token"))


async def download(forge, store, *contents):
    async def resolve(host):
        return ["127.0.0.1"]

    access = access_to(forge)
    server = LfsServer(Reach(access, {}, resolve=resolve), access, endpoint_of(access), store)
    return await server.download([*map(pointer, contents)])


async def test_storage_never_gets_the_token_and_only_true_content_is_kept(serve, tmp_path):
    served = {b"direct": b"direct", b"moved": b"moved", b"forged": b"FORGED", b"short": b"endless"}
    by_oid = {pointer(named).oid: content for named, content in served.items()}
    storage = serve(lambda _, target, __: (200, {}, by_oid[target[1:]]))
    elsewhere = storage.origin.replace("127.0.0.1", "storage.localhost")

    def respond(method, target, content):
        if method == "GET":
            return 302, {"Location": elsewhere + target}, b""
        objects = [{"oid": pointer(b"gone").oid, "error": {"code": 410, "message": "made-up-token is gone"}}]
        for oid, content in by_oid.items():
            href = f"{forge.origin if content == b'moved' else elsewhere}/{oid}"
            objects.append({"oid": oid, "actions": {"download": {"href": href}}})
        return 200, {}, {"objects": objects}

    forge, store = serve(respond), Store(tmp_path)
    failed = await download(forge, store, *served, b"gone", b"unheard of")

    assert [named for named in served if store.holds(pointer(named))] == [b"direct", b"moved"]
    assert "does not have the hash" in failed[pointer(b"forged")]
    assert "longer than" in failed[pointer(b"short")]
    assert failed[pointer(b"gone")].endswith("is gone")
    assert "made-up-token" not in str(failed)
    assert len(failed) == 4
    assert [login for _, _, login, _ in storage.seen] == [None] * 4
    assert [login for _, _, login, _ in forge.seen] == [access_to(forge).authorization] * 2


async def test_a_server_that_is_busy_is_asked_again_and_one_that_refuses_is_not(serve, tmp_path):
    statuses = [503, 403]
    forge = serve(lambda *_: (statuses.pop(0), {}, {"message": "Over the quota"}))
    contents = [b"%d" % number for number in range(150)]
    failed = await download(forge, Store(tmp_path), *contents)

    assert set(failed.values()) == {"the LFS server cannot be used (HTTP 403: Over the quota)"}
    assert len(failed) == 150
    assert [len(json.loads(body)["objects"]) for *_, body in forge.seen] == [100, 100]


async def test_only_the_commits_content_is_uploaded_and_a_failure_stops_the_delivery(serve, tmp_path):
    repo, store = (
        make_repo(tmp_path / "repo", TRACKED | {"a.bin": pointer_text(b"new")}),
        Store(tmp_path / "s"),
    )
    for content in (b"new", b"an earlier turn's"):
        store.add(pointer(content), io.BytesIO(content))
    store.pack(map(pointer, (b"new", b"an earlier turn's")), tmp_path / ARCHIVE)
    statuses = [200, 200, 422]

    def respond(method, target, content):
        if not target.endswith("/batch"):
            return statuses.pop(0), {}, b""
        actions = {name: {"href": f"{forge.origin}/{name}"} for name in ("upload", "verify")}
        return 200, {}, {"objects": [each | {"actions": actions} for each in json.loads(content)["objects"]]}

    async def deliver():
        async with borrowing(repo) as git:
            await hand_over(tmp_path, git, head(repo), "taskcell/x", access_to(forge))

    forge = serve(respond)
    await deliver()
    assert [name for _, name, _, _ in forge.seen] == ["batch", "upload", "verify"]
    assert forge.seen[1][3] == b"new"
    with pytest.raises(GitError, match=r"content of a\.bin was not taken.*422"):
        await deliver()
    commit(repo, {".lfsconfig": "[lfs]\nurl = https://elsewhere.test/lfs\n"})
    with pytest.raises(GitError, match="other than the forge's"):
        await deliver()
