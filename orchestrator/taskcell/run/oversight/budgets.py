"""What a run may spend: tokens, bytes through the gateway, and time. Going over halts it."""

import asyncio

from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.units import format_duration, format_size
from taskcell.policy.document import Limits
from taskcell.run.oversight.halt import Halt


class Budgets:
    def __init__(self, limits: Limits, timeout: float, halt: Halt) -> None:
        self._limits = limits
        self._timeout = timeout
        self._halt = halt
        self._tokens = 0
        self._egress = 0
        self._started: float | None = None
        self._alarm: asyncio.TimerHandle | None = None

    def set_limits(self, limits: Limits) -> None:
        """What has been spent still counts, so a lower limit may halt the run at once."""
        self._limits = limits
        self.spend_tokens(0)
        self.spend_egress(0)
        self._set_alarm()

    def may_call_model(self) -> bool:
        """Any call costs a token at least."""
        return self._within_tokens(self._tokens + 1)

    def spend_tokens(self, count: int) -> None:
        self._tokens += count
        self._within_tokens(self._tokens)

    def spend_egress(self, count: int) -> bool:
        self._egress += count
        limit = self._limits.egress
        if limit is None or self._egress <= limit:
            return True
        self._exceeded(
            f"The task moved more than its {format_size(limit)} over the network. "
            "Raise limits.egress in --policy."
        )
        return False

    def start_clock(self) -> None:
        self._started = asyncio.get_running_loop().time()
        self._set_alarm()

    def stop_clock(self) -> None:
        self._started = None
        self._set_alarm()

    def _within_tokens(self, count: int) -> bool:
        limit = self._limits.tokens
        if limit is None or count <= limit:
            return True
        self._exceeded(
            f"The task has used {self._tokens:,} tokens, and may use {limit:,}. "
            "Raise limits.tokens in --policy."
        )
        return False

    def _exceeded(self, message: str) -> None:
        self._halt.trigger(Reason(code=ReasonCode.BUDGET_EXCEEDED, message=message))

    def _set_alarm(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        if self._started is None:
            return
        seconds, fix = self._timeout, "Submit it again with a longer --timeout."
        if self._limits.time is not None and self._limits.time <= seconds:
            both = ", and --timeout too" if self._limits.time == seconds else ""
            seconds, fix = self._limits.time, f"Raise limits.time in --policy{both}."
        message = f"The task ran past its {format_duration(seconds)}. {fix}"
        reason = Reason(code=ReasonCode.TIMEOUT, message=message)
        loop, deadline = asyncio.get_running_loop(), self._started + seconds
        if deadline <= loop.time():
            self._halt.trigger(reason)
        else:
            self._alarm = loop.call_at(deadline, self._halt.trigger, reason)
