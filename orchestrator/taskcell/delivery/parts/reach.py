"""Where the host may go for a part: to the task's own forge with its token, or where the policy allows."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

import httpx

from taskcell.core.remote import Remote
from taskcell.delivery.access import Access
from taskcell.delivery.parts.errors import Unavailable
from taskcell.gateway.upstream import is_loopback, proxy_for
from taskcell.policy.addresses import address_allowed, beside_a_mirror
from taskcell.policy.decision import Decision
from taskcell.policy.names import Target, is_address

Resolver = Callable[[str], Awaitable[Sequence[str]]]


@dataclass(frozen=True)
class Pinned(Access):
    """Connects to the addresses that were judged, whatever DNS says the next time."""

    addresses: tuple[str, ...] = ()

    @property
    def git_settings(self) -> dict[str, str]:
        listed = ",".join(f"[{address}]" if ":" in address else address for address in self.addresses)
        pin = f"{Target.from_url(self.remote.origin)}:{listed}"
        return {**super().git_settings, "http.curloptResolve": pin}

    def client(self, url: str) -> httpx.AsyncClient:
        async def pin(request: httpx.Request) -> None:
            request.extensions["sni_hostname"] = self.remote.host
            request.url = request.url.copy_with(host=self.addresses[0])

        client = super().client(url)
        client.event_hooks["request"].append(pin)
        return client


async def _look_up(host: str) -> Sequence[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        raise Unavailable(f"the host could not resolve {host}") from None
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


@dataclass(frozen=True)
class Reach:
    """Its methods raise `Unavailable`. By default nothing is allowed beyond the forge."""

    forge: Access | None  # of the task's own repository
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)
    within: Sequence[str] | None = None  # URL prefixes; the rest of the forge is like any other host
    decide: Callable[[Target], Decision] = lambda _: Decision("deny", "only the forge may be reached")
    announce: Callable[[str], Awaitable[object]] = lambda _: asyncio.sleep(0)  # before anything is sent
    resolve: Resolver = _look_up

    def owns(self, remote: Remote) -> bool:
        if self.forge is None or remote.origin != self.forge.remote.origin:
            return False
        root = self.forge.forge.root if self.forge.forge else remote.origin
        prefixes = [root] if self.within is None else [self.forge.remote.url, *self.within]
        return any(f"{remote.url}/".startswith(f"{prefix}/") for prefix in prefixes)

    def require(self, url: str) -> Decision:
        """A part is fetched before anybody could be asked, so `ask` does not do."""
        target = _target(url)
        decision = self.decide(target)
        if decision.effect != "allow":
            fix = f" (add {decision.suggestion})" if decision.suggestion else ""
            raise Unavailable(f"the policy does not allow {target}{fix}")
        if decision.to and decision.to.port != target.port:
            raise Unavailable(f"the policy leads {target} to another port, which the host does not follow")
        return decision

    async def repository(self, remote: Remote) -> Access:
        if self.forge is None or not self.owns(remote):
            return await self.server(remote.url)
        await self.announce(remote.url)
        return replace(self.forge, remote=remote)

    async def server(self, url: str) -> Access:
        """With no token."""
        decision = self.require(url)
        await self.announce((remote := _remote(url)).url)
        if decision.to is None and self._is_proxied(url):
            return Access(remote, environment=self.environment)
        addresses = await self._addresses((decision.to or _target(url)).host)
        for address in addresses:
            if why := address_allowed(address, named=decision.named):
                raise Unavailable(why)
        return self._pinned(remote, addresses)

    async def storage(self, url: str, named_by: Access) -> Access:
        """Where an LFS server keeps content. The forge vouches for public hosts and for its own network."""
        remote = _remote(url)
        if remote.origin == named_by.remote.origin:
            return named_by
        if not self.owns(named_by.remote):
            return await self.server(remote.origin)
        await self.announce(remote.origin)
        if self._is_proxied(url):
            return Access(remote, environment=self.environment)
        addresses = await self._addresses(remote.host)
        inward = any(address_allowed(address, named=False) for address in addresses)
        if inward and not beside_a_mirror(await self._addresses(named_by.remote.host), addresses):
            return await self.server(remote.origin)
        return self._pinned(remote, addresses)

    def _is_proxied(self, url: str) -> bool:
        """Then the proxy resolves the name, as it does for guests."""
        target = _target(url)
        proxy = proxy_for(urlsplit(url).scheme, target.host, target.port, self.environment)
        return proxy is not None and not is_address(target.host)

    async def _addresses(self, host: str) -> Sequence[str]:
        return [host] if is_address(host) else await self.resolve(host)

    def _pinned(self, remote: Remote, addresses: Sequence[str]) -> Access:
        if list(addresses) == [remote.host]:
            return Access(remote, environment=self.environment)
        direct = {**self.environment, "no_proxy": "*"}
        return Pinned(remote, environment=direct, addresses=tuple(addresses))


def _target(url: str) -> Target:
    try:
        target = Target.from_url(url)
    except ValueError:
        raise Unavailable("its server has no http or https URL") from None
    if urlsplit(url).scheme == "http" and not is_loopback(target.host):
        raise Unavailable(f"{target} is named by an http URL, and the host uses only https")
    return target


def _remote(url: str) -> Remote:
    """Without any login or query."""
    target, parts = _target(url), urlsplit(url)
    authority = str(target).removesuffix(":443" if parts.scheme == "https" else ":80")
    return Remote(f"{parts.scheme}://{authority}", target.host, parts.path.strip("/"))
