"""The user's own repository: where it is, and the branch on which unproven work comes back to it."""

import asyncio
import os
import subprocess
from pathlib import Path

from taskcell.core.errors import BadInput, TaskcellError
from taskcell.core.result import Result
from taskcell.core.text import one_line
from taskcell.delivery.borrowing import borrowing
from taskcell.delivery.parts.handover import ARCHIVE, hand_over


def current_repository() -> Path:
    found = _git("rev-parse", "--show-toplevel")
    if found.returncode != 0:
        raise BadInput("this folder is in no git work tree; go to one, or name one with --repo")
    return Path(os.fsdecode(found.stdout.removesuffix(b"\n")))


def fetch_unproven(repository: str, result: Result) -> str:
    """The host delivers only proven work, under `taskcell/TASK`. This branch's name says what it is."""
    task, bundle = result.task, Path(result.bundle)
    branch = f"taskcell/unproven/{task}"
    fetched = _git(
        *("-C", repository, "-c", "fetch.fsckObjects=true", "fetch", "--quiet", "--no-tags"),
        *("--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc", str(bundle / "change.bundle")),
        f"refs/heads/taskcell/{task}:refs/heads/{branch}",
    )
    if fetched.returncode != 0:
        cause = one_line(fetched.stderr.decode(errors="replace"), 400)
        raise TaskcellError(f"the branch {branch} was not made: {cause}")
    if result.commit and (bundle / ARCHIVE).is_file():
        asyncio.run(_store_content(bundle, Path(repository), result.commit, branch))
    return branch


async def _store_content(bundle: Path, clone: Path, commit: str, branch: str) -> None:
    async with borrowing(clone) as git:
        await hand_over(bundle, git, commit, branch, clone)


def _git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=False)
