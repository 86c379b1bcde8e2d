"""The host's side of one run, with no VM: its log, policy switch, gateway and channel."""

import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from taskcell.core.providers import Model
from taskcell.gateway.egress import Egress
from taskcell.gateway.model import ModelRoute
from taskcell.gateway.registries import RegistrySet
from taskcell.proof.keys import Signer
from taskcell.proof.log import Log
from taskcell.run.oversight.switch import Switch
from taskcell.vm.channel import HostChannel, Service, link_over
from tests.support.switches import switch_for


@asynccontextmanager
async def egress_host(
    channel: socket.socket, folder: Path, rule: Mapping[str, Any], environment: Mapping[str, str]
) -> AsyncIterator[bytes]:
    """Yields the run's CA, in PEM."""
    async with (
        _run(folder, network={"rules": [rule]}) as (log, switch),
        Egress(switch, log, {}, RegistrySet(), environment) as egress,
        _serving(channel, egress.gate("agent").services),
    ):
        yield egress.ca_pem


@asynccontextmanager
async def model_host(
    channel: socket.socket, folder: Path, model: str, url: str, key: str
) -> AsyncIterator[None]:
    async with (
        _run(folder) as (log, switch),
        ModelRoute(Model.parse(model), url, SecretStr(key), log, switch, {}) as route,
        _serving(channel, {"model": route.serve}),
    ):
        yield


@asynccontextmanager
async def _run(folder: Path, **policy: object) -> AsyncIterator[tuple[Log, Switch]]:
    log = await Log.create(folder, "taskcell/bench", Signer.generate())
    switch = switch_for(journal=log, **policy).switch
    try:
        yield log, switch
    finally:
        await switch.close()
        await log.close()


@asynccontextmanager
async def _serving(end: socket.socket, services: Mapping[str, Service]) -> AsyncIterator[None]:
    channel = HostChannel(link_over(end), services)
    try:
        yield
    finally:
        await channel.close()
    if cause := (await channel.lost()).__cause__:
        raise cause
