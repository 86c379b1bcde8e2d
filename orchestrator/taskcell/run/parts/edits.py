"""Takes out of a work VM what no commit of its repository can hold: edits inside submodules."""

import asyncio
import posixpath
import shutil
from dataclasses import replace
from pathlib import Path

from taskcell.core.errors import LogUnavailable, RunFailure, VmFailure
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.delivery.git import GitError
from taskcell.delivery.parts.declared import new_pointers
from taskcell.delivery.published import IDENTITY
from taskcell.delivery.workbench import Change, Workbench
from taskcell.run.context import Context
from taskcell.run.guests.workspace import unusable_change
from taskcell.run.parts.supply import EDITS
from taskcell.run.scrutiny.credentials import find_values
from taskcell.run.scrutiny.wording import some_of
from taskcell.vm.guest import Guest

_AUTHOR = "taskcell <taskcell@localhost>"


async def take_edits(context: Context, guest: Guest, change: Change | None) -> None:
    """They go in the bundle as one patch, and the run needs review. No fault in them loses the change."""
    if not context.parts.sent_to(guest).submodules:
        return
    try:
        paths = await _take_all(context, guest, change)
    except (LogUnavailable, VmFailure):
        raise
    except RunFailure as failure:
        context.findings.stranded = (failure.reason,)
    except GitError as error:
        context.findings.stranded = (
            unusable_change(f"it has unreadable edits in a submodule ({error})").reason,
        )
    else:
        message = (
            f"The agent edited files inside submodules: {some_of(paths)}. A commit here cannot hold that, so "
            f"it was neither checked nor delivered. It is in the bundle: run `git apply {EDITS}` at the top "
            "of your clone, or submit a task on the submodule's own repository."
        )
        reason = Reason(code=ReasonCode.CONTENT_MISSING, message=message)
        context.findings.stranded = (reason,) if paths else ()


async def _take_all(context: Context, guest: Guest, change: Change | None) -> list[str]:
    supply, patch, paths = context.parts, context.workbench.folder / EDITS, []
    # A submodule that the agent moved is compared with its new commit, if the host could fetch that.
    now = {each.path: each.link.commit if each.bench else "" for each in (await supply.of(change)).submodules}
    commits = {each.path: now[each.path] for each in supply.sent_to(guest).submodules if each.path in now}
    edited = await supply.script(guest).edits(commits)
    if edited or context.findings.stranded:
        patch.write_bytes(b"")
        for submodule, trees in edited.items():
            paths += await _take(context, guest, submodule, trees, patch)
        await context.bundle.add(EDITS, patch)
    return paths


async def _take(context: Context, guest: Guest, top: str, trees: tuple[str, str], patch: Path) -> list[str]:
    """Adds one submodule's edits to the patch, and returns their paths."""
    supply, bench = context.parts, Workbench(context.workbench.folder / "edit", context.workbench.base)
    await asyncio.to_thread(bench.remove)
    bench.create()
    await supply.script(guest).save_edit(top, pack := bench.folder / "guest.pack")
    await bench.git.run("index-pack", "--stdin", "--strict", stdin=pack)
    root = await replace(bench.git, environment=IDENTITY).text("commit-tree", "-m", "Before", trees[0])
    bench = Workbench(bench.folder, root)
    edit = await bench.commit(trees[1], author=_AUTHOR, message="After\n")
    if edit is None:
        return []
    pointers = await new_pointers(bench.git, edit)
    await supply.take_content(guest, pointers.values())
    pointers = {path: pointer for path, pointer in pointers.items() if supply.gatherer.content.has(pointer)}
    for leak in await find_values(bench, edit, context.order.credentials, supply.files(pointers)):
        raise RunFailure(leak.code, leak.message)
    await supply.keep(pointers.values())
    prefixes = (f"--src-prefix=a/{top}/", f"--dst-prefix=b/{top}/")
    await bench.git.run("diff-tree", "-p", "--binary", *prefixes, *trees, into=(own := bench.folder / EDITS))
    with own.open("rb") as source, patch.open("ab") as target:
        await asyncio.to_thread(shutil.copyfileobj, source, target)
    return [posixpath.join(top, path.path) for path in edit.paths]
