"""The agent's work: the checks on the base, then its tries, each checked afresh."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path

from taskcell.core.checks import Standing
from taskcell.core.errors import RunFailure
from taskcell.core.events import event_of
from taskcell.core.events.lifecycle import CommandFinished, Notice, PhaseStarted
from taskcell.core.events.lineage import TurnPrompted
from taskcell.core.reasons import ReasonCode
from taskcell.core.text import one_line
from taskcell.delivery.workbench import Change
from taskcell.proof import read_blob, read_entries
from taskcell.run.agents import Agent, open_agent, warmup_for
from taskcell.run.checks import Examiner
from taskcell.run.citations import bad_citations, citations_in
from taskcell.run.context import Context
from taskcell.run.dsh.profile import offer_language_servers
from taskcell.run.guests.run_vm import RunVm, open_vm
from taskcell.run.guests.standby import Standby
from taskcell.run.keeping import keep_change
from taskcell.run.lineage.heritage import Heritage, inherit, keep_turns, require_progress
from taskcell.run.lineage.recording import Recording
from taskcell.run.prompts import broken_setup_remark, follow_up_remarks, further_prompt, opening_prompt
from taskcell.run.sandbox.door import Door
from taskcell.run.scrutiny import divergence
from taskcell.run.scrutiny.missing import briefing
from taskcell.run.taking import salvage, take_change
from taskcell.run.verdict import check_faults


async def do_work(context: Context, door: Door) -> None:
    """Leaves the agent's change, its last words and what the checks showed in the findings.

    A run whose agent may try again has room for a check VM beside its work VM, and uses it from the start.
    """
    spec, findings = context.order.spec, context.findings
    retries = spec.retries if spec.check and not (spec.command or spec.report) else 0
    heritage = await inherit(context)
    examiner = await Examiner.of(context)
    if not retries:
        await examiner.begin(heritage.change)

    async with _comparing_log(context), AsyncExitStack() as work_vm:
        # The turn waits for both, so no model is paid for a task whose checks cannot start.
        async with context.halt.alongside(examiner.check_base) if retries else nullcontext():
            agent, vm, remarks = await start_agent(context, work_vm, heritage)
        prompt, commits = opening_prompt(spec, [*briefing(context.parts.base), *remarks]), heritage.commits
        await work_vm.enter_async_context(door.opened(context, vm))
        for tries in range(1, retries + 2):
            async with Standby(context) if retries else nullcontext() as standby:
                change = await take_turn(context, vm, agent, prompt, tries)
                if tries > retries:
                    await work_vm.aclose()  # no turn can follow
                if change is None or spec.report:
                    break
                await examiner.check(change, standby)
            if tries > retries or not (failures := await _failures(context, examiner)):
                break
            await _send_back(context, change, tries)
            commits[len(heritage.turns) + tries] = change.commit
            await keep_turns(context, commits)
            prompt = further_prompt(failures, retries + 1 - tries)

    if spec.report:
        async with context.halt.scope():
            cited = citations_in(findings.statement)
            findings.bad_citations = await bad_citations(cited, context.parts, heritage.change)


@asynccontextmanager
async def _comparing_log(context: Context) -> AsyncIterator[None]:
    """However the agent ends, since its change is kept and a follow-up can deliver it."""
    try:
        yield
    finally:
        if not context.order.spec.command:
            context.findings.divergence += await divergence(context)


async def start_agent(
    context: Context, work_vm: AsyncExitStack, heritage: Heritage, recording: Recording | None = None
) -> tuple[Agent, RunVm, list[str]]:
    """With what the agent should be told of the work tree that it has inherited."""
    order = context.order
    await context.journal.append(PhaseStarted(phase="start"))

    async def start() -> tuple[Agent, RunVm, list[str]]:
        async with AsyncExitStack() as trial:
            agent = await trial.enter_async_context(open_agent(context, heritage.history, recording))
            opening = open_vm(
                context, "work", heritage.change, warmup=warmup_for(order), services=agent.services
            )
            vm = await trial.enter_async_context(opening)
            async with context.halt.scope():
                await agent.start(vm)  # before any of the repository's code can reach for the bridge
            # On the setup layer, a failure may be the layer's doing and not the change's.
            mendable = heritage.change is not None and not context.layers.on_trial
            broken = await set_up(context, vm, mendable=mendable)
            work_vm.push_async_exit(trial.pop_all())
        return agent, vm, broken

    agent, vm, broken = await context.layers.falling_back(start)
    remarks = follow_up_remarks(
        order.base.lineage.asked if order.base.lineage else (),
        remembered=heritage.history is not None and not order.spec.command,
        changed=heritage.change is not None,
    )
    return agent, vm, [*remarks, *broken]


async def set_up(context: Context, vm: RunVm, *, mendable: bool = False) -> list[str]:
    """From its end on, the agent phase's rules hold, and whatever changes is part of the change.

    A `mendable` failure may be the very thing that the agent is asked to fix, so it is returned, in words.
    """
    broken = []
    async with context.halt.scope():
        await offer_language_servers(vm.guest, context.order.spec.language_servers)
    if context.order.spec.setup or context.order.spec.services:
        await context.journal.append(PhaseStarted(phase="setup"))
    try:
        await vm.run_setup()
    except RunFailure as failure:
        if not mendable or failure.reason.code is not ReasonCode.SETUP_FAILED:
            raise
        broken = await asyncio.to_thread(_broken_setup, context.site.home.bundle(context.order.run))
    async with context.halt.scope():
        await vm.workspace.mark()
        await context.parts.mark(vm.guest)
    await vm.gate.enter("agent")
    return broken


def _broken_setup(folder: Path) -> list[str]:
    events = map(event_of, read_entries(folder, types={CommandFinished.type}))
    results = [event.result for event in events if isinstance(event, CommandFinished)]
    return [broken_setup_remark(last.command, read_blob(folder, last.output)) for last in results[-1:]]


async def take_turn(context: Context, vm: RunVm, agent: Agent, prompt: str, tries: int) -> Change | None:
    """Returns the change if the turn made a new one. Undoing everything leaves the last one standing."""
    await context.journal.append(PhaseStarted(phase="agent"))
    told = await context.journal.put_blob(prompt.encode(errors="replace"))
    await context.journal.append(TurnPrompted(prompt=told))
    try:
        await agent.work(vm, prompt)
        async with context.halt.scope():
            change = await take_change(context, vm)
    except RunFailure:
        await salvage(context, vm, tries)
        raise
    if change:
        await require_progress(context, change)
        await keep_change(context, change, tries)
    return change


async def _failures(context: Context, examiner: Examiner) -> list[tuple[str, bytes]]:
    """Each command that failed on the change, in a sentence, with its output."""
    failed = [
        (outcome.after.result, outcome.why)
        for outcome in context.findings.examination.checks
        if outcome.after and outcome.standing is Standing.FAILED
    ]
    if examiner.broken_setup:
        failed = [(examiner.broken_setup, "is the setup, and fails on your change")]
    folder = context.site.home.bundle(context.order.run)
    return [
        (
            f"`{one_line(result.command, 400)}` {why}.",
            await asyncio.to_thread(read_blob, folder, result.output),
        )
        for result, why in failed
    ]


async def _send_back(context: Context, change: Change, tries: int) -> None:
    which = f"The last change to be checked was {change.commit[:12]}, from try {tries}."
    context.findings.setbacks = tuple(
        reason.model_copy(update={"message": f"{which} {reason.message}"})
        for reason in check_faults(context.findings.examination)
    )
    await context.journal.append(
        Notice(message=f"The checks failed on try {tries}, so the agent tries again.")
    )
