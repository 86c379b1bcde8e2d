"""Which protected paths a change touches. A rename is a deletion and an addition, so both ends count."""

import asyncio
import os
import posixpath
from collections.abc import Mapping, Sequence

from taskcell.core.reasons import Reason, ReasonCode
from taskcell.delivery.objects import SYMLINK, list_tree, read_starts
from taskcell.delivery.workbench import GITLINK, Change, ChangedPath, Workbench
from taskcell.policy.globs import PathPatterns
from taskcell.policy.protected import protected_paths
from taskcell.run.scrutiny.wording import some_of

_MAX_TARGET = 4096  # bytes, as in Linux
_MAX_HOPS = 40  # likewise


async def check_protection(
    bench: Workbench, change: Change, configured: Sequence[str], may_change: Sequence[str]
) -> tuple[tuple[Reason, ...], tuple[str, ...]]:
    """The reason, if there is one, and the protected paths that `may_change` let through."""
    links = await list_tree(bench.git, bench.base, lambda entry: entry.mode == SYMLINK)
    contents = await read_starts(bench.git, (link.object for link in links), _MAX_TARGET)
    targets = {link.path: os.fsdecode(contents[link.object]) for link in links}
    touched = await asyncio.to_thread(_touched, change.paths, configured, targets)
    permitted = PathPatterns.allowing(may_change)
    allowed, refused = [], []
    for path in touched:
        if permitted.matches(path.path, link=path.is_link):
            allowed.append(path.path)
        else:
            refused.append(f"{path.path} ({_what_happened(path)})")
    if not refused:
        return (), tuple(allowed)
    message = (
        f"The change touches what is protected: {some_of(refused)}. Such files steer CI, review, git, "
        "editors or agents, and passing checks say nothing about them. Review them yourself, or submit "
        "again with --may-change for each."
    )
    return (Reason(code=ReasonCode.PROTECTED_PATH, message=message),), tuple(allowed)


def _touched(
    paths: Sequence[ChangedPath], configured: Sequence[str], links: Mapping[str, str]
) -> list[ChangedPath]:
    protected = _follow_links(configured, links)
    everything = PathPatterns.guarding(["*", *configured])  # of submodules, unless the policy takes one out
    return [
        path
        for path in paths
        if (everything if GITLINK in (path.old_mode, path.new_mode) else protected).matches(
            path.path, link=path.is_link
        )
    ]


def _follow_links(configured: Sequence[str], links: Mapping[str, str]) -> PathPatterns:
    """If the base has `CLAUDE.md -> docs/notes.md`, to edit the second is to edit the first."""
    found: list[str] = []
    unfollowed = dict(links)
    for _ in range(_MAX_HOPS):
        protected = protected_paths(configured, found)
        reached = [path for path in unfollowed if protected.matches(path, link=True)]
        if not reached:
            break
        ends = (posixpath.join(posixpath.dirname(path), unfollowed.pop(path)) for path in reached)
        found += (end for end in map(posixpath.normpath, ends) if end.split("/")[0] not in ("", ".", ".."))
    return protected


def _what_happened(path: ChangedPath) -> str:
    kind = (
        "submodule " if GITLINK in (path.old_mode, path.new_mode) else "symlink " * (path.new_mode == SYMLINK)
    )
    if path.added or path.deleted:
        return kind + ("added" if path.added else "deleted")
    return kind + ("mode changed" if path.old_object == path.new_object else "changed")
