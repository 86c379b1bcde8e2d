"""Delivers a verified bundle to the user's repository, as a local server would have."""

from pathlib import Path

from taskcell.core.remote import is_upload
from taskcell.delivery.borrowing import borrowing
from taskcell.delivery.git import GitError
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.parts.handover import hand_over
from taskcell.delivery.published import Kind, Statement
from taskcell.delivery.workbench import Workbench
from taskcell.fleet.views import TaskView
from taskcell.proof.layout import CHANGE, VERDICT
from taskcell_api.courier.receipt import Receipt
from taskcell_api.spelling import as_native


def is_due(task: TaskView, receipt: Receipt) -> bool:
    if task.result is None or task.result.commit is None or not is_upload(task.base.repository):
        return False
    if task.accepted and task.accepted.branch:
        return receipt.landed != "acceptance"
    # A reprove task publishes its verdict whatever that says.
    return receipt.landed is None and bool(task.result.branch or task.spec.reprove)


async def land(task: TaskView, receipt: Receipt, bundle: Path, acceptance: bytes | None) -> None:
    """Whatever the fleet says, it only makes or fast-forwards a `taskcell/` branch. Raises `GitError`."""
    commit = task.result.commit if task.result else None
    assert commit, "it is due"
    clone, sent = Path(as_native(receipt.start.repository)), receipt.start.commit
    statements = [Statement(Kind.VERDICT, (bundle / VERDICT).read_bytes())]
    statements += [Statement(Kind.ACCEPTANCE, acceptance)] if acceptance else []
    repository = LocalRepository(clone)
    if task.spec.reprove:
        if commit != sent:
            raise GitError(f"its verdict is not about commit {sent[:12]}, which was sent")
        await repository.publish(commit, statements)
        return
    lineage = task.base.lineage
    branch, onto = (lineage and lineage.branch) or f"taskcell/{task.id}", lineage.onto if lineage else None
    async with borrowing(clone) as git:
        await git.run("bundle", "unbundle", str(bundle / CHANGE))
        parents = await git.text("rev-list", "-1", "--parents", "--end-of-options", commit)
        if parents != f"{commit} {onto or sent}":
            raise GitError(f"its commit is not made on {(onto or sent)[:12]}, which was sent")
        await hand_over(bundle, git, commit, branch, clone)
        await repository.publish(commit, statements)
        await repository.add_branch(branch, commit, Workbench(git.folder, sent), onto)
