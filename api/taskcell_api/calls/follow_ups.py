"""Tasks that are built from an ended task's log."""

from collections.abc import Mapping, Sequence
from contextlib import aclosing

from pydantic import SecretStr

from taskcell.core.events import event_of
from taskcell.core.lineage import FollowUp, Parent, Turn
from taskcell.core.task import TaskSpec
from taskcell.core.turns import TURN_ENTRIES, turns_in
from taskcell.fleet.operations.parentage import inherited_fields, require_inheritable, stored_name
from taskcell_api.calls.binding import Calls, call
from taskcell_api.calls.couriers import collected
from taskcell_api.calls.logs import LogReader
from taskcell_api.calls.tasks import submitted
from taskcell_api.transport.connection import C
from taskcell_api.transport.messages import Request, path_of
from taskcell_api.wire import CallerView, PolicyView, StoredPolicyPage, TaskView

_Credentials = Mapping[str, SecretStr] | None
_Environment = Mapping[str, str] | None


class FollowUpCalls(Calls[C]):
    """Each new task has its parent's spec and policy. To change those, `submit` a spec with a `parent`."""

    @call
    async def resume(
        self, task: str, prompt: str, credentials: _Credentials = None, environment: _Environment = None
    ) -> TaskView:
        """Continue the conversation, on the same branch and pull request."""
        return await self._follow("resume", task, None, {"prompt": prompt}, credentials, environment)

    @call
    async def fork(
        self,
        task: str,
        prompt: str,
        credentials: _Credentials = None,
        environment: _Environment = None,
        *,
        turn: int | None = None,
    ) -> TaskView:
        """Continue from the end of that turn, or else of the latest, on a new branch."""
        return await self._follow("fork", task, turn, {"prompt": prompt}, credentials, environment)

    @call
    async def replay(
        self, task: str, credentials: _Credentials = None, environment: _Environment = None
    ) -> TaskView:
        """It needs no model key. It ends as `report` if it matched, or with the reason `replay_diverged`."""
        return await self._follow("replay", task, None, {}, credentials, environment)

    @call
    async def turns(self, task: str) -> Sequence[Turn]:
        """Oldest first, with those that it inherited."""
        view = await self._connection.ask(TaskView, Request("GET", path_of(task)))
        run, events = view.result.chosen if view.result else None, []
        async with aclosing(LogReader(self._connection, view.id, run, 0, False)) as log:
            while not isinstance(entry := await log.read(), TaskView):
                if entry.type in TURN_ENTRIES:
                    events.append(event_of(entry))
        return turns_in(events)

    async def _follow(
        self,
        kind: FollowUp,
        task: str,
        turn: int | None,
        fields: Mapping[str, object],
        credentials: _Credentials,
        environment: _Environment,
    ) -> TaskView:
        from taskcell.core.documents import from_flags  # loads yaml

        over = self._connection
        earlier = await collected(over, await over.ask(TaskView, Request("GET", path_of(task))))
        parent = from_flags(Parent, {"kind": kind, "task": earlier.id, "turn": turn})
        spec = from_flags(TaskSpec, {**inherited_fields(earlier, parent), **fields})
        request = Request("GET", f"{path_of(earlier.id)}/policy", {"submitted": 1})
        policy = (await over.ask(PolicyView, request)).policy
        stored = await over.every(StoredPolicyPage, Request("GET", "/policies"), lambda page: page.policies)
        if (name := stored_name(policy, stored)) is None:
            caller = await over.ask(CallerView, Request("GET", "/caller"))
            require_inheritable(earlier, policy, caller.principal.name)
        return await submitted(over, spec, name or policy, credentials, environment)
