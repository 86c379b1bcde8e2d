"""Submodules and LFS content that no guest gets: what is said of them, and when they stop a proof."""

from collections.abc import Iterable, Iterator

from taskcell.core.reasons import Reason, ReasonCode
from taskcell.delivery.parts.inventory import Gap, Inventory
from taskcell.delivery.workbench import Change
from taskcell.run.scrutiny.wording import some_of

_CAUSES = 3  # that one sentence gives
_ABSENCES = {
    "submodule": "These submodules could not be fetched, so their folders are empty for the agent and the "
    "checks, though their code exists in other repositories",
    "lfs": "Git LFS content could not be fetched, so the agent and the checks see only pointers in",
    "unknown": "Git could not list the submodules and LFS files of",
}


def absences(base: Inventory) -> tuple[str, ...]:
    """Sentences for the submitter and the agent alike."""
    kinds = ((words, [gap for gap in base.gaps if gap.kind == kind]) for kind, words in _ABSENCES.items())
    return tuple(f"{words}: {_explained(gaps)}." for words, gaps in kinds if gaps)


def briefing(base: Inventory) -> tuple[str, ...]:
    """For the agent."""
    if not (paths := [each.path for each in base.submodules if each.bench]):
        return absences(base)
    edits = f"These are submodules, and no edit inside one is checked or delivered: {some_of(paths)}."
    return (edits, *absences(base))


def unchecked(base: Inventory, after: Inventory) -> Iterator[Reason]:
    """Whoever merges the change could get content there that the checks never saw."""
    known = set(base.gaps)
    if gaps := [gap for gap in after.gaps if gap not in known]:
        yield Reason(
            code=ReasonCode.CONTENT_MISSING,
            message=f"The change points at content that the host does not have, so no check saw it: "
            f"{_explained(gaps)}. Make it available and submit again, or review it yourself.",
        )


def plain_content(after: Inventory, change: Change) -> Iterator[str]:
    written = {path.path for path in change.paths if path.new_object != path.old_object}
    if paths := [path for path in after.plain if path in written]:
        yield (
            f"The change writes real content where Git LFS expects a pointer: {some_of(paths)}. "
            "It is committed as plain git content; run `git add --renormalize` on it before you merge."
        )


def _explained(gaps: Iterable[Gap]) -> str:
    causes: dict[str, list[str]] = {}
    for gap in gaps:
        causes.setdefault(gap.why, []).append(gap.path)
    named = [f"{some_of(paths)} ({why})" for why, paths in list(causes.items())[:_CAUSES]]
    others = [path for paths in list(causes.values())[_CAUSES:] for path in paths]
    return "; ".join([*named, *([some_of(others)] if others else [])])
