"""The git directories that the host lays out, as a guest's real git finds them."""

import pytest

from taskcell.core.units import MIB
from taskcell.delivery.empty import EMPTY_COMMIT, EmptyRepository
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.workbench import Workbench
from taskcell.run.guests.workspace import Workspace
from taskcell.vm.guest import Command
from taskcell.vm.launcher import Launcher
from tests.support.repos import git, make_repo
from tests.support.vms import request_for

pytestmark = pytest.mark.fast

WORK = """
git fsck --strict; git status --porcelain; git branch --show-current; git rev-parse HEAD
echo new >new; git add new; git commit -qm new; git rev-parse HEAD^; git tag
"""


async def workbench(folder, kind):
    if kind == "empty":
        repository, commit = EmptyRepository(), EMPTY_COMMIT
    else:
        repo = make_repo(folder / "repo", {"old": "old"}, f"--object-format={kind}")
        git(repo, "tag", "v1")
        repository, commit = LocalRepository(repo), git(repo, "rev-parse", "HEAD")
    bench = Workbench(folder / "bench", commit)
    await repository.fetch(bench)
    return bench


@pytest.mark.parametrize(("kind", "user"), [("empty", "agent"), ("empty", "root"), ("sha256", "agent")])
async def test_git_works_in_what_was_received_and_only_later_work_is_taken(
    vm_home, namespace_driver, images, tmp_path, kind, user
):
    bench = await workbench(tmp_path, kind)
    async with Launcher(vm_home, namespace_driver, images).launch(request_for(images, disk=64 * MIB)) as vm:
        workspace = Workspace(vm.guest, bench, user)
        await workspace.receive(None, "taskcell/one", marked=True)
        await workspace.mark()
        done = await vm.guest.run(Command(["sh", "-ec", WORK], user=user))
        tree, warnings = await workspace.take(tmp_path / "pack")
    tags = [] if kind == "empty" else ["v1"]
    assert done.stdout.decode().split() == ["taskcell/one", bench.base, bench.base, *tags], done
    change = await bench.take(tmp_path / "pack", tree, author="a <a@b>", message="m")
    assert ([path.path for path in change.paths], warnings) == (["new"], "")
