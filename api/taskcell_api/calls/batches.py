"""Submitting many tasks at once, and seeing how they fare."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import SecretStr

from taskcell.core.errors import BadInput
from taskcell.core.task import TaskSpec
from taskcell.fleet.views import MAX_BATCH, RunList, RunView, TaskList
from taskcell.policy.document import Policy
from taskcell_api.calls.binding import Calls, call
from taskcell_api.calls.couriers import all_sent_off
from taskcell_api.calls.tasks import settings_for, submission_body
from taskcell_api.transport.connection import SLOW, C, Connection
from taskcell_api.transport.messages import Request
from taskcell_api.wire import TaskView


@dataclass(frozen=True)
class BatchTask:
    """The arguments of `submit`, for one task of many."""

    spec: TaskSpec
    policy: Policy | str | None = None
    credentials: Mapping[str, SecretStr] = field(default_factory=dict)
    idempotency_key: str | None = None
    priority: int = 0


class BatchCalls(Calls[C]):
    @call
    async def submit_many(
        self, tasks: Sequence[BatchTask], environment: Mapping[str, str] | None = None
    ) -> Sequence[TaskView]:
        """Queues all of them, in this order, or none. The refusal of one starts with `tasks[N]: `, from 0."""
        if not 0 < len(tasks) <= MAX_BATCH:
            raise BadInput(f"a batch has 1 to {MAX_BATCH} tasks, and this one has {len(tasks)}")
        settings = await settings_for(self._connection, environment)
        keys = [task.idempotency_key or secrets.token_hex(16) for task in tasks]  # so it is safe to repeat

        async def post(over: Connection[Any], specs: Sequence[TaskSpec]) -> Sequence[TaskView]:
            bodies = [
                submission_body(spec, task.policy, task.credentials, settings, task.priority)
                | {"idempotency_key": key}
                for spec, task, key in zip(specs, tasks, keys, strict=True)
            ]
            request = Request("POST", "/batches", fields={"tasks": bodies}, silence=SLOW)
            return (await over.ask(TaskList, request)).tasks

        await self._connection.ensure_server(with_my_settings=True)
        return await all_sent_off(self._connection, [task.spec for task in tasks], post)

    @call
    async def runs_of(self, tasks: Sequence[str]) -> Sequence[RunView]:
        """Of up to 100 tasks, by their whole ids. A task has ended when all of its runs have."""
        request = Request("GET", "/runs", {"tasks": ",".join(tasks) or None})
        return (await self._connection.ask(RunList, request)).runs
