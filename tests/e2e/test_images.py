"""Tasks on OCI images, through the real CLI. The model is scripted."""

import json

import pytest

from taskcell.run.sandbox.commands import SFTP_SERVER
from taskcell_api.scripted_model import Call, Say
from taskcell_images import dsh
from tests.support.dsh import bash
from tests.support.lanes import long_in_a_vm
from tests.support.oci import PASSWORD, entry, folder, layer, node_layout, shell_layer, write_layout
from tests.support.sandboxes import open_sandbox
from tests.support.tasks import holders_of, scripted

FIRST = layer(
    entry("gone"), entry("swept/old"), entry("tools/greet", b"#!/bin/sh\necho hi $WHO\n", mode=0o755)
)
SECOND = layer(
    entry(".wh.gone"),
    entry("swept/.wh..wh..opq"),
    entry("swept/new", mode=0o640, owner=(33, 70000)),
    folder("mine", 0o2750, owner=(1000, 1000)),
)
LOOK = (
    "greet; echo /swept/* /gon*; stat -c '%u:%g %a' /swept/new /mine; echo >/mine/x; git log -1 --format=%ae"
)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """It has no Python, Node, git, bash, bwrap, libstdc++, certificates or users."""
    path = tmp_path_factory.mktemp("tiny") / "layout"
    digest = write_layout(path, shell_layer("stat"), FIRST, SECOND, env=["PATH=/tools:/bin", "WHO=the image"])
    return path, digest


@pytest.mark.vm
def test_a_private_image_is_pulled_and_its_env_path_owners_and_whiteouts_hold(
    vm_tasks, registry, tiny, tmp_path
):
    layout, digest = tiny
    image = registry.push(layout, "team/tiny:1")
    (tmp_path / "config.json").write_text(registry.env["DOCKER_AUTH_CONFIG"])

    flags = ("--image", image, "--command", f"set -e; {LOOK}; greet >said", "--check", "test -s said")
    ended = vm_tasks.run(vm_tasks.repo(), *flags, env={"DOCKER_CONFIG": str(tmp_path)})

    assert ended.verdict == "pr", ended
    assert ended.output("agent").startswith("hi the image\n/swept/new /gon*\n33:70000 640\n1000:1000 2750\n")
    assert digest in (ended.bundle / "summary.html").read_text()
    for secret in (PASSWORD, registry.auth):
        assert holders_of(secret, vm_tasks.server.home.root) == []


@pytest.mark.fast
def test_what_cannot_be_used_is_refused_with_the_reason(fast_tasks, registry, tiny, tmp_path):
    repo, image = fast_tasks.repo(), registry.push(tiny[0], "team/tiny:1")
    write_layout(tmp_path / "musl", layer(entry("lib/ld-musl-x86_64.so.1")))

    anonymous = fast_tasks.taskcell("submit", "--repo", repo, "--image", image, "--command", "true")
    musl = fast_tasks.run(repo, "--image", "./musl", "--command", "true")

    assert (anonymous.code, "docker login" in anonymous.err) == (2, True), anonymous.err
    assert (musl.verdict, "built on musl" in musl.messages) == (["setup_failed"], True), musl
    assert musl.logged("vm.started") == []


@pytest.mark.fast
def test_a_recheck_needs_the_image_that_the_proof_ran_on(fast_tasks, tiny, tmp_path):
    repo = fast_tasks.repo()
    ended = fast_tasks.run(repo, "--image", tiny[0], "--command", "greet >said", "--check", "greet")
    write_layout(tmp_path / "other", FIRST)

    def recheck(*flags):
        return fast_tasks.taskcell("verify", ended.bundle, "--repo", repo, "--recheck", *flags)

    unasked, other, same = recheck(), recheck("--image", "./other"), recheck("--image", tiny[0])
    assert (unasked.code, f"{tiny[0]}; give --image" in unasked.err) == (2, True), unasked.err
    assert (other.code, f"the proof ran on {tiny[1]}" in other.err) == (2, True), other.err
    assert (same.code, "pass again" in same.out) == (0, True), same.err


@long_in_a_vm()
def test_dsh_and_its_tools_come_from_the_system_disk(tasks, tiny):
    steps = (
        bash("greet >said; git status --short; echo x >/mine/x || echo confined"),
        Call("grep", pattern="the image"),
        Say("Done."),
    )
    with scripted(*steps) as (model, flags, env):
        ended = tasks.run(
            tasks.repo(), "Greet.", "--image", tiny[0], "--check", "test -s said", *flags, env=env
        )

    assert ended.verdict == "pr", ended
    seen = json.dumps(model.requests[-1].body["messages"][-4:])
    for expected in ("?? said", r"confined\n", "hi the image"):
        assert expected in seen


@pytest.mark.long
@pytest.mark.fast
async def test_the_ordinary_user_installs_with_npm_and_with_pip_on_a_debian_image(fast_tasks):
    repo = fast_tasks.repo(
        {"package.json": '{"dependencies": {"ms": "2.1.3"}}', ".gitignore": "node_modules\n"}
    )
    ended = fast_tasks.run(
        *(repo, "--image", await node_layout()),
        *(
            "--prepare",
            "! type python3 && apt-get update && apt-get install -y --no-install-recommends python3-pip",
        ),
        *("--setup", "npm install --no-package-lock && pip install pyflakes"),
        *("--command", """node -p 'require("ms")(60000)' >said"""),
        *("--check", "grep -x 1m said && pyflakes --version && test $(id -un) = node"),
    )
    assert ended.verdict == "pr", (ended, ended.output("prepare"), ended.output("setup"))


@pytest.mark.long
@pytest.mark.fast
def test_a_sandbox_has_a_shell_sftp_and_dsh_on_an_image_with_none_of_them(fast_tasks, tiny):
    with open_sandbox(fast_tasks, None, "--image", tiny[0]) as sandbox:
        programs = f"greet; {SFTP_SERVER} -Q requests; DSH_HOME=/tmp/dsh /opt/taskcell/dsh/dsh --version"
        ran = sandbox.exec("bash", "-ec", programs)
    assert ran.code == 0, ran.err
    assert ("hi the image" in ran.out, "realpath" in ran.out, dsh.VERSION[:5] in ran.out) == (True,) * 3
