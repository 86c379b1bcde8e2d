"""A second task starts from the first one's setup, and never from its code or its agent's doings."""

import asyncio
import random

import pytest

from tests.support.lanes import long_in_a_vm
from tests.support.oci import node_layout
from tests.support.repos import BUGGY, FIX, commit, git

PYPROJECT = """
[build-system]
requires = ["flit_core==3.9.0"]
build-backend = "flit_core.buildapi"
[project]
name = "calc"
version = "1"
description = "Adds"
dependencies = ["iniconfig==2.0.0"]
"""
# It says whether it found its download, and leaves traces that must not last.
SETUP = """
set -e
if test -e ~/.cache/downloads/dep; then echo warm; else echo cold; fi
for trace in dist ~/built /opt/venv/built /tmp/built; do test ! -e $trace; touch $trace; done
mkdir -p ~/.cache/downloads
touch ~/.cache/downloads/dep
"""
SPOIL = "test ! -e ~/.cache/downloads/spoilt && touch ~/.cache/downloads/spoilt"


@pytest.fixture
def repo(fast_tasks):
    """Its key is its own, since every test shares the cache."""
    return fast_tasks.repo(BUGGY | {"deps.lock": str(fast_tasks.folder)})


def roles(ended):
    return [started["role"] for started in ended.logged("vm.started")]


def setups(ended):
    return ended.output("setup").split()


@pytest.mark.fast
def test_a_later_commit_gets_the_downloads_and_only_new_objects_and_no_other_trace(fast_tasks, repo):
    commit(repo, {"noise": random.Random(1).randbytes(200_000)})
    flags = ("--setup", SETUP, "--command", f"{SPOIL} && {FIX}", "--check", SPOIL)
    first = fast_tasks.run(repo, *flags)
    assert (first.verdict, roles(first)) == ("pr", ["cache", "check", "work", "check"])
    assert setups(first) == ["cold", "warm", "warm", "warm"]

    commit(repo, {"new.txt": "new"})
    whole = "git fsck --full && test -e new.txt && test $(git rev-list --count HEAD) = 3"
    second = fast_tasks.run(repo, *flags[:2], "--command", f"{SPOIL} && {whole} && {FIX}")
    assert (second.verdict, roles(second), setups(second)) == (["no_checks"], ["work"], ["warm"])
    [used] = second.logged("cache.used")
    assert (used["hit"], used["made_by"]) == (True, first.result["run"])
    assert used["sent"] < 1000 < 200_000 < used["history"]
    assert "setup cache hit" in second.progress


@pytest.mark.fast
def test_a_layer_is_made_only_on_a_persons_branch_and_serves_only_its_descendants(fast_tasks, repo):
    def run(*flags):
        return setups(fast_tasks.run(repo, "--setup", SETUP, "--command", "true", *flags))

    git(repo, "switch", "-qc", "taskcell/earlier")
    commit(repo, {"theirs": ""})
    assert run() == ["cold"]
    git(repo, "switch", "-qc", "theirs")
    assert run() == ["cold", "warm"]
    assert run("--ref", "main") == ["cold", "warm"]


@pytest.mark.fast
def test_a_change_to_a_lock_file_is_checked_from_nothing(fast_tasks, repo):
    ended = fast_tasks.run(repo, "--setup", SETUP, "--command", "echo >> deps.lock", "--check", "true")
    assert setups(ended)[:4] == ["cold", "warm", "warm", "cold"]
    assert ended.logged("cache.missed")[0] == {"why": "the change touches deps.lock"}


@pytest.mark.fast
def test_a_setup_that_cannot_be_repeated_falls_back_and_is_not_cached_again(fast_tasks, repo):
    flags = ("--setup", "mkdir -p ~/.cache && mkdir ~/.cache/downloads", "--command", FIX)
    first, second = (fast_tasks.run(repo, *flags) for _ in range(2))
    assert (first.verdict, roles(first)) == (["no_checks"], ["cache", "work", "work"])
    assert (second.verdict, roles(second)) == (["no_checks"], ["work"])
    assert "--cache refresh" in second.progress


