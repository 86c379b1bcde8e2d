"""A run again, from its logged prompts and model responses. Its report says whether it went the same way."""

import asyncio
import textwrap
from contextlib import AsyncExitStack

from taskcell.core.errors import RunFailure
from taskcell.core.events.lineage import ReplayDiverged, TurnPrompted
from taskcell.core.lineage import Turn
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.result import TokenUse
from taskcell.core.text import one_line
from taskcell.core.turns import TURN_ENTRIES, turns_in
from taskcell.run.context import Context
from taskcell.run.lineage.heritage import Heritage, inherit
from taskcell.run.lineage.recording import Recording
from taskcell.run.scrutiny.wording import some_of
from taskcell.run.sealed import SealedRun
from taskcell.run.work import start_agent, take_turn

_AGENTS_OWN = {ReasonCode.AGENT_FAILED, ReasonCode.MODEL_UNAVAILABLE}
# The recorded agent was stopped from outside, at a moment that no replay can hit.
_INTERRUPTIONS = {
    ReasonCode.TIMEOUT,
    ReasonCode.CANCELLED,
    ReasonCode.BUDGET_EXCEEDED,
    ReasonCode.VM_FAILED,
    ReasonCode.HOST_LOST,
}


async def replay(context: Context) -> None:
    """It goes on after a difference, to show whether the tree comes out the same. It runs no checks."""
    parent = context.order.parent
    assert parent, "the worker has staged it"
    try:
        context.findings.statement = await _Replay(context, parent).run(await inherit(context))
    except RunFailure:
        context.findings.statement = ""  # the agent's last words are not the report
        raise
    finally:
        context.findings.tokens = TokenUse()  # no provider was asked


class _Replay:
    def __init__(self, context: Context, parent: SealedRun) -> None:
        self._context = context
        self._parent = parent
        self._endings = {reason.code for reason in parent.verdict.reasons}
        self._first: ReplayDiverged | None = None

    async def run(self, heritage: Heritage) -> str:
        context = self._context
        script = await asyncio.to_thread(self._script)
        recording = await asyncio.to_thread(Recording, self._parent, self._diverge)
        async with AsyncExitStack() as work_vm:
            agent, session, _ = await start_agent(context, work_vm, heritage, recording)
            for tries, (turn, prompt) in enumerate(script, 1):
                try:
                    await take_turn(context, session, agent, prompt, tries)
                except RunFailure as failure:
                    if failure.reason.code not in _AGENTS_OWN:
                        raise
                    if tries < len(script) or not self._endings & (_AGENTS_OWN | _INTERRUPTIONS):
                        await self._stopped(turn, recording, failure)
                    break
                if tries == len(script) and self._endings & _AGENTS_OWN:
                    where = f"the agent finished turn {turn.number}, in which it had failed"
                    await self._diverge(ReplayDiverged(where=where))
                if tries < len(script) and (paths := await self._differing(turn, heritage)):
                    await self._diverge(ReplayDiverged(where=f"turn {turn.number} left another {paths}"))
        if unasked := recording.unasked:
            where = f"the agent ended without making model call {unasked[0]}"
            await self._diverge(ReplayDiverged(where=where, call=unasked[0]))
        if paths := await self._differing(script[-1][0], heritage):
            await self._diverge(ReplayDiverged(where=f"the final tree has another {paths}"))
        return self._report(recording, paths)

    def _script(self) -> list[tuple[Turn, str]]:
        parent = self._parent
        turns = turns_in(parent.events(TURN_ENTRIES), with_scratch=True)
        own = [turn for turn in turns if turn.run == parent.verdict.run]
        prompted = (event for event in parent.events({TurnPrompted.type}) if isinstance(event, TurnPrompted))
        return [(turn, parent.blob(each.prompt).decode()) for turn, each in zip(own, prompted, strict=False)]

    async def _stopped(self, turn: Turn, recording: Recording, failure: RunFailure) -> None:
        how = (
            "asked for more model calls than were recorded"
            if recording.ran_out
            else f"failed: {failure}".rstrip(".")
        )
        await self._diverge(ReplayDiverged(where=f"in turn {turn.number} the agent {one_line(how, 400)}"))

    async def _differing(self, turn: Turn, heritage: Heritage) -> str:
        """Some of the paths at which the tree is not as that turn left it."""
        bench, change = self._context.workbench, self._context.findings.change or heritage.change
        if (change.tree if change else None) == turn.tree:
            return ""
        await self._parent.adopt(bench)
        sides = turn.commit or bench.base, change.commit if change else bench.base
        names = await bench.git.text("diff-tree", "-r", "-z", "--name-only", "--no-renames", *sides)
        return some_of(names.split("\0")[:-1])

    async def _diverge(self, divergence: ReplayDiverged) -> None:
        if self._first:
            return
        self._first = divergence
        await self._context.journal.append(divergence)
        message = (
            f"The replay diverged from run {self._parent.verdict.run}: {divergence.where}. "
            "Read report.md, or the log's replay.diverged entry."
        )
        self._context.findings.divergence = (Reason(code=ReasonCode.REPLAY_DIVERGED, message=message),)

    def _report(self, recording: Recording, paths: str) -> str:
        run, first, served = self._parent.verdict.run, self._first, recording.served
        parts = [f"The replay of run {run} " + (f"diverged: {first.where}." if first else "matched.")]
        if first and first.diff:
            parts += ["The recording (-) and the replay (+):", textwrap.indent(first.diff, "    ")]
        tree = f"differs in {paths}" if paths else "is the same"
        parts.append(f"Model calls answered from the log: {served}. The final tree {tree}.")
        if cut := ", ".join(sorted(self._endings & _INTERRUPTIONS)):
            parts.append(f"The recorded run was cut short ({cut}), at a moment that a replay cannot repeat.")
        return "\n\n".join(parts) + "\n"
