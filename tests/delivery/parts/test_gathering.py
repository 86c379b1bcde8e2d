import asyncio
import io
from functools import partial
from random import Random

import pytest

from taskcell.core.task import Base
from taskcell.core.units import MIB
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.parts import gathering
from taskcell.delivery.parts.gathering import Gatherer
from taskcell.delivery.parts.reach import Reach
from taskcell.delivery.parts.sources import Sources
from taskcell.delivery.parts.store import Store
from taskcell.delivery.workbench import Workbench
from taskcell.policy.decision import Decision
from taskcell.policy.globs import PathPatterns
from taskcell.policy.names import Target
from taskcell.run.scrutiny.missing import absences, unchecked
from tests.support.origins import OriginCa, serving
from tests.support.parts import TRACKED, head, pin, pointer, pointer_text
from tests.support.repos import commit, git, make_repo

NOWHERE = Reach(None)


@pytest.fixture
def gather(tmp_path):
    async def at_head(repo, room=100_000, reach=NOWHERE):
        bench = Workbench(tmp_path / "bench", head(repo))
        await LocalRepository(repo).fetch(bench)
        sources = partial(Sources.of, Base(repository=str(repo), commit=bench.base), None)
        gatherer = Gatherer(bench, sources, reach, room)
        return gatherer, await gatherer.base()

    return at_head


def gaps(parts):
    return {gap.path: gap.why for gap in parts.gaps}


async def test_no_path_that_a_repository_names_is_read(gather, tmp_path):
    private, repo = make_repo(tmp_path / "private", {"secret": "x"}), make_repo(tmp_path / "app", {})
    pin(repo, "by-url", head(private), str(private))
    pin(repo, "relative", head(private), "../private")
    pin(repo, "unlisted", head(private))
    pin(repo, "skipped", head(private), "https://forge.test/a/b", update="none")
    pin(repo, "by-name", head(private))
    pin(repo, "by-link", head(private))
    git(repo, "config", "-f", ".gitmodules", "submodule.../../../private/.git.path", "by-name")
    git(repo, "commit", "-qm", "Name it", ".gitmodules")
    (repo / ".git/modules").mkdir()
    (repo / "by-link").rmdir()
    (repo / "by-link").symlink_to(private)
    _, parts = await gather(repo)

    assert [each.bench for each in parts.submodules] == [None] * 6
    assert "its URL is a path" in gaps(parts)["by-url"]
    assert "has no origin" in gaps(parts)["relative"]
    assert "update = none" in gaps(parts)["skipped"]
    [sentence] = absences(parts)
    assert "by-link, by-name, unlisted (.gitmodules gives it no URL; or run `git submodule update" in sentence


async def test_an_allowed_host_is_reached_over_tls_at_the_address_that_the_policy_gives(gather, tmp_path):
    lib, repo = make_repo(tmp_path / "served/lib.git", {"a": "1"}), make_repo(tmp_path / "app", {})
    ca = OriginCa(tmp_path)
    with serving(ca.context("git.localhost"), tmp_path / "served") as origin:
        port = origin.server_address[1]
        pin(repo, "lib", head(lib), f"https://git.localhost:{port}/git/lib")
        pin(repo, "stale", "1" * 40, f"https://git.localhost:{port}/git/lib")
        allowed = Decision("allow", "a rule", to=Target("127.0.0.1", port), named=True)
        reach = Reach(None, {"SSL_CERT_FILE": str(ca.path)}, decide=lambda _: allowed)
        _, parts = await gather(repo, reach=reach)

    assert await parts.submodules[0].bench.count_lines("a") == 1
    assert "/git/lib did not give 111111111111" in gaps(parts)["stale"]


async def test_lfs_content_is_bounded_and_what_is_left_out_is_explained(gather, tmp_path):
    contents = {"small.bin": b"s", "large.bin": b"l" * 50, "media/film.bin": b"f", "hurt.bin": b"h"}
    files = {path: pointer_text(content) for path, content in contents.items()}
    files |= {"plain.bin": "text", "odd.bin": files["small.bin"].replace("\n", "\r\n"), "empty.bin": ""}
    files |= {"untracked.txt": pointer_text(b"u"), ".lfsconfig": "[lfs]\nfetchexclude = media, *.mp4\n"}
    repo = make_repo(tmp_path / "app", TRACKED | files)
    store = Store(repo / ".git/lfs")
    for content in contents.values():
        store.add(pointer(content), io.BytesIO(content))
    store.path(pointer(b"h")).write_bytes(b"H")
    _, parts = await gather(repo, room=40)

    assert (parts.lfs, parts.plain) == ({"": {"small.bin": pointer(b"s")}}, ["plain.bin"])
    expected = {"hurt.bin": "git lfs fetch", "large.bin": "limits.disk", "media/film.bin": ".lfsconfig"}
    expected["odd.bin"] = "usual form"
    assert gaps(parts).keys() == expected.keys()
    assert all(words in gaps(parts)[path] for path, words in expected.items())


async def test_a_change_moves_a_submodule_only_as_far_as_it_may_and_names_no_new_url(gather, tmp_path):
    repo = make_repo(tmp_path / "app", {})
    lib = make_repo(repo / "lib", {"a": "1"})
    older, pinned, newer = head(lib), commit(lib, {"a": "2"}), commit(lib, {"a": "3"})
    pin(repo, "lib", pinned, "https://forge.test/ada/lib")
    gatherer, base = await gather(repo)

    async def objections(path, to, url, *movable):
        pin(repo, path, to, url)
        git(tmp_path / "bench", "fetch", "-q", repo, "main")
        after = await gatherer.change(head(repo), PathPatterns.allowing(movable))
        return " ".join(reason.message for reason in unchecked(base, after))

    assert base.gaps == []
    assert await objections("lib", older, None) == ""
    assert "only if --may-change" in await objections("lib", commit(lib, {"a": "4"}), None)
    assert await objections("lib", newer, None, "lib") == ""
    assert "only from URLs that the base names" in await objections(
        "new", "1" * 40, "https://x.test/a/b", "*"
    )


async def test_submodules_past_a_limit_are_left_empty(gather, tmp_path, monkeypatch):
    monkeypatch.setattr(gathering, "SUBMODULE_LIMIT", 1)
    repo = make_repo(tmp_path / "app", {})
    for name in "ab":
        pin(repo, name, head(make_repo(repo / name, {name: Random(0).randbytes(2 * MIB)})))
    _, parts = await gather(repo, room=MIB)

    assert "limits.disk" in gaps(parts)["a"]
    assert "at most 1 submodules" in gaps(parts)["b"]


async def test_a_server_that_never_answers_is_given_up_on(gather, tmp_path, monkeypatch):
    repo = make_repo(tmp_path / "app", {})
    for name in "ab":
        pin(repo, name, "1" * 40, f"https://forge.test/ada/{name}")
    loop = asyncio.get_running_loop()

    async def stall(url):
        later = loop.time
        monkeypatch.setattr(loop, "time", lambda: later() + gathering.TIME_LIMIT)
        await asyncio.Event().wait()

    _, parts = await gather(repo, reach=Reach(None, decide=lambda _: Decision("allow", ""), announce=stall))
    assert ["ran out" in why for why in gaps(parts).values()] == [True, True]
