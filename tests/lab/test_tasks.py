"""Whole tasks on real Firecracker, through the commands that a user types."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from taskcell.core.home import Home
from taskcell.vm.firecracker import kvm_usable
from taskcell_api.scripted_model import Call, Say, ScriptedModel
from taskcell_api.transport.local_server import LocalServer
from tests.lab.kvm import SMALL, needs_kvm
from tests.support.repos import FIX, git, make_repo
from tests.support.servers import eventually

pytestmark = [needs_kvm, pytest.mark.skipif(os.geteuid() != 0, reason="only root can use the jailer")]

CHECK = "grep -F 'a + b' calc.py"


def _long_in_the_lab(test):
    """Emulated, a whole server takes as long as all the rest of the lane."""
    return test if kvm_usable() else pytest.mark.long(test)


@pytest.fixture
def run(tmp_path):
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TASKCELL_HOME": str(tmp_path / "home"),
        "TASKCELL_CACHE": str(Home.from_environment().cache),
        "DEEPSEEK_API_KEY": "for-the-scripted-model",
    }

    def run(*argv):
        done = subprocess.run(argv, env=env, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        assert done.returncode == 0, done.stdout
        return done.stdout

    # In a busy lab, the server's imports can take longer than a command waits for them.
    place = LocalServer(Home(tmp_path / "home", Home.from_environment().cache))
    place.prepare()
    with closing(place), subprocess.Popen([sys.executable, "-m", "taskcell_api.server"], env=env) as server:
        try:
            eventually(lambda: place.is_listening() or server.poll() is not None, 600, every=1)
            assert server.returncode is None
            yield run
            run("taskcell", "down")
        finally:
            server.kill()


def prove_the_fix(run, folder, memory, *agent):
    repo = make_repo(folder / "repo")
    (folder / "policy.yaml").write_text(
        f"enforcement: full\nlimits: {{cpus: {SMALL.cpus}, memory: {memory}, disk: 256MiB}}"
    )
    result = json.loads(
        run("submit-task", *agent, "--repo", repo, "--check", CHECK, "--policy", "policy.yaml", "--json")
    )
    assert (result["outcome"], result["isolation"], result["enforcement"]) == ("pr", "firecracker", "full")
    assert "a + b" in git(repo, "show", f"{result['branch']}:calc.py")
    run("taskcell", "verify", result["bundle"])
    assert list((folder / "home/vms").iterdir()) == []


@pytest.mark.firecracker
@pytest.mark.timeout(1500)
@_long_in_the_lab
def test_a_command_task_is_proven_under_the_jailer(run, tmp_path):
    prove_the_fix(run, tmp_path, SMALL.memory, "--command", FIX)


@pytest.mark.long
@pytest.mark.timeout(2400)
def test_dsh_with_a_scripted_model_is_proven_under_the_jailer(run, tmp_path):
    with ScriptedModel([Call("bash", command=FIX, description="Fix add"), Say("Fixed.")]) as model:
        prove_the_fix(run, tmp_path, "1GiB", "fix add", "--model-url", model.url())
    assert len(model.requests) == 2
