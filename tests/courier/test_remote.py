"""The real CLI, on a home of its own, with a token that may name no path on the fleet."""

import asyncio
import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from pydantic import SecretStr

from taskcell.core.errors import TaskcellError
from taskcell.core.home import Home
from taskcell.core.task import TaskSpec
from taskcell.fleet.access.views import ProjectSettings
from taskcell.policy.document import Policy
from taskcell_api.client import AsyncClient, Client
from taskcell_api.courier import Courier, NotLanded
from taskcell_api.scripted_model import Say
from tests.support.commands import ASCII_LOCALE, Commands
from tests.support.dsh import bash
from tests.support.repos import FIX, branches, commit, git, git_bytes, make_repo
from tests.support.ssh import OpenSsh
from tests.support.tasks import scripted

pytestmark = pytest.mark.fast

CHECK = "grep -q 'a + b' calc.py"


@pytest.fixture(scope="module")
def token(fleet):
    with fleet.client() as admin:
        return admin.create_token("ada", "person", scopes=("submit", "read", "approve")).token


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "my dépôt")


@pytest.fixture
def taskcell(fleet, token, repo, tmp_path):
    return Commands(fleet.env(tmp_path / "home", token), repo)


def at_each_node(fleet):
    return [{"TASKCELL_URL": url} for url in fleet.urls]


def member(fleet, project, url, secrets, **settings):
    """Of a new project, which keeps the secrets for that URL. The member has none."""
    with fleet.client() as admin:
        admin.projects.set(project, ProjectSettings(**settings))
        for name, value in secrets.items():
            admin.secrets.set(name, SecretStr(value), [urlsplit(url).netloc], plaintext=True, project=project)
        issued = admin.create_token("ada", "person", scopes=("submit", "read"), project=project)
    return {"TASKCELL_TOKEN": issued.token}


def test_a_detached_task_comes_back_through_another_node(fleet, taskcell, repo, tmp_path):
    one, other = at_each_node(fleet)
    (repo / "calc.py").write_text("a draft")
    base, status = git(repo, "rev-parse", "HEAD"), git(repo, "status", "--porcelain")
    sent = taskcell("submit", "--repo", ".", "--command", FIX, "--check", CHECK, "--detach", env=one)
    assert sent.code == 0, sent.err
    assert f"(main) of {repo}" in sent.err
    assert "Uncommitted changes are not part of this task: calc.py" in sent.err

    ran = taskcell("wait", task := sent.out.strip(), "--json", env=other, cwd=tmp_path)
    assert ran.code == 0, ran.err
    branch, made, bundle = f"taskcell/{task}", ran.json["commit"], Path(ran.json["bundle"])
    assert git(repo, "rev-parse", branch, f"{branch}^", "HEAD").split() == [made, base, base]
    assert (git(repo, "status", "--porcelain"), (repo / "calc.py").read_text()) == (status, "a draft")
    published = git_bytes(repo, "cat-file", "blob", f"refs/taskcell/verdicts/{made}:verdict.json")
    assert published == (bundle / "verdict.json").read_bytes()
    assert bundle.is_relative_to(tmp_path / "home")

    verified = taskcell("verify", bundle, "--repo", ".", "--json").json
    assert (verified["status"], verified["key_source"]) == ("verified", "fleet")
    assert verified["key_id"] in taskcell("key", "--json").json["key_ids"]
    assert taskcell("verify", bundle, "--json", env={"TASKCELL_URL": ""}).json["status"] == "consistent"

    git(repo, "branch", "-D", branch)
    assert f"git merge {branch}" in taskcell("show", task).out
    elsewhere = taskcell("wait", task, env={"TASKCELL_HOME": str(tmp_path / "other")})
    assert f"git fetch {tmp_path}/other" in elsewhere.out
    assert branches(repo) == ["main"]


def test_unproven_work_lands_when_it_is_accepted_and_can_then_be_reproved(taskcell, repo):
    git(repo, "branch", "-m", "été")
    ran = taskcell("submit", "--repo", ".", "--command", FIX, "--json", env=ASCII_LOCALE)
    assert (ran.code, branches(repo)) == (3, ["été"]), ran.err
    task, made = ran.json["task"], ran.json["commit"]

    git(repo, "branch", branch := f"taskcell/{task}")
    blocked = taskcell("accept", task, "--yes")
    assert (blocked.code, "tries again" in blocked.err) == (1, True), blocked.err
    assert git(repo, "rev-parse", branch) == git(repo, "rev-parse", "HEAD")
    git(repo, "branch", "-D", branch)
    assert taskcell("wait", task, env=ASCII_LOCALE).code == 3
    assert git(repo, "rev-parse", branch) == made
    assert git(repo, "ls-tree", "--name-only", f"refs/taskcell/accepted/{made}") == "acceptance.json"

    git(repo, "switch", "-q", branch)
    tip = commit(repo, {"notes": "mine"})
    reproved = taskcell("reprove", task, "--check", CHECK, "--json", env=ASCII_LOCALE)
    assert (reproved.code, reproved.json["commit"]) == (0, tip), reproved.err
    assert taskcell("verify", "--repo", ".", "--json").json["verdict"]["task"] == reproved.json["task"]


def test_stock_ssh_works_in_a_sandbox_whose_branch_comes_back(fleet, taskcell, token, repo, tmp_path):
    created = taskcell("sandbox", "create", "--repo", ".", "--check", CHECK)
    assert created.code == 0, created.err
    sandbox = created.out.strip()
    try:
        for node, command in zip(at_each_node(fleet), (FIX, CHECK), strict=True):
            ssh = OpenSsh(Commands(taskcell.env | node, repo), tmp_path)
            assert token not in ssh.config.read_text()
            done = ssh.run("ssh", f"{sandbox}.taskcell", command, env={"TASKCELL_TOKEN": token})
            assert done.returncode == 0, done.stderr
        refused = ssh.run("ssh", f"{sandbox}.taskcell", "true")
        assert (refused.returncode, "TASKCELL_TOKEN" in refused.stderr) == (255, True)
    finally:
        closed = taskcell("sandbox", "close", sandbox)
    assert closed.code == 0, closed.err
    assert "a + b" in git(repo, "show", f"taskcell/{sandbox}:calc.py")


