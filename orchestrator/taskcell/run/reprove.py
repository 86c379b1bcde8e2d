"""A run with no agent, whose change is a branch that already exists."""

import asyncio
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from taskcell.core.errors import BadInput, RunFailure
from taskcell.core.reasons import ReasonCode
from taskcell.core.task import Base, TaskSpec, Tip
from taskcell.core.text import one_line
from taskcell.delivery.git import GitError
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.repository import Repository
from taskcell.delivery.workbench import Change, Workbench
from taskcell.run.checks import examine
from taskcell.run.context import Context
from taskcell.run.keeping import keep_change


async def pin_branch(
    repository: Repository, spec: TaskSpec, scratch: Path, mirrors: Mirrors | None = None
) -> Base:
    """The branch's tip, and its merge base with the target. Raises `BadInput` or `GitError`."""
    tip, target = await repository.pin(spec.ref), await repository.pin(spec.target)
    if tip.branch is None or target.branch is None:
        flag, name = ("--ref", spec.ref) if tip.branch is None else ("--target", spec.target)
        raise BadInput(f"{one_line(name or '')!r} is not a branch of the repository. Give {flag} a branch.")
    bases = await _merge_bases(repository, tip.commit, target.commit, scratch, mirrors)
    if not bases:
        raise BadInput(
            f"{tip.branch} and {target.branch} have no commit in common. "
            "Check --target, or deepen a shallow clone with `git fetch --unshallow`."
        )
    if len(bases) > 1:
        raise BadInput(
            f"{tip.branch} and {target.branch} have {len(bases)} merge bases, so the change has no one "
            f"meaning. Rebase it on {target.branch}, or merge that in."
        )
    if bases[0] == tip.commit:
        raise BadInput(
            f"{tip.branch} has no commit that {target.branch} lacks, so there is nothing to prove. "
            "Check --ref and --target."
        )
    behind = (
        f"{target.branch} has moved on since {tip.branch} left it, and the checks will not see its newer "
        "commits. Rebase first if they matter."
    )
    notices = (*tip.notices, *([behind] if bases[0] != target.commit else []))
    pinned = Tip(branch=tip.branch, commit=tip.commit)
    return target.model_copy(update={"commit": bases[0], "tip": pinned, "notices": notices})


async def reprove(context: Context) -> None:
    """Leaves in the findings what an agent's work would have."""
    order, tip = context.order, context.order.base.tip
    assert tip, "pinned at submission"
    async with context.halt.scope():
        change = await _take_tip(order.repository, context.workbench, tip)
        if change is None:
            message = f"The commits of {tip.branch} cancel out, and change no file. Check --ref and --target."
            raise RunFailure(ReasonCode.NO_CHANGE, message)
        await keep_change(context, change)
    await examine(context)


async def _take_tip(repository: Repository, workbench: Workbench, tip: Tip) -> Change | None:
    try:
        fetched = await _fetch_beside(repository, workbench, tip.commit)
        pack, wanted = fetched.folder / "tip.pack", f"{tip.commit}\n^{workbench.base}\n".encode()
        await fetched.git.run("pack-objects", "-q", "--revs", "--stdout", stdin=wanted, into=pack)
        await workbench.git.run("index-pack", "--stdin", "--strict", stdin=pack)
        return await workbench.adopt(tip.commit)
    except GitError as error:
        raise RunFailure(
            ReasonCode.SETUP_FAILED,
            f"Commit {tip.commit[:12]} of {tip.branch} could not be used ({error}). "
            "If the branch was rewritten meanwhile, run `taskcell reprove` again.",
        ) from None


async def _merge_bases(
    repository: Repository, tip: str, target: str, scratch: Path, mirrors: Mirrors | None
) -> list[str]:
    await asyncio.to_thread(scratch.mkdir, mode=0o700, parents=True, exist_ok=True)
    workbench = Workbench(Path(tempfile.mkdtemp(dir=scratch)), target, mirrors)
    try:
        await repository.fetch(workbench)
        both = await _fetch_beside(repository, workbench, tip)
        with suppress(GitError):  # it fails exactly when there is none
            return (await both.git.text("merge-base", "--all", tip, target)).split()
        return []
    finally:
        await asyncio.to_thread(workbench.remove)


async def _fetch_beside(repository: Repository, workbench: Workbench, commit: str) -> Workbench:
    """Into a repository that borrows the workbench's objects, which so gains no tag of a later commit.

    It has no mirror, since the commit may be an agent's.
    """
    beside = Workbench(workbench.folder / "beside", commit)
    await asyncio.to_thread(_lend, workbench.folder, beside.folder)
    await repository.fetch(beside)
    return beside


def _lend(lender: Path, borrower: Path) -> None:
    (borrower / "objects/info").mkdir(parents=True)
    (borrower / "objects/info/alternates").write_text("../../objects\n")
    with suppress(FileNotFoundError):
        shutil.copy(lender / "shallow", borrower)
