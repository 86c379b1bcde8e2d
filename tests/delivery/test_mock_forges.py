"""GitHub and GitLab as MOCKS on loopback, with real git over HTTP."""

import ssl
from dataclasses import replace

import httpx
import pytest
from pydantic import SecretStr

from taskcell.core.errors import BadInput
from taskcell.core.remote import TOKEN_VARIABLES, Remote
from taskcell.core.task import TaskSpec
from taskcell.delivery.forges import FORGES
from taskcell.delivery.forges.api import Answer, wait_after
from taskcell.delivery.parcel import BranchState, DeliveryFailed, Status
from taskcell.delivery.published import read_published
from taskcell.delivery.repository import open_repository, pin
from taskcell.delivery.workbench import Workbench
from tests.support.certificates import authority
from tests.support.forges import LOST, TOKEN, VERDICT, MockGitHub, MockGitLab, Notices, parcel, serving
from tests.support.repos import commit, git, make_repo

github_only = pytest.mark.parametrize("forge", [MockGitHub], indirect=True)


@pytest.fixture
def clone(tmp_path):
    return make_repo(tmp_path / "clone")


@pytest.fixture(params=[MockGitHub, MockGitLab])
def forge(request, tmp_path, clone):
    with serving(request.param(tmp_path / "forge", clone)) as mock:
        yield mock


def tokens(forge):
    """All three are set, and only the forge's own is right."""
    others = dict.fromkeys(TOKEN_VARIABLES.values(), SecretStr("of-another-forge"))
    return others | {TOKEN_VARIABLES[forge.kind]: SecretStr(TOKEN)}


async def pinned(mock, credentials=None, environment=None, **fields):
    spec = TaskSpec(**{"repo": mock.url, "command": "true"} | fields)
    credentials = tokens(mock) if credentials is None else credentials
    return await pin(spec, credentials, environment or {}, lambda repository: repository.pin(spec.ref))


class Courier:
    """A change that is ready to be delivered."""

    @classmethod
    async def to(cls, forge, environment=None, **fields):
        self, base = cls(), await pinned(forge, environment=environment, **fields)
        self.repository = open_repository(base, tokens(forge), environment or {})
        self.bench, self.notices = Workbench(forge.folder.parent / "bench", base.commit), Notices()
        await self.repository.fetch(self.bench)
        self.commit = git(self.bench.folder, "commit-tree", "-m", "x", "-p", base.commit, f"{base.commit}:")
        return self

    async def deliver(self, **changes):
        return await self.repository.deliver(
            replace(parcel(self.commit), **changes), self.bench, self.notices
        )


async def test_verdict_branch_status_and_pull_request_go_out_in_that_order_once(forge):
    forge.hook("post-receive", "cut -d' ' -f3 >> received")
    courier = await Courier.to(forge)
    first = await courier.deliver()
    writes = [path.rsplit("/", 2)[1:] for method, path, _ in forge.requests if method == "POST"]
    assert [w[1] for w in writes if w[1] != "git-upload-pack"] == [
        *("git-receive-pack", "git-receive-pack", courier.commit, forge.collection[1:])
    ]
    assert await courier.deliver() == first
    received = (forge.bare / "received").read_text().split()
    assert received == [f"refs/taskcell/verdicts/{courier.commit}", "refs/heads/taskcell/x"]
    assert forge.refs["refs/heads/taskcell/x"] == courier.commit
    assert await read_published(forge.bare, courier.commit) == VERDICT
    assert (len(forge.pulls), forge.statuses[0], courier.notices) == (
        1,
        (courier.commit, "taskcell", True),
        [],
    )
    assert len({login for *_, login in forge.requests if login}) == 2, "one for git, and one for the API"


@pytest.mark.parametrize("trouble", [LOST, (502, {}, b"<html>"), (429, {"Retry-After": "0"}, b"Retry later")])
async def test_trouble_in_opening_still_gives_one_pull_request(forge, trouble):
    courier = await Courier.to(forge)
    forge.faults += [("POST", forge.collection, trouble), ("POST", "git-receive-pack", trouble)]
    assert (await courier.deliver()).pr_url.endswith("/1")
    assert (len(forge.pulls), forge.faults) == (1, [])


async def test_the_duplicate_answer_leads_to_the_pull_request_that_exists(forge):
    courier = await Courier.to(forge)
    first = await courier.deliver()
    forge.faults.append(("GET", forge.collection, (200, {}, [])))
    assert await courier.deliver() == first