@pytest.mark.fast
@pytest.mark.long
def test_tasks_that_start_together_make_one_layer_and_a_damaged_one_is_replaced(fast_tasks, repo):
    flags = ("--setup", f"sleep 2\n{SETUP}", "--command", FIX, "--check", "true")
    with fast_tasks.start(repo, *flags) as one, fast_tasks.start(repo, *flags) as other:
        both = [fast_tasks.finish(one), fast_tasks.finish(other)]
    assert sorted(setups(ended).count("cold") for ended in both) == [0, 1]

    [used] = both[0].logged("cache.used")
    [disk] = (fast_tasks.server.home.cache / "setups").glob(f"{used['key']}-*/disk.ext4")
    disk.write_bytes(b"damaged")
    fallen = fast_tasks.run(repo, *flags)
    assert (fallen.verdict, setups(fallen)) == ("pr", ["cold"] * 3)
    assert roles(fast_tasks.run(repo, *flags))[0] == "cache"
    assert roles(fast_tasks.run(repo, *flags, "--cache", "refresh"))[0] == "cache"
    assert setups(fast_tasks.run(repo, *flags, "--cache", "skip")) == ["cold"] * 3


@pytest.mark.fast
@pytest.mark.long
def test_what_prepare_made_is_put_back_as_it_was(fast_tasks, repo):
    prepare = f"echo prepared > /etc/state  # {fast_tasks.folder}"
    flags = ("--prepare", prepare, "--setup", "cat /etc/state; echo used >> /etc/state", "--command", "true")
    ended = fast_tasks.run(repo, *flags, "--policy", fast_tasks.policy(user="root"))
    assert (roles(ended), setups(ended)) == (["prepare", "cache", "work"], ["prepared"] * 2)


@long_in_a_vm()
def test_a_second_pip_install_downloads_nothing_and_installs_the_commit_at_hand(tasks):
    files = {"src/calc/__init__.py": BUGGY["calc.py"], "src/calc/old.py": "x = 1\n"}
    repo = tasks.repo(files | {"pyproject.toml": f"{PYPROJECT}# {tasks.folder}\n"})
    probe = (
        "cd / && python3 -c 'import calc, iniconfig, os; print(calc.add(2, 3), os.listdir(*calc.__path__))'"
    )
    flags = ("--setup", "pip install -q --no-compile .", "--command", probe)
    first = tasks.run(repo, *flags)
    assert first.output("agent").startswith("-1 "), first
    assert first.logged("network.allowed")

    (repo / "src/calc/old.py").unlink()
    commit(repo, {"src/calc/__init__.py": BUGGY["calc.py"].replace("-", "+")})
    second = tasks.run(repo, *flags)
    assert second.output("agent").startswith("5 "), second
    assert "old.py" not in second.output("agent")
    assert second.logged("network.allowed") == second.logged("network.denied") == []


@pytest.mark.fast
@pytest.mark.long
def test_node_modules_are_in_place_and_a_removed_dependency_is_gone(fast_tasks, repo, registry):
    commit(repo, {"package.json": '{"dependencies": {"is-number": "7.0.0"}}'})
    ended = fast_tasks.run(
        repo,
        *("--image", registry.push(asyncio.run(node_layout()), "node:latest")),
        *("--setup", "test -d node_modules && echo warm || echo cold; npm install -s --no-package-lock"),
        *("--command", "echo {} > package.json", "--check", "node -e 'require(\"is-number\")'"),
        env=registry.env,
    )
    assert (ended.verdict, setups(ended)) == (["checks_failed"], ["cold", "warm", "warm", "cold"])
    [cached] = ended.entries("cache.used")
    assert max(entry.seq for entry in ended.entries("network.allowed")) < cached.seq
