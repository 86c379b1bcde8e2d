"""Which attempt's change is taken, and why not the others'. Pure."""

from collections.abc import Collection, Sequence

from taskcell.core.attempts import AttemptRecord
from taskcell.run.attempts.entrant import Entrant


def candidates(entrants: Sequence[Entrant]) -> list[Entrant]:
    """In the order in which to try them: each proven change once, or else the one that came nearest.

    A tree that two attempts made gets no second try, which would be a rerun that the task did not allow.
    """
    ranked = sorted((each for each in entrants if each.record.size), key=_rank)
    trees: dict[str | None, Entrant] = {}
    for each in ranked:
        if each.record.proven:
            trees.setdefault(each.tree, each)
    return list(trees.values()) or ranked[:1]


def explained(
    entrants: Sequence[Entrant], chosen: Entrant | None, failed: Collection[str | None] = ()
) -> tuple[AttemptRecord, ...]:
    """`failed` are the trees that were proven, and then did not pass in the deciding run."""
    return tuple(
        each.record.model_copy(update={"chosen": each is chosen, "why": _why(each, chosen, failed)})
        for each in entrants
    )


def _rank(entrant: Entrant) -> tuple[int, ...]:
    record = entrant.record
    assert record.size, "only a change is ranked"
    nearness = not record.proven, -entrant.passed, len(record.reasons)
    return *nearness, record.size.lines, record.size.files, record.slot


def _why(entrant: Entrant, chosen: Entrant | None, failed: Collection[str | None]) -> str:
    record = entrant.record
    if record.size is None:
        return "it left no change" if record.seal_sha256 else "its bundle is missing or does not verify"
    if chosen is None:
        return "the task ended before a choice was made"
    if record.proven and entrant.tree in failed:
        return "it did not pass when it was checked again"
    if entrant is chosen:
        if not record.proven:
            return "none was proven, and it came nearest"
        return "it is the next smallest proven change" if failed else "it is the smallest proven change"
    if not record.proven:
        return "it was not proven"
    if _rank(entrant)[:-1] == _rank(chosen)[:-1]:
        return f"it is as small as attempt {chosen.record.slot}'s, which comes first"
    return f"it is larger than attempt {chosen.record.slot}'s"
