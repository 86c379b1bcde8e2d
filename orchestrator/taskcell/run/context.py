"""What the steps of one run share."""

import asyncio
import contextlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from taskcell.core.errors import LogUnavailable
from taskcell.core.events.lifecycle import Notice
from taskcell.core.journal import Journal
from taskcell.delivery.workbench import Workbench
from taskcell.proof import BundleWriter
from taskcell.run.caching.layers import Layers
from taskcell.run.findings import Findings
from taskcell.run.guests.network import Network
from taskcell.run.guests.witness import Quota
from taskcell.run.order import Order, Site
from taskcell.run.oversight.halt import Halt
from taskcell.run.oversight.passes import Passes
from taskcell.run.oversight.switch import Switch
from taskcell.run.parts.supply import Supply
from taskcell.vm.driver import VmSize
from taskcell_images import Images


@dataclass
class Context:
    site: Site
    order: Order
    journal: Journal
    bundle: BundleWriter
    halt: Halt
    workbench: Workbench
    switch: Switch
    network: Network
    findings: Findings = field(default_factory=Findings)
    seed: Path | None = None  # the prepared layer
    witness_quota: Quota = field(default_factory=Quota)
    passes: Passes = field(default_factory=Passes)
    vms_started: int = 0
    _notices: set[asyncio.Task[None]] = field(default_factory=set)

    @cached_property
    def layers(self) -> Layers:
        return Layers(self.journal, self.halt)

    @cached_property
    def parts(self) -> Supply:
        return Supply(self.order, self.journal, self.bundle, self.workbench, self.switch)

    @property
    def size(self) -> VmSize:
        return VmSize(cpus=self.order.policy.limits.cpus, memory=self.order.policy.limits.memory)

    @property
    def images(self) -> Images:
        assert self.findings.images is not None, "no VM starts before the images are there"
        return self.findings.images

    def progress(self, message: str) -> None:
        """Log a line for whoever is watching, without waiting for the disk."""
        task = asyncio.create_task(self._notice(message))
        self._notices.add(task)
        task.add_done_callback(self._notices.discard)

    async def _notice(self, message: str) -> None:
        with contextlib.suppress(LogUnavailable):  # the run's next entry fails too, and ends it
            await self.journal.append(Notice(message=message))
