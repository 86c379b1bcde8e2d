"""Published projects, from `taskcell init` to a verified change. Only the model is scripted.

`-s` prints the figures of docs/setup.md.
"""

import asyncio
import subprocess
import sys
import time

import pytest

from taskcell_api.scripted_model import Say
from tests.support.dsh import bash
from tests.support.lanes import long_in_a_vm
from tests.support.oci import node_layout, running_registry
from tests.support.repos import commit, git, make_repo
from tests.support.tasks import scripted

pytestmark = [pytest.mark.long, pytest.mark.timeout(3600), long_in_a_vm()]


def unpacked(folder, *download):
    subprocess.run(download, cwd=folder, check=True, capture_output=True)
    [archive] = folder.glob("*gz")
    (project := folder / "project").mkdir()
    subprocess.run(
        ["tar", "-xf", archive, "--strip-components=1", "--no-same-owner"], cwd=project, check=True
    )
    return project


def two_tasks(tasks, project, edits, init=(), flags=(), env=None):
    """The second starts from the first one's change, merged."""
    make_repo(project, {"uncached.lock": str(project)})
    proposed = tasks.taskcell("init", project, *init)
    assert proposed.code == 0, proposed.err
    commit(project, {})
    print((project / "taskcell.yaml").read_text())
    runs = []
    for edit in edits:
        with scripted(bash(edit), Say("Done.")) as (_, model, key):
            started = time.monotonic()
            ended = tasks.run(project, "Make the edit", "--retries=0", *model, *flags, env=key | (env or {}))
        received = sum(end["received"] for end in ended.logged("network.ended"))
        print(f"{ended.progress}{time.monotonic() - started:.0f} s, {received} bytes downloaded")
        assert ended.verdict == "pr", ended
        git(project, "merge", "--ff-only", ended.result["branch"])
        runs.append(ended)
    first, second = runs
    assert [[used["hit"] for used in ended.logged("cache.used")] for ended in runs] == [[False], [True]]
    assert first.logged("network.allowed")
    assert second.logged("network.allowed") == second.logged("network.denied") == []
    [used] = second.logged("cache.used")
    assert 0 < used["sent"] < used["history"]
    return second


def test_a_python_project(tasks, tmp_path):
    download = ("download", "--no-deps", "--no-binary=itsdangerous", "itsdangerous==2.2.0")
    project = unpacked(tmp_path, sys.executable, "-m", "pip", *download)
    edits = (
        "sed -i 's/^    return s$/    return bytes(s)/' src/itsdangerous/encoding.py",
        "sed -i 's/Invalid base64-encoded data/The data is not base64/' src/itsdangerous/encoding.py",
    )
    assert "297 passed" in two_tasks(tasks, project, edits).output("check")


def test_a_node_project_on_an_image_from_a_registry(tasks, tmp_path):
    project = unpacked(tmp_path, "npm", "pack", "pump@3.0.2")
    lock = ("npm", "install", "--package-lock-only", "--ignore-scripts", "--no-audit")  # packages carry none
    subprocess.run(lock, cwd=project, check=True, capture_output=True)
    edits = (
        "sed -i 's/requires two streams per minimum/needs at least two streams/' index.js",
        "sed -i 's/stream was destroyed/the stream was destroyed/' index.js",
    )
    with running_registry(tmp_path) as registry:
        image = registry.push(asyncio.run(node_layout()), "node:latest")
        second = two_tasks(
            tasks, project, edits, ("--image", image), ("--allow", registry.host), registry.env
        )
    assert "test-node.js passes" in second.output("check")
