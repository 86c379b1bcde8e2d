"""A run's way out, and what each of its guests must be told in order to use it."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from taskcell.core.journal import Journal
from taskcell.core.result import Denial
from taskcell.gateway.egress import Egress
from taskcell.gateway.registries import RegistrySet
from taskcell.run.guests.equip import equip, host_extra_cas
from taskcell.run.images.apt_sources import for_image
from taskcell.run.order import Order
from taskcell.run.oversight.switch import Switch
from taskcell.vm.guest import Guest
from taskcell_images import RootImage


class Network:
    def __init__(self, order: Order, switch: Switch, journal: Journal, registries: RegistrySet) -> None:
        self.registries = registries
        self._order = order
        self._switch = switch
        self._journal = journal
        self._egress: Egress | None = None
        self._extra_cas = b""

    @property
    def egress(self) -> Egress:
        assert self._egress is not None, "no VM starts before the network is open"
        return self._egress

    @property
    def denied(self) -> tuple[Denial, ...]:
        return self._egress.denials if self._egress else ()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        order = self._order
        secrets = {name: order.credentials[name] for name in order.policy.credentials}
        self._extra_cas = await asyncio.to_thread(host_extra_cas, order.environment)
        self._egress = Egress(
            self._switch, self._journal, secrets, self.registries, environment=order.environment
        )
        async with self._egress:
            yield

    async def equip(self, guest: Guest, root: RootImage) -> Mapping[str, str]:
        """Returns the variables that the guest's commands need, the secrets' placeholders among them."""
        trust = await equip(
            guest,
            ca_pem=self.egress.ca_pem + self._extra_cas,
            files=for_image(self.registries.guest_files, root),
            git_hosts=[rule.subject.partition(":")[0] for rule in self._order.policy.network.rules],
        )
        return {**trust, **self.registries.guest_environment, **self.egress.placeholders}