async def test_a_program_uploads_once_and_takes_nothing_from_a_changed_bundle(fleet, token, repo, tmp_path):
    class Meddling:
        """The fleet, but for one line that is added to a bundle on its way."""

        def __getattr__(self, name):
            assert name != "upload", "the fleet has it already"
            return getattr(client, name)

        def download_bundle(self, task, folder):
            client.download_bundle(task, folder)
            with (folder / "change.patch").open("a") as patch:
                patch.write("+more\n")

    home, spec = Home(tmp_path / "home", tmp_path), TaskSpec(repo=str(repo), command=FIX, check=(CHECK,))
    login = {"token": SecretStr(token), "url": fleet.url}
    with Client(home, **login) as client:
        task = client.wait(client.submit(spec).id, collect=False)
        courier = Courier(Meddling(), home)
        assert courier.submit(spec, lambda sent: task if sent == task.spec else None).id == task.id
        with pytest.raises(TaskcellError, match=r"does not verify: change\.patch"):
            courier.collect(task)
        receipt = home.root / "fetched" / task.id / "receipt.json"
        honest = receipt.read_text()
        receipt.write_text(honest.replace(task.base.commit, commit(repo, {"later": "work"})))
        with pytest.raises(NotLanded, match="is not made on"):
            client.collect(task)
        receipt.write_text(honest)
        assert git(repo, "for-each-ref", "--format=%(refname)") == "refs/heads/main"

    async with AsyncClient(home, **login) as client:
        both = await asyncio.gather(client.wait(task.id), client.wait(task.id))
    assert [Path(each.result.bundle, "summary.html").is_file() for each in both] == [True, True]
    assert git(repo, "rev-parse", f"taskcell/{task.id}") == task.result.commit


@pytest.mark.long
def test_a_second_task_from_another_clone_uploads_only_its_new_commit(fleet, token, taskcell, repo, tmp_path):
    commit(repo, {"bulk": os.urandom(100_000)})
    git(tmp_path, "clone", "-q", repo, "other")
    commit(tmp_path / "other", {"more": "work"})
    for clone, node in zip((repo, tmp_path / "other"), at_each_node(fleet), strict=True):
        ran = taskcell("submit", "--repo", clone, "--command", FIX, "--check", CHECK, "--json", env=node)
        assert ran.code == 0, ran.err
        assert git(clone, "rev-parse", f"{ran.json['branch']}^") == git(clone, "rev-parse", "HEAD")
    with Client(Home(tmp_path / "home", tmp_path), token=SecretStr(token), url=fleet.url) as client:
        second, first, *_ = client.recent_uploads()
    assert second.size < 1000 < 100_000 < first.size


@pytest.mark.long
def test_a_pull_request_from_a_clone_starts_from_its_pushed_commit(fleet, gitea, taskcell, repo):
    forge = gitea.repo(repo)
    pushed = git(repo, "rev-parse", "HEAD")
    commit(repo, {"diary": "not pushed"})
    env = member(fleet, "forge", gitea.url, forge.env, repositories=(forge.url,))
    flags = ("submit", "--repo", ".", "--deliver", "pr", "--command", FIX, "--check", CHECK, "--json")
    refused = taskcell(*flags, env=env)
    assert (refused.code, "push it first" in refused.err) == (2, True), refused.err

    git(repo, "reset", "-q", "--hard", pushed)
    ran = taskcell(*flags, env=env)
    assert ran.code == 0, ran.err
    [pull] = forge.pulls
    assert (pull["html_url"], pull["base"]["ref"], ran.json["base"]) == (ran.json["pr_url"], "main", pushed)
    assert branches(repo) == ["main"]


@pytest.mark.long
def test_your_own_dsh_works_on_the_fleet_and_its_unproven_branch_comes_back(fleet, taskcell, repo, tmp_path):
    untitled = tmp_path / "untitled.yml"  # the request for a title would take a step of the script
    untitled.write_text("- {id: session-title-llm, disabled: true}\n")
    with scripted(bash(f"{FIX}; env > seen"), Say("Scripted: done.")) as (model, flags, key):
        env = member(fleet, "dsh", model.url(), key, model_urls=(model.url(),), stored_policies_only=True)
        fleet.client().policies.set("usual", Policy(), project="dsh")
        env |= {"DSH_HOME": str(tmp_path / "dsh")}
        ran = taskcell(
            "dsh", *flags, "--stored-policy", "usual", "headless", "--patch", untitled, "Fix it", env=env
        )
    assert (ran.code, ran.out) == (3, "Scripted: done.\n"), ran.err
    [branch] = [name for name in branches(repo) if name.startswith("taskcell/unproven/")]
    assert "a + b" in git(repo, "show", f"{branch}:calc.py")
    assert env["TASKCELL_TOKEN"] not in git(repo, "show", f"{branch}:seen")


def test_a_folder_that_cannot_be_sent_is_refused_by_name(taskcell, repo):
    missing = taskcell("submit", "--repo", "typo", "--command", "true")
    assert (missing.code, f"no folder {repo}/typo on this machine" in missing.err) == (2, True), missing.err
    shutil.rmtree(repo / ".git")
    plain = taskcell("submit", "--repo", ".", "--command", "true")
    assert (plain.code, "is not a git repository" in plain.err) == (2, True), plain.err
