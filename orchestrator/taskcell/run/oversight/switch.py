"""The policy switch: the one holder of a run's policy, approvals and budgets.

The gateway and the agent's bridge ask it what may happen. Only the worker's control interface calls `answer`
and `set_policy`; no service that a guest can open leads to either.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from taskcell.core.actions import Action
from taskcell.core.approvals import Answer, Approval, ApprovalOutcome, Resolution, Ruling
from taskcell.core.errors import Conflict, LogUnavailable, RunFailure
from taskcell.core.events.approval import PolicyChanged
from taskcell.core.events.lifecycle import Notice
from taskcell.core.journal import Journal
from taskcell.core.principal import Principal
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.result import TokenUse
from taskcell.policy.document import Policy
from taskcell.policy.grants import grant
from taskcell.policy.registries import Registries
from taskcell.policy.rules import Decision, Inspect, Rules
from taskcell.run.order import Order, Site
from taskcell.run.oversight.amendments import (
    require_discovered,
    require_entitled,
    require_same_vm,
    require_version,
)
from taskcell.run.oversight.approvals import Approvals
from taskcell.run.oversight.budgets import Budgets
from taskcell.run.oversight.halt import Halt
from taskcell.run.oversight.steps import Steps

logger = logging.getLogger(__name__)

WATCH_SECONDS = 15.0  # that a caller waits for connections to close, and for the guest to take up a mode

Watcher = Callable[[], Awaitable[None]]

_NEVER_ASK = "the policy sets approvals.ask to false"
_ENDED = "the run has ended"


class Switch:
    """Use it from the run's event loop, and `close` it before the verdict is made."""

    def __init__(
        self, order: Order, site: Site, journal: Journal, halt: Halt, registries: Registries
    ) -> None:
        self._order = order
        self._config = site.config
        self._journal = journal
        self._halt = halt
        self._registries = registries
        self.version = 1
        self.last_traffic = time.monotonic()  # through the gateway
        self.policy = order.policy
        self.rules = self._compile(order.policy)
        self._steps = Steps(halt)
        self._approvals = Approvals(order.task, order.run, journal, self._steps, lambda: self.version)
        self._budgets = Budgets(order.policy.limits, order.spec.timeout, halt)
        self._watchers: list[Watcher] = []
        self._telling: set[asyncio.Task[None]] = set()
        self._closed = False

    # For the gateway and the agent.

    def decide(self, action: Action) -> Decision:
        """What the policy in force says. A connection is judged as one whose requests nobody reads."""
        decision = self.rules.decide(action)
        return decision.opaque if isinstance(decision, Inspect) else decision

    async def permit(self, action: Action, decision: Decision | None = None) -> Ruling:
        """Whether the action may happen, waiting for an answer if the policy says to ask."""
        current = decision or self.decide(action)
        while not self._over:
            if current.effect != "ask":
                return Ruling(outcome=_outcome(current), why=current.why)
            if not self.policy.approvals.ask:
                return await self._approvals.decline(action, _NEVER_ASK)
            if ruling := await self._approvals.wait(action, current, self.policy.approvals.timeout):
                return ruling
            current = self.decide(action)
        return Ruling(outcome="cancelled", why=_ENDED)

    async def ask(self, action: Action, decision: Decision) -> ApprovalOutcome:
        return (await self.permit(action, decision)).outcome

    @contextmanager
    def watch(self, callback: Watcher) -> Iterator[None]:
        """Inside it, `callback` is awaited once each new version is in force. A failure halts the run."""
        self._watchers.append(callback)
        try:
            yield
        finally:
            self._watchers.remove(callback)

    def may_call_model(self) -> bool:
        """False once no token is left, and the run has then been halted."""
        return self._budgets.may_call_model()

    def spend_tokens(self, use: TokenUse) -> None:
        self._budgets.spend_tokens(use.total)

    def spend_egress(self, count: int) -> bool:
        self.last_traffic = time.monotonic()
        return self._budgets.spend_egress(count)

    # For whoever oversees the task.

    @property
    def pending(self) -> tuple[Approval, ...]:
        return self._approvals.pending

    async def answer(self, approval_id: str, answer: Answer) -> Resolution:
        """Raises `NotFound`, `Conflict` if it is settled, or `BadInput` if this answer may not decide it."""
        await self._await_watchers(await self._steps.run(lambda: self._answer(approval_id, answer)))
        return self._approvals.resolutions[approval_id]

    async def set_policy(self, policy: Policy, by: Principal, replaces: int | None = None) -> int:
        """Returns the new version once it is logged and in force, and the watchers have acted on it."""

        async def step() -> tuple[int, list[asyncio.Task[None]]]:
            self._require_running()
            require_version(self.version, replaces)
            require_same_vm(self._order.policy, policy)
            require_entitled(by, self.policy, policy, self._config.ceiling)
            admitted = self._config.admit(policy, self._order.spec)
            require_discovered(self.policy, admitted, self._registries)
            telling = await self._enact(admitted, by, None)
            return self.version, telling

        version, telling = await self._steps.run(step)
        await self._await_watchers(telling)
        return version

    # For the run itself.

    @property
    def approvals(self) -> tuple[Resolution, ...]:
        return tuple(self._approvals.resolutions.values())

    def start_clock(self) -> None:
        self._budgets.start_clock()

    def stop_clock(self) -> None:
        self._budgets.stop_clock()

    async def close(self) -> None:
        """Cancels what is pending. The switch writes nothing to the log afterwards."""

        async def step() -> None:
            self._approvals.withdraw_unasked()
            for approval in self.pending:
                with suppress(LogUnavailable):  # the run's next entry fails too
                    await self._approvals.settle(approval, "cancelled", _ENDED)

        self._closed = True
        self.stop_clock()
        await self._steps.run(step)
        for task in self._telling:
            task.cancel()
        await asyncio.gather(*self._telling, return_exceptions=True)

    async def _answer(self, approval_id: str, answer: Answer) -> list[asyncio.Task[None]]:
        if approval_id not in self._approvals.resolutions:
            self._require_running()
        approval = await self._approvals.check(approval_id, answer)
        # A grant only answers what the rules ask, and they ask nothing that the ceiling denies.
        granted = grant(self.policy, approval.action) if answer.choice == "task" else None
        async with self._approvals.answering(approval, answer):
            return await self._enact(granted, answer.principal, approval.id) if granted else []

    async def _enact(self, policy: Policy, by: Principal, approval: str | None) -> list[asyncio.Task[None]]:
        """Returns the watchers at work. They run outside the step, so a stalling guest delays no other."""
        rules = self._compile(policy)
        await self._journal.append(
            PolicyChanged(
                version=self.version + 1,
                policy=policy.model_dump(mode="json"),
                digest=policy.digest,
                principal=by,
                approval=approval,
            )
        )
        self.policy, self.rules, self.version = policy, rules, self.version + 1
        self._budgets.set_limits(policy.limits)
        telling = [asyncio.create_task(self._tell(watcher)) for watcher in self._watchers]
        for task in telling:
            self._telling.add(task)
            task.add_done_callback(self._telling.discard)
        self._approvals.withdraw_unasked()
        for pending in self.pending:
            await self._reconsider(pending, by)
        return telling

    async def _reconsider(self, approval: Approval, by: Principal) -> None:
        decision, version = self.decide(approval.action), f"policy version {self.version}"
        if decision.effect == "deny":
            await self._approvals.settle(approval, "rejected", f"{version} denies it")
        elif decision.effect == "allow":
            if approval.approver == "any" or by.kind == "person":
                await self._approvals.settle(approval, "allowed-once", f"{version} allows it")
        elif not self.policy.approvals.ask:
            await self._approvals.settle(approval, "unavailable", _NEVER_ASK)
        elif decision.approver != approval.approver:
            await self._approvals.settle(approval, "cancelled", f"{version} asks differently", again=True)

    async def _tell(self, watcher: Watcher) -> None:
        try:
            await watcher()
        except RunFailure as failure:
            self._halt.trigger(failure.reason)
        except Exception:
            logger.exception("run %s could not apply its new policy", self._order.run)
            message = "The host could not apply the new policy. See the server's log, and submit again."
            self._halt.trigger(Reason(code=ReasonCode.HOST_LOST, message=message))

    async def _await_watchers(self, telling: list[asyncio.Task[None]]) -> None:
        if telling and (await asyncio.wait(telling, timeout=WATCH_SECONDS))[1] and not self._closed:
            message = "The new policy is in force on the host, but the guest has not confirmed it yet."
            await self._journal.append(Notice(message=message))

    def _compile(self, policy: Policy) -> Rules:
        return Rules(policy, self._registries, self._config.ceiling)

    @property
    def _over(self) -> bool:
        return self._closed or self._halt.reason is not None

    def _require_running(self) -> None:
        if self._over:
            raise Conflict(f"Task {self._order.task} is ending, so it takes no more answers or policies.")


def _outcome(decision: Decision) -> ApprovalOutcome:
    return "allowed-once" if decision.effect == "allow" else "rejected"