async def test_a_closed_pull_request_gets_no_successor_and_its_branch_stays_deleted(forge):
    courier = await Courier.to(forge)
    first = await courier.deliver()
    forge.pulls[0]["state"] = "closed"
    if forge.kind == "gitlab":  # a full page of forks with the same branch comes first
        forge.pulls += [forge.pulls[0] | {"iid": 9, "source_project_id": 2, "web_url": forge.url}] * 100
    git(forge.bare, "branch", "-D", "taskcell/x")
    assert await courier.deliver() == first
    assert "refs/heads/taskcell/x" not in forge.refs
    assert "is closed" in courier.notices[0]


async def test_a_draft_has_a_failing_status_and_can_be_made_ready(forge):
    courier = await Courier.to(forge)
    await courier.deliver(draft=True, status=Status(False, "no"))
    assert (forge.pulls[0]["draft"], forge.statuses) == (True, [(courier.commit, "taskcell", False)])
    await courier.deliver(title="Accepted")
    assert [(pull["draft"], pull["title"]) for pull in forge.pulls] == [(False, "Accepted")]


@github_only
async def test_a_plan_without_drafts_gets_the_word_in_the_title(forge):
    forge.has_drafts = False
    await (await Courier.to(forge)).deliver(draft=True)
    assert forge.pulls[0]["title"] == "Draft: Fix"


@github_only
async def test_a_long_rate_limit_is_reported_with_the_branch_that_was_pushed(forge):
    courier = await Courier.to(forge)
    limit = (403, {"Retry-After": "3000"}, {"message": f"You have exceeded a secondary rate limit, {TOKEN}"})
    forge.faults += [("POST", "/pulls", limit), ("POST", courier.commit, (403, {}, {"message": "Not yours"}))]
    with pytest.raises(DeliveryFailed, match=r"secondary rate limit, \[redacted\].*wait of 50m") as failure:
        await courier.deliver()
    assert failure.value.partial.branch == "taskcell/x"
    assert "no status: HTTP 403: Not yours" in courier.notices[0]


@github_only
async def test_a_refused_push_gives_the_forges_words_and_no_pull_request(forge):
    forge.hook("pre-receive", f"grep -q refs/heads || exit 0; echo '{TOKEN} lacks workflow scope'; exit 1")
    with pytest.raises(DeliveryFailed, match=r"\[redacted\] lacks workflow scope"):
        await (await Courier.to(forge)).deliver()
    assert forge.pulls == forge.statuses == []


@github_only
async def test_a_branch_that_is_elsewhere_is_never_moved(forge):
    git(forge.bare, "branch", "taskcell/x")
    with pytest.raises(DeliveryFailed, match="never moved"):
        await (await Courier.to(forge)).deliver()
    assert forge.refs["refs/heads/taskcell/x"] == forge.refs["refs/heads/main"]


@github_only
async def test_a_branch_alone_needs_no_api(forge):
    courier = await Courier.to(forge, deliver="branch")
    assert (await courier.deliver()).pr_url is None
    assert forge.refs["refs/heads/taskcell/x"] == courier.commit
    assert not [path for _, path, login in forge.requests if login and "/api/" in path]


@github_only
@pytest.mark.parametrize("path", ["/info/refs", "/repos/acme/app"])
async def test_no_redirect_is_followed(forge, clone, tmp_path, path):
    with serving(MockGitHub(tmp_path / "other", clone)) as other:
        forge.faults.append(("GET", path, (301, {"Location": f"{other.url}.git/info/refs"}, b"")))
        with pytest.raises(BadInput, match="redirect"):
            await pinned(forge)
    assert other.requests == []


async def test_a_token_of_another_kind_is_never_sent(forge):
    wrong = {"GITEA_TOKEN": SecretStr(TOKEN)}
    with pytest.raises(BadInput, match=f"{TOKEN_VARIABLES[forge.kind]} is not set"):
        await pinned(forge, wrong)
    with pytest.raises(BadInput, match="--forge says gitea"):
        await pinned(forge, wrong, forge="gitea")
    assert {login for *_, login in forge.requests} == {None}


