"""Submitting tasks, and seeing them to their end."""

import re
import secrets
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from pydantic import SecretStr

from taskcell.core.errors import BadInput
from taskcell.core.ids import IDEMPOTENCY_KEY
from taskcell.core.task import TaskSpec
from taskcell.fleet.environment import settings_of
from taskcell.policy.document import Policy
from taskcell_api.calls.binding import Calls, call, stream
from taskcell_api.calls.couriers import collected, sent_off
from taskcell_api.transport.connection import C, Connection
from taskcell_api.transport.messages import Request, path_of
from taskcell_api.wire import Accepted, CallerView, State, TaskPage, TaskView


class TaskCalls(Calls[C]):
    @call
    async def submit(
        self,
        spec: TaskSpec,
        policy: Policy | str | None = None,
        credentials: Mapping[str, SecretStr] | None = None,
        environment: Mapping[str, str] | None = None,
        *,
        idempotency_key: str | None = None,
        priority: int = 0,
    ) -> TaskView:
        """A local `spec.repo` must be an absolute path. `credentials` go by their variables' names.

        A `policy` that is text names a stored one. A fleet is sent a local repository as an upload.
        The proxies, CAs and package indexes that `environment` sets replace the server's own, for this task.
        A repeat with the same `idempotency_key` gives the same task. Within a project, a higher `priority`
        starts first.
        """
        return await submitted(
            self._connection, spec, policy, credentials, environment, idempotency_key, priority
        )

    @call
    async def get(self, task: str) -> TaskView:
        return await _view(self._connection, task, wait=0)

    @call
    async def wait(self, task: str, *, collect: bool = True) -> TaskView:
        """Returns when the task has its result, and that has been collected."""
        view = await finished(self._connection, task)
        return await collected(self._connection, view) if collect else view

    @call
    async def collect(self, task: str | TaskView) -> TaskView:
        """Bring a finished task's bundle here from a fleet, verify it, and make the branch of an upload.

        It does each once. With the local server there is nothing to bring.
        """
        view = await _view(self._connection, task, wait=0) if isinstance(task, str) else task
        return await collected(self._connection, view)

    @call
    async def cancel(self, task: str) -> TaskView:
        """Returns at once; `wait` gives the result. A finished task is left as it is."""
        return await self._connection.ask(TaskView, Request("POST", f"{path_of(task)}/cancel"))

    @call
    async def accept(
        self,
        task: str,
        note: str | None = None,
        credentials: Mapping[str, SecretStr] | None = None,
        environment: Mapping[str, str] | None = None,
        *,
        prompted: bool = False,
    ) -> Accepted:
        """Deliver a change that needs review, as a person's decision. A repeat keeps the first decision."""
        fields = {
            "note": note,
            "prompted": prompted,
            **_access(credentials, await settings_for(self._connection, environment)),
        }
        request = Request("PUT", f"{path_of(task)}/acceptance", fields=fields)
        accepted = await self._connection.ask(Accepted, request)
        self._connection.followed = None  # it lacks the acceptance
        if self._connection.remote:
            await collected(self._connection, await _view(self._connection, task, wait=0))
        return accepted

    @stream
    async def list(
        self,
        *,
        state: str | None = None,
        outcome: str | None = None,
        repository: str | None = None,
        submitter: str | None = None,
        unsettled: bool = False,
    ) -> AsyncGenerator[TaskView, None]:
        """Newest first, fetched a page at a time. A task must fit every filter that is given.

        `repository` is as in a task's `base.repository`, and `submitter` is a principal's name. An
        `unsettled` task needs review, and nobody has delivered, cancelled, resumed or forked it.
        """
        query = {"state": state, "outcome": outcome, "repository": repository, "submitter": submitter}
        query["unsettled"] = "true" if unsettled else None
        while True:
            page = await self._connection.ask(TaskPage, Request("GET", "/tasks", query))
            for task in page.tasks:
                yield task
            if page.next is None:
                return
            query = query | {"cursor": page.next}


async def submitted(
    connection: Connection[Any],
    spec: TaskSpec,
    policy: Policy | str | None,
    credentials: Mapping[str, SecretStr] | None,
    environment: Mapping[str, str] | None,
    key: str | None = None,
    priority: int = 0,
) -> TaskView:
    if key is not None and not re.fullmatch(IDEMPOTENCY_KEY, key):
        raise BadInput("an idempotency key is 1 to 200 ASCII letters, digits or punctuation marks")
    settings = await settings_for(connection, environment)
    headers = {"Idempotency-Key": key or secrets.token_hex(16)}  # which makes it safe to repeat

    async def post(over: Connection[Any], sent: TaskSpec) -> TaskView:
        body = submission_body(sent, policy, credentials, settings, priority)
        return await over.ask(TaskView, Request("POST", "/tasks", fields=body, headers=headers))

    await connection.ensure_server(with_my_settings=True)
    return await sent_off(connection, spec, post)


def submission_body(
    spec: TaskSpec,
    policy: Policy | str | None,
    credentials: Mapping[str, SecretStr] | None,
    settings: Mapping[str, str] | None,
    priority: int,
) -> dict[str, object]:
    body = {"spec": spec.model_dump(mode="json", exclude_unset=True), "priority": priority}
    if isinstance(policy, str):
        return body | _access(credentials, settings) | {"stored_policy": policy}
    own = (policy or Policy()).model_dump(mode="json", exclude_unset=True)
    return body | _access(credentials, settings) | {"policy": own}


async def finished(connection: Connection[Any], task: str) -> TaskView:
    while (view := await _view(connection, task, wait=30)).state is not State.FINISHED:
        task = view.id
    return view


async def _view(connection: Connection[Any], task: str, wait: int) -> TaskView:
    # A follower whose task was ended by a shutdown must not start a new server only to hear the result.
    if (known := connection.followed) and known.id == task and known.state is State.FINISHED:
        return known
    return await connection.ask(TaskView, Request("GET", path_of(task), {"wait": wait}))


async def settings_for(
    connection: Connection[Any], environment: Mapping[str, str] | None
) -> Mapping[str, str] | None:
    # This machine's proxies and paths mean nothing on another, and only an admin may name any.
    settings = None if environment is None or connection.remote else settings_of(environment)
    if settings is not None and connection.headers:
        caller = await connection.ask(CallerView, Request("GET", "/caller"))
        settings = settings if "admin" in caller.scopes else None
    return settings


def _access(
    credentials: Mapping[str, SecretStr] | None, settings: Mapping[str, str] | None
) -> dict[str, object]:
    values = {name: value.get_secret_value() for name, value in (credentials or {}).items()}
    return {"credentials": values, "settings": settings}
