"""The two kinds of agent: the dsh loop, and a plain shell command."""

import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Protocol

from pydantic import SecretStr

from taskcell.core.errors import RunFailure
from taskcell.core.providers import Model
from taskcell.core.reasons import ReasonCode
from taskcell.core.text import one_line
from taskcell.gateway.model import ModelRoute
from taskcell.run.command_agent import CommandAgent
from taskcell.run.context import Context
from taskcell.run.dsh import DshAgent, DshWarmup
from taskcell.run.dsh.sessions import History
from taskcell.run.guests.run_vm import RunVm
from taskcell.run.lineage.recording import Recording
from taskcell.run.order import Order
from taskcell.vm.channel import Service
from taskcell.vm.launcher import Warmup


class Agent(Protocol):
    services: Mapping[str, Service]  # what its guest may ask of the host

    async def start(self, vm: RunVm) -> None: ...

    async def work(self, vm: RunVm, prompt: str) -> None:
        """Records the agent's last words in the findings. Raises `RunFailure` if it did not finish."""


def warmup_for(order: Order) -> Warmup | None:
    if order.spec.command or order.spec.sandbox or order.spec.build:
        return None
    return DshWarmup(Model.parse(order.spec.model), user=order.policy.user)


@asynccontextmanager
async def open_agent(
    context: Context, history: History | None = None, recording: Recording | None = None
) -> AsyncIterator[Agent]:
    spec = context.order.spec
    has_key = spec.needs_key or context.order.credentials.keys() & spec.model_keys
    if spec.command and not (has_key or (recording and recording.calls)):
        yield CommandAgent(context, spec.command, None)
        return
    async with open_route(context, recording) as route:
        yield (
            CommandAgent(context, spec.command, route) if spec.command else _DshLoop(context, route, history)
        )


@asynccontextmanager
async def open_route(context: Context, recording: Recording | None = None) -> AsyncIterator[ModelRoute]:
    spec = context.order.spec
    model = Model.parse(spec.model)
    url: str | None
    if recording:  # the key is only something that no message holds, since the route redacts it
        url, key = recording.url, SecretStr(secrets.token_hex())
    else:
        url, key = spec.model_url, context.order.credentials[model.provider.key_variable]
    route = ModelRoute(model, url, key, context.journal, context.switch, context.order.environment, recording)
    try:
        async with route:
            yield route
    finally:
        context.findings.tokens = route.tokens


class _DshLoop:
    def __init__(self, context: Context, route: ModelRoute, history: History | None) -> None:
        self._context = context
        self._route = route
        self._dsh = DshAgent(context.journal, context.switch, history)
        self.services: Mapping[str, Service] = {"model": route.serve, "bridge": self._dsh.serve_bridge}

    async def start(self, vm: RunVm) -> None:
        await self._dsh.start(vm.guest, vm.environment)

    async def work(self, vm: RunVm, prompt: str) -> None:
        async with self._context.halt.scope():
            turn = await self._dsh.turn(prompt)
        self._context.findings.statement = turn.text
        if turn.completed:
            return
        if failure := self._route.failure:
            raise RunFailure(failure.code, failure.message)
        raise RunFailure(
            ReasonCode.AGENT_FAILED,
            f"dsh stopped before it had finished: {one_line(turn.error or 'it gave no reason', 400)}. "
            "Read the log, and submit again.",
        )