@github_only
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"target": "nope"}, "no branch 'nope'"),
        ({"ref": "nope"}, "no branch, tag"),
        ({"ref": "abcd"}, "no branch, tag"),
    ],
)
async def test_what_is_missing_is_refused_at_submission(forge, fields, words):
    with pytest.raises(BadInput, match=words):
        await pinned(forge, **fields)


@github_only
async def test_a_tag_or_a_short_commit_is_pinned_and_aimed_at_the_default_branch(forge, clone):
    first = git(clone, "rev-parse", "HEAD")
    git(clone, "tag", "-a", "v1", "-m", "v1")
    commit(clone, {"later": ""})
    git(clone, "push", "-q", "--tags", forge.bare, "main")
    for ref in ("v1", first[:8]):
        base = await pinned(forge, ref=ref)
        assert (base.commit, base.target, base.notices) == (first, "main", ())


@github_only
async def test_a_local_repository_goes_to_its_origin_unless_its_base_is_unpushed(forge, clone):
    local = {"repo": str(clone), "deliver": "pr"}
    with pytest.raises(BadInput, match="no origin"):
        await pinned(forge, **local)
    git(clone, "remote", "add", "origin", forge.url.replace("//", "//me:hunter2@") + ".git")
    base = await pinned(forge, **local)
    assert (base.repository, base.checkout, base.target) == (forge.url, str(clone), "main")
    commit(clone, {"private": ""})
    with pytest.raises(BadInput, match="unpushed work"):
        await pinned(forge, **local)
    git(clone, "push", "-q", forge.bare, "HEAD:refs/heads/side")
    assert "did not make" in (await pinned(forge, **local)).notices[0]


async def test_git_and_the_api_use_the_submitters_proxy_and_ca(tmp_path, clone):
    issued, context = authority("forge"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "ca.pem").write_bytes(issued.pem)
    (tmp_path / "key.pem").write_bytes(issued.key_pem)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    with serving(MockGitHub(tmp_path / "forge", clone), context) as forge:
        environment = {"HTTPS_PROXY": forge.origin, "GIT_SSL_CAINFO": str(tmp_path / "ca.pem")}
        courier = await Courier.to(forge, environment, repo="git@one.test:acme/app.git")
        assert (await courier.deliver()).pr_url


@pytest.mark.parametrize(
    ("status", "headers", "content", "wait"),
    [
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1030"}, b"", 31),
        (429, {"ratelimit-remaining": "0", "ratelimit-reset": "1010"}, b"", 11),
        (403, {"x-ratelimit-remaining": "9"}, b"You have exceeded a secondary rate limit", 60),
        (429, {"retry-after": "7"}, b"", 7),
        (503, {"retry-after": "Thu, 01 Jan 1970 00:17:00 GMT"}, b"", 20),
        (500, {}, b"", 0),
        (403, {"x-ratelimit-remaining": "9"}, b"Resource not accessible", None),
        (422, {}, b"", None),
    ],
)
def test_each_kind_of_limit_is_waited_out_as_it_asks(status, headers, content, wait):
    assert wait_after(Answer(status, httpx.Headers(headers), content), now=1000) == wait


@pytest.mark.parametrize(
    ("host", "api"),
    [("github.com", "api.github.com"), ("a.ghe.com", "api.a.ghe.com"), ("git.test", "git.test/api/v3")],
)
def test_each_edition_of_github_has_its_own_api(host, api):
    remote = Remote.parse(f"https://{host}/a/b")
    assert FORGES["github"].api_url(remote, remote.origin) == f"https://{api}"


async def test_a_further_commit_moves_the_branch_only_from_its_parent_and_while_the_request_is_open(forge):
    courier = await Courier.to(forge)
    first, folder, onto = await courier.deliver(), courier.bench.folder, courier.commit
    second, rival, third = (git(folder, "commit-tree", "-m", name, "-p", onto, f"{onto}:") for name in "abc")
    for _ in range(2):
        assert await courier.deliver(commit=second, onto=onto) == first
    with pytest.raises(DeliveryFailed, match="moved or deleted"):
        await courier.deliver(commit=rival, onto=onto)
    assert await courier.repository.state_of(first.branch) == BranchState(second)

    forge.pulls[0]["state"] = "closed"
    with pytest.raises(DeliveryFailed, match="merged or closed"):
        await courier.deliver(commit=third, onto=second)
    state = await courier.repository.state_of(first.branch)
    assert (state.tip, first.pr_url in state.obstacle, len(forge.pulls)) == (second, True, 1)
