"""The two kinds of agent: the dsh loop, and a plain shell command."""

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
from taskcell.run.order import Order
from taskcell.run.session import Session
from taskcell.vm.channel import Service
from taskcell.vm.launcher import Warmup


class Agent(Protocol):
    services: Mapping[str, Service]  # what its guest may ask of the host

    async def start(self, session: Session) -> None: ...

    async def work(self, session: Session, prompt: str) -> None:
        """Records the agent's last words in the findings. Raises `RunFailure` if it did not finish."""


def warmup_for(order: Order) -> Warmup | None:
    if order.spec.command or order.spec.sandbox:
        return None
    return DshWarmup(Model.parse(order.spec.model), user=order.policy.user)


@asynccontextmanager
async def open_agent(context: Context) -> AsyncIterator[Agent]:
    spec = context.order.spec
    if spec.command and not (spec.needs_key or context.order.credentials.keys() & spec.model_keys):
        yield CommandAgent(context, spec.command, None)
        return
    async with open_route(context) as route:
        yield CommandAgent(context, spec.command, route) if spec.command else _DshLoop(context, route)


@asynccontextmanager
async def open_route(context: Context) -> AsyncIterator[ModelRoute]:
    spec = context.order.spec
    model = Model.parse(spec.model)
    key = SecretStr(context.order.credentials[model.provider.key_variable].get_secret_value().strip())
    route = ModelRoute(model, spec.model_url, key, context.journal, context.switch, context.order.environment)
    try:
        async with route:
            yield route
    finally:
        context.findings.tokens = route.tokens


class _DshLoop:
    def __init__(self, context: Context, route: ModelRoute) -> None:
        self._context = context
        self._route = route
        self._dsh = DshAgent(context.journal, context.switch)
        self.services: Mapping[str, Service] = {"model": route.serve, "bridge": self._dsh.serve_bridge}

    async def start(self, session: Session) -> None:
        await self._dsh.start(session.guest, session.environment)

    async def work(self, session: Session, prompt: str) -> None:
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
