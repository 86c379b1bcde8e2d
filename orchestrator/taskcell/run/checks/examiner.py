"""Takes a task's checks through their stages, and keeps the findings true at every step."""

import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from taskcell.core.checks import CheckOutcome, Listing, Stage, Standing
from taskcell.core.errors import RunFailure
from taskcell.core.events.lifecycle import Notice, PhaseStarted
from taskcell.core.reasons import ReasonCode
from taskcell.core.result import CommandResult
from taskcell.core.text import one_line
from taskcell.delivery.git import GitError
from taskcell.delivery.workbench import Change
from taskcell.policy.footing import Footing
from taskcell.policy.globs import PathPatterns
from taskcell.run.checks.comparing import Licence
from taskcell.run.checks.restoring import Restoration, plan_restoration
from taskcell.run.checks.running import CheckVm, SetupBroke, check_vm
from taskcell.run.checks.standing import Observed, Terms
from taskcell.run.checks.survey import Survey, survey
from taskcell.run.context import Context
from taskcell.run.guests.standby import Standby

# A hang may be the very bug to be fixed, so the base's checks get only a share of the task's time.
_BASE_SHARE = 1 / 3
_LEAST_SECONDS = 10.0
_CANNOT_START = (126, 127)


async def examine(context: Context) -> None:
    """Judges the findings' change as it stands, with no agent."""
    if change := context.findings.change:
        examiner = await Examiner.of(context)
        await examiner.begin()
        await examiner.check(change)


