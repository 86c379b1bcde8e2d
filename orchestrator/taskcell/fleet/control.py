"""The only way from the API to an unfinished run. Everything that crosses it could cross a network."""

from collections.abc import AsyncIterator, Sequence
from typing import Protocol

from taskcell.core.approvals import Answer, Approval, Resolution
from taskcell.core.events.base import Entry
from taskcell.core.principal import Principal
from taskcell.core.visits import Pipe, Via, Visit
from taskcell.fleet.views import DoorView, PolicyView
from taskcell.policy.document import Policy


class Control(Protocol):
    """Each method takes a run in any state, since its state may change while the call is on its way."""

    async def expect(self, run: str) -> None:
        """It has just been put in its host's queue."""

    async def cancel(self, run: str, by: Principal) -> None:
        """Returns at once. Record it first, which is how a run that has not started hears of it."""

    async def wait(self, run: str) -> None:
        """Until the run's result is recorded."""

    def entries(self, run: str, start: int, *, follow: bool) -> AsyncIterator[Sequence[Entry]]:
        """The log in batches; with `follow`, until the result is recorded. An empty batch is a heartbeat."""

    async def blob(self, run: str, digest: str) -> bytes: ...

    async def approvals(self, run: str) -> Sequence[Approval]:
        """Those that wait for an answer, oldest first."""

    async def answer(self, run: str, approval: str, answer: Answer) -> Resolution: ...

    async def policy(self, run: str) -> PolicyView | None:
        """None unless the run is under way."""

    async def set_policy(
        self, run: str, policy: Policy, by: Principal, replaces: int | None = None
    ) -> PolicyView:
        """Raises `Conflict` unless the run is under way, or about to be, and at any version named."""

    async def door(self, run: str) -> DoorView | None:
        """None unless the run is under way."""

    async def ready(self, run: str) -> None:
        """Until its guest takes visitors. This and the rest raise `Conflict` if it never will."""

    async def visit(self, run: str, visit: Visit, pipe: Pipe, by: Principal, via: Via) -> None:
        """Until the visit has ended."""

    async def pause(self, run: str, by: Principal) -> None: ...

    async def resume(self, run: str, by: Principal) -> None: ...

    async def close(self, run: str, by: Principal, *, deliver: bool) -> None:
        """Returns once closing has begun."""
