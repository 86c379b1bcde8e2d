"""Submodules and Git LFS content, which no guest gets."""

import dataclasses
import os
import tempfile
from collections.abc import Sequence
from typing import BinaryIO

from taskcell.delivery.git import GitError
from taskcell.delivery.objects import SYMLINK, list_tree, new_blob, read_starts, records, spool
from taskcell.delivery.workbench import GITLINK, Change, Workbench
from taskcell.run.scrutiny.wording import some_of

_POINTER = b"version https://git-lfs.github.com/spec/"


async def absences(workbench: Workbench) -> tuple[str, ...]:
    """Sentences for the submitter and the agent alike."""
    try:
        entries = await list_tree(workbench.git, workbench.base, lambda entry: entry.mode != SYMLINK)
        in_lfs = await _tracked(workbench, [entry.path for entry in entries if entry.mode != GITLINK])
    except GitError as error:
        return (f"Submodules and Git LFS content are never fetched, and git could not list them ({error}).",)
    sentences = []
    if submodules := [entry.path for entry in entries if entry.mode == GITLINK]:
        sentences.append(
            "Submodules are not checked out, so these folders are empty for the agent and the checks: "
            f"{some_of(submodules)}. Their code exists in other repositories; it is not missing from the "
            "project."
        )
    if in_lfs:
        sentences.append(
            "Git LFS content is not fetched, so the agent and the checks see only pointers in: "
            f"{some_of(in_lfs)}. Nothing is uploaded to LFS either, so those files are best left as they "
            "are."
        )
    return tuple(sentences)


async def lfs_notices(bench: Workbench, change: Change) -> tuple[str, ...]:
    written = {
        path.path: blob
        for path in change.paths
        if (blob := new_blob(path)) and blob != path.old_object and path.new_mode != SYMLINK
    }
    tracked = await _tracked(bench, list(written))
    starts = await read_starts(bench.git, (written[path] for path in tracked), len(_POINTER))
    moved = {path.old_object for path in change.paths}  # a renamed pointer still names what LFS has
    pointers = [path for path in tracked if starts[written[path]] == _POINTER and written[path] not in moved]
    contents = [path for path in tracked if starts[written[path]] not in (_POINTER, b"")]
    sentences = []
    if contents:
        sentences.append(
            f"The change writes real content where Git LFS expects a pointer: {some_of(contents)}. "
            "It is committed as plain git content; run `git add --renormalize` on it before you merge."
        )
    if pointers:
        sentences.append(
            f"The change writes Git LFS pointers: {some_of(pointers)}. Nothing was uploaded to LFS, so what "
            "they name may not exist; run `git lfs fetch` on the branch before you merge."
        )
    return tuple(sentences)


async def _tracked(bench: Workbench, paths: Sequence[str]) -> list[str]:
    """By the base's attributes: a pattern can make git very slow, so it gets none of a guest's."""

    def read(file: BinaryIO) -> list[str]:
        fields = records(file)
        return [path for path, _, value in zip(fields, fields, fields, strict=True) if value == "lfs"]

    with tempfile.TemporaryDirectory(dir=bench.folder, prefix="scrutiny-") as folder:
        git = dataclasses.replace(
            bench.git, environment={"GIT_INDEX_FILE": os.path.abspath(f"{folder}/index")}
        )
        await git.run("read-tree", bench.base)
        names = b"".join(os.fsencode(path) + b"\0" for path in paths)
        return await spool(git, ("check-attr", "--cached", "-z", "--stdin", "filter"), names, read)
