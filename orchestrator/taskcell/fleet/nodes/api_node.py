"""What `taskcell serve` runs beneath its routes. It keeps nothing that another node would miss."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from taskcell.core.home import Home
from taskcell.fleet.link.remote import RemoteControl
from taskcell.fleet.link.tls import dialling_context
from taskcell.fleet.nodes.membership import Member
from taskcell.fleet.nodes.node import Node, assemble
from taskcell.fleet.operations.tasks import Tasks
from taskcell.fleet.records import Records
from taskcell.fleet.scheduling.scheduler import Scheduler
from taskcell.fleet.storage.bundles import FetchedBundles
from taskcell.fleet.storage.scratch import sweep_scratch
from taskcell.fleet.webhooks.sender import sending


@asynccontextmanager
async def api_node(home: Home, name: str, member: Member) -> AsyncIterator[Node]:
    engine, objects = member.engine, member.objects
    bundles = FetchedBundles(home, engine, objects)
    control = RemoteControl(Records(engine), bundles, dialling_context(member.key))
    scheduler = Scheduler(engine, member.sender, member.settings.lease)
    tasks = Tasks(home, engine, control, bundles, scheduler.ask)
    node = assemble(name, home, engine, objects, member.vault, member.sender, control, bundles, tasks)
    await sweep_scratch(home)
    async with sending(engine, member.vault), scheduler.running(control.expect), node.collector.running():
        yield node