class Examiner:
    def __init__(self, context: Context, found: Survey) -> None:
        self.broken_setup: CommandResult | None = None  # on the change that was checked last
        self._context = context
        self._spec = context.order.spec
        self._survey = found
        self._may_change = PathPatterns.allowing(self._spec.may_change)
        self._before: list[Observed] = []

    @classmethod
    async def of(cls, context: Context) -> "Examiner":
        """Nothing has been run yet."""
        order = context.order
        async with _reading_git(context):
            found = await survey(context.workbench, order.spec, Footing(order.policy.paths.footing))
        examiner = cls(context, found)
        if order.spec.check:
            examiner._revise(checks=tuple(map(_unfinished, order.spec.check)))
        return examiner

    async def begin(self, inherited: Change | None = None) -> None:
        """Runs the checks on the base, as a phase of their own.

        A report's checks run on what it is about, which is the `inherited` change if there is one.
        """
        if self._spec.check:
            await self._context.journal.append(PhaseStarted(phase="baseline"))
            await (self._check_for_report(inherited) if self._spec.report else self.check_base())

    async def check(self, change: Change, standby: Standby | None = None) -> None:
        if not self._spec.check:
            return
        context, self.broken_setup = self._context, None
        untested = not self._survey.test_files and not any(seen.cases for seen in self._before)
        async with _reading_git(context):
            plan = await plan_restoration(
                context.workbench, self._survey, change, self._may_change, untested=untested
            )
        self._revise(on_purpose=Listing.of({*plan.on_purpose, *context.findings.allowed}))
        licence = Licence(self._spec.may_change, self._survey.test_files, used=bool(plan.on_purpose))
        all_terms = [
            Terms(command, before, self._spec.known_failure, licence, not self._survey.steers_junit)
            for command, before in zip(self._spec.check, self._before, strict=True)
        ]
        await context.journal.append(PhaseStarted(phase="check"))
        afters = await self._check_change(change, all_terms, standby)
        if plan.entries and all(outcome.standing.counts for outcome in context.findings.examination.checks):
            await self._check_restored(change, plan, list(zip(all_terms, afters, strict=True)))

    async def check_base(self) -> None:
        """Raises `RunFailure` if the checks or setup cannot work there."""
        allowed = min(self._spec.timeout, self._context.order.policy.limits.time or self._spec.timeout)
        async with self._vm("base", None) as vm:
            deadline = time.monotonic() + allowed * _BASE_SHARE
            for at, command in enumerate(self._spec.check):
                seen = await vm.run_once(command, max(deadline - time.monotonic(), _LEAST_SECONDS))
                self._before.append(seen)
                self._amend(at, before=seen.run)
                self._require_start(seen.run.result)

    async def _check_for_report(self, inherited: Change | None) -> None:
        """A report changes nothing, so the results of what it starts from are its own."""
        licence = Licence((), (), used=False)
        all_terms = [Terms(command, None, self._spec.known_failure, licence) for command in self._spec.check]
        if inherited:
            await self._check_change(inherited, all_terms)
            return
        async with self._vm("change", None) as vm:
            for at, terms in enumerate(all_terms):
                seen = await vm.run(terms)
                self._require_start(seen.run.result)
                self._amend(at, **dict(terms.outcome(seen)))

    async def _check_change(
        self, change: Change, all_terms: list[Terms], standby: Standby | None = None
    ) -> list[Observed]:
        afters = []
        try:
            async with self._vm("change", change, standby) as vm:
                for at, terms in enumerate(all_terms):
                    afters.append(await vm.run(terms))
                    self._amend(at, **dict(terms.outcome(afters[-1])))
        except SetupBroke as broke:
            self.broken_setup = broke.result
            for at in range(len(all_terms)):
                self._amend(
                    at, standing=Standing.FAILED, why="could not run, because the change breaks setup"
                )
        return afters

    async def _check_restored(
        self, change: Change, plan: Restoration, passed: list[tuple[Terms, Observed]]
    ) -> None:
        context = self._context
        due = {
            at: pair for at, pair in enumerate(passed) if not self._survey.awaits_its_tests(pair[0].command)
        }
        if not due:
            return
        for at in due:
            self._amend(at, standing=Standing.UNFINISHED, why="was not confirmed on the base's footing")
        self._revise(restored=(paths := Listing.of(plan.entries)))
        only_tests = all(map(self._survey.is_test, plan.entries))
        async with _reading_git(context):
            restored = await plan.commit(context.workbench, change)

        def confirm(at: int, seen: Observed) -> None:
            terms, after = due[at]
            self._amend(at, **dict(terms.confirmed(after, seen, only_tests=only_tests)))

        if restored is None and not any(map(self._deserves_another_run, self._before)):
            for at in due:  # with its footing put back, the change is the base, which has been run
                confirm(at, self._before[at])
            return
        await context.journal.append(Notice(message=f"Checking again with the base's {paths.phrase(3)}"))
        try:
            async with self._vm("restored", restored) as vm:
                for at, (terms, _) in due.items():
                    confirm(at, await vm.run(terms))
        except SetupBroke:
            why = "passes only on the change's footing; on the base's, setup fails"
            for at in due:
                self._amend(at, standing=Standing.WEAKENED, why=why)

    def _deserves_another_run(self, before: Observed) -> bool:
        result = before.run.result
        return result.timed_out or (self._spec.reruns > 0 and not result.passed)

    def _require_start(self, result: CommandResult) -> None:
        programs = self._survey.reaches[result.command].programs
        if result.exit_code in _CANNOT_START and not any(map(self._may_change.matches, programs)):
            raise RunFailure(
                ReasonCode.SETUP_FAILED,
                f"`{one_line(result.command, 80)}` cannot start on the base (exit code {result.exit_code}), "
                "so the agent was not run. "
                "Correct --check, or install what it needs with --setup or --prepare. "
                "If the task is to create it, name its file in --may-change, or end it with `|| exit 1`.",
            )

    def _vm(
        self, stage: Stage, change: Change | None, standby: Standby | None = None
    ) -> AbstractAsyncContextManager[CheckVm]:
        return check_vm(self._context, stage, change, standby, ask_pytest=not self._survey.steers_junit)

    def _amend(self, at: int, **fields: object) -> None:
        checks = list(self._context.findings.examination.checks)
        checks[at] = checks[at].model_copy(update=fields)
        self._revise(checks=tuple(checks))

    def _revise(self, **fields: object) -> None:
        findings = self._context.findings
        findings.examination = findings.examination.model_copy(update=fields)


def _unfinished(command: str) -> CheckOutcome:
    return CheckOutcome(command=command, standing=Standing.UNFINISHED, why="did not run on a change")


@asynccontextmanager
async def _reading_git(context: Context) -> AsyncIterator[None]:
    try:
        async with context.halt.scope():
            yield
    except GitError as error:
        message = (
            f"What the checks rest on could not be read ({error}). Check the repository with `git fsck`."
        )
        raise RunFailure(ReasonCode.SETUP_FAILED, message) from None
