"""What a run takes over from its parent, and what it leaves for its own follow-ups."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from taskcell.core.errors import RunFailure
from taskcell.core.events import event_of
from taskcell.core.events.lineage import ParentAdopted
from taskcell.core.lineage import Turn
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.turns import TURN_ENTRIES, turns_in
from taskcell.core.units import MIB, format_size
from taskcell.delivery.workbench import Change
from taskcell.proof import read_entries
from taskcell.run.context import Context
from taskcell.run.dsh.sessions import History, session_lines
from taskcell.run.scrutiny.comparison import COMPARED, compare_calls
from taskcell.run.sealed import TURNS, SealedRun

MAX_HISTORY = 64 * MIB


@dataclass(frozen=True)
class Heritage:
    turns: tuple[Turn, ...] = ()
    change: Change | None = None  # which the work VM starts from
    history: History | None = None

    @property
    def commits(self) -> dict[int, str]:
        """By turn."""
        return {turn.number: turn.commit for turn in self.turns if turn.commit}


async def inherit(context: Context) -> Heritage:
    lineage, parent = context.order.base.lineage, context.order.parent
    if lineage is None:
        return Heritage()
    assert parent, "the worker has staged it"
    change = None
    async with context.halt.scope():
        turns, history = await asyncio.to_thread(_conversation, parent, lineage.parent.turn)
        if turns and turns[-1].commit:
            await context.parts.adopt(parent.folder)
            change = await parent.adopt(context.workbench, turns[-1].commit)
    heritage = Heritage(turns, change, history)
    context.workbench.onto = lineage.onto
    if turns and not context.order.spec.is_replay:
        context.findings.divergence = await asyncio.to_thread(_doubts, parent)
    await keep_turns(context, heritage.commits)
    blob = await context.journal.put_blob(history.file) if history else None
    await context.journal.append(
        ParentAdopted(parent=lineage.parent, turns=turns, history=blob, doubts=context.findings.divergence)
    )
    return heritage


async def require_progress(context: Context, change: Change) -> None:
    """An undelivered change may pass under other terms, but a branch gets no empty commit."""
    order, bench = context.order, context.workbench
    if order.spec.report or not bench.onto:
        return
    if change.tree == await bench.tree_of(bench.onto):
        raise RunFailure(
            ReasonCode.NO_CHANGE,
            f"The agent changed nothing further, so {order.branch} stays as it is. "
            "Read its last words in the log; for a question use --report.",
        )


async def keep_turns(context: Context, commits: Mapping[int, str]) -> None:
    """Before another turn starts, since its change will take their place in `change.bundle`."""
    if not commits:
        return
    bench = context.workbench
    refs = {f"refs/turns/{number}": commit for number, commit in commits.items()}
    updates = "".join(f"update {ref} {commit}\n" for ref, commit in refs.items())
    await bench.git.run("update-ref", "--stdin", stdin=updates.encode())
    await bench.git.run("bundle", "create", "-q", str(bench.folder / TURNS), *refs, f"^{bench.base}")
    await context.bundle.add(TURNS, bench.folder / TURNS)


def _doubts(parent: SealedRun) -> tuple[Reason, ...]:
    """Fresh checks settle every other reason, but not that the work came from a harness that lied. Blocks."""
    codes = {reason.code for reason in parent.verdict.reasons}
    if ReasonCode.HOST_LOST in codes:  # it was sealed with its log not yet compared
        events = ((entry.seq, event_of(entry)) for entry in read_entries(parent.folder, types=COMPARED))
        codes |= {reason.code for reason in compare_calls(events, parent.blob)}
    if ReasonCode.LOG_DIVERGENCE not in codes:
        return ()
    message = f"This builds on run {parent.verdict.run}, whose log is in doubt. Review the change yourself."
    return (Reason(code=ReasonCode.LOG_DIVERGENCE, message=message),)


def _conversation(parent: SealedRun, count: int) -> tuple[tuple[Turn, ...], History | None]:
    turns = tuple(turns_in(parent.events(TURN_ENTRIES))[:count])
    if not turns or (session := turns[-1].session) is None:
        return turns, None
    file = bytearray()
    lines = session_lines(session, parent.events(TURN_ENTRIES), parent.blob)
    for _, line in zip(range(1 + turns[-1].events), lines, strict=False):
        file += line + b"\n"
        if len(file) > MAX_HISTORY:
            raise RunFailure(
                ReasonCode.BUDGET_EXCEEDED,
                f"The conversation is longer than {format_size(MAX_HISTORY)}, and cannot be continued. "
                "Fork it at an earlier turn, or submit a new task.",
            )
    return turns, History(session, bytes(file), turns[-1].events)
