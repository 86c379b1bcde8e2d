"""Images from recipes, through the real CLI."""

import json
import tarfile

import pytest

from taskcell.proof import read_verdict
from tests.support.commands import Commands
from tests.support.lanes import long_in_a_vm
from tests.support.oci import entry, folder, layer, shell_layer, write_layout
from tests.support.projects import Api
from tests.support.repos import make_repo
from tests.support.tasks import Ended


def tiny_base(path):
    own = layer(entry("opt/stale"), entry("etc/pip.conf", b"the base's\n"), folder("srv", owner=(1000, 1000)))
    return write_layout(path, shell_layer("rm", "cat"), own, env=["PATH=/bin", "FROM_BASE=kept"])


def recipe(path, **fields):
    path.write_text(json.dumps(fields))
    return path


def build(tasks, path, *flags):
    with tasks.taskcell.start("image", "build", path, "--json", *flags) as process:
        return tasks.finish(process)


@long_in_a_vm()
def test_a_recipe_makes_an_image_that_tasks_use_until_it_is_removed(tasks):
    tiny_base(tasks.folder / "base")
    commands = ['echo "$TOOL" >/opt/made && rm /opt/stale', "echo lost >/tmp/scrap"]
    env = {"TOOL": "it is ${image:FROM_BASE}"}
    built = build(tasks, recipe(tasks.folder / "tiny.json", base="./base", commands=commands, env=env))
    assert built.verdict == "report", built
    [image] = [each for each in tasks.taskcell("image", "list", "--json").json if each["name"] == "tiny"]
    assert image["task"] == built.result["task"]
    assert image["digest"] in (built.bundle / "report.md").read_text()
    assert built.logged("image.built")[0]["digest"] == image["digest"]

    [stored] = (
        path
        for path in tasks.server.home.root.glob("objects/images/*")
        if path.stat().st_size == image["size"]
    )
    with tarfile.open(stored) as archive, tarfile.open(fileobj=archive.extractfile(archive.next())) as root:
        assert root.extractfile("./etc/pip.conf").read() == b"the base's\n"
        assert root.extractfile("./etc/ssl/taskcell.pem").read() == b""
        assert not {"./tmp/scrap", "./etc/machine-id"} & set(root.getnames())

    broken = build(tasks, recipe(tasks.folder / "tiny.json", base="./base", commands=["rm /bin/sh"]))
    assert broken.verdict == ["setup_failed"]
    assert "no /bin/sh" in broken.messages

    look = (
        'test ! -e /opt/stale && test ! -w /opt && : >/srv/x && { cat /opt/made; echo "$TOOL $FROM_BASE"; }'
    )
    used = tasks.run(tasks.repo(), "--image", "tiny", "--report", "--command", look)
    assert (used.bundle / "report.md").read_text() == "it is kept\nit is kept kept\n", used
    assert read_verdict(used.bundle).image == image["digest"]

    assert tasks.taskcell("image", "rm", "tiny").out == "Removed image tiny.\n"
    assert not stored.exists()
    again = tasks.taskcell("image", "rm", "tiny")
    assert (again.code, "has no image tiny" in again.err) == (2, True)


@pytest.mark.fast
@pytest.mark.long
def test_a_step_that_fails_is_named_and_the_policy_holds(fast_tasks):
    tiny_base(fast_tasks.folder / "base")
    no_apt = build(fast_tasks, recipe(fast_tasks.folder / "a.json", base="./base", packages=["jq"]))
    assert "The base has no apt-get" in no_apt.messages

    path = recipe(
        fast_tasks.folder / "a.json", commands=["id -u", "curl -fsS http://unlisted.test/", "echo never"]
    )
    ran = fast_tasks.taskcell("image", "build", path)
    assert ran.code == 3
    assert "commands[1] ended with exit code 22" in ran.out
    assert "unlisted.test:80 in setup" in ran.out
    assert "never" not in ran.err
    assert "a" not in [each["name"] for each in fast_tasks.taskcell("image", "list", "--json").json]


@pytest.mark.long
@long_in_a_vm()
def test_the_default_image_takes_packages_from_the_registries(tasks):
    path = recipe(tasks.folder / "tools.json", packages=["jq"], commands=["pip install six==1.16.0"])
    built = build(tasks, path)
    assert built.verdict == "report", built
    flags = ("--setup", "pip install six==1.17.0", "--command", "jq -n 1+1 >two", "--check", "grep -x 2 two")
    used = tasks.run(tasks.repo(), "--image", "tools", *flags)
    assert used.verdict == "pr", used
    assert "Uninstalling six-1.16.0" in used.output("setup")
    tasks.taskcell("image", "rm", "tools")


@pytest.mark.fast
@pytest.mark.long
def test_a_fleets_member_sends_a_layout_once_builds_on_it_and_finds_the_run(fleet, tmp_path):
    with Api(fleet.urls, fleet.admin, tmp_path) as api:
        project = api.project()
        member = api.member(project)
        ada, bob = (
            Commands(fleet.env(tmp_path / "home", each.token), tmp_path)
            for each in (member, api.member(project, "bob"))
        )
        junk = api.http.post(f"{fleet.url}/v1/image-uploads", content=b"junk" * 512, headers=member.headers)
    assert junk.status_code == 422
    assert str(fleet.folder) not in junk.text

    digest = tiny_base(tmp_path / "base")
    repo = make_repo(tmp_path / "repo")
    task = ("submit", "--repo", repo, "--report", "--json", "--command")
    sent = Ended(ada(*task, "echo $FROM_BASE", "--image", "./base"))
    assert "Uploading the image" in sent.progress
    assert (sent.verdict, read_verdict(sent.bundle).image) == ("report", digest)

    path = recipe(tmp_path / "shared.json", base="./base", commands=["echo xylophone >/opt/made"])
    built = Ended(ada("image", "build", path, "--json"))
    assert (built.verdict, "Uploading" in built.progress) == ("report", False)
    assert "is ada's" in bob("image", "build", path).err
    used = Ended(bob(*task, "cat /opt/made", "--image", "shared"))
    assert "The image shared was built by ada" in used.progress

    hits = bob("search", "xyloph", "--json").json
    assert [(hit["task"], hit["snippet"]["kind"]) for hit in hits] == [
        (used.result["task"], "report"),
        (built.result["task"], "command"),
    ]
    assert list(fleet.client().search("xylophone")) == []
