"""A real policy switch with no run around it."""

import asyncio
from types import SimpleNamespace

from taskcell.core.approvals import Answer
from taskcell.core.principal import Principal
from taskcell.core.task import TaskSpec
from taskcell.policy.document import Policy
from taskcell.policy.operator import OperatorConfig
from taskcell.policy.registries import Registries
from taskcell.run.oversight.halt import Halt
from taskcell.run.oversight.switch import Switch
from tests.support.journals import MemoryJournal

PERSON = Principal(name="a-person", kind="person")
MACHINE = Principal(name="a-script", kind="machine")


def switch_for(*, journal=None, ceiling=None, timeout=1800.0, **policy):
    journal, halt = journal or MemoryJournal(), Halt()
    spec = TaskSpec(command="true", repo=".", timeout=timeout)
    order = SimpleNamespace(task="task", run="task-1", spec=spec, policy=Policy(**policy))
    site = SimpleNamespace(config=OperatorConfig(ceiling=ceiling or {}))
    switch = Switch(order, site, journal, halt, Registries())
    return SimpleNamespace(switch=switch, journal=journal, halt=halt)


def answer(choice, by=PERSON):
    return Answer(choice=choice, principal=by, channel="api", evidence="the test says so")


async def pending(switch, count=1):
    """Waits until that many approvals are pending."""
    async with asyncio.timeout(60):
        while len(switch.pending) != count:
            await asyncio.sleep(0.002)
    return switch.pending
