"""A client of the Git LFS batch API, with its basic transfers."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import httpx
from pydantic import JsonValue

from taskcell.core.text import one_line
from taskcell.core.units import MIB
from taskcell.delivery.access import Access
from taskcell.delivery.forges.api import Answer, Api, ForgeError, patiently, wait_after
from taskcell.delivery.git import TIME_LIMIT
from taskcell.delivery.parts.errors import Unavailable
from taskcell.delivery.parts.reach import Reach
from taskcell.delivery.parts.store import Pointer, Store

_MEDIA_TYPE = "application/vnd.git-lfs+json"
_JSON = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE}
_BATCH = 100  # objects; the most that GitHub takes
_AT_ONCE = 8
_REDIRECTS = 3
_PATIENCE = 60.0  # seconds
_FRAMING = ("content-length", "transfer-encoding")  # Gitea asks for chunks, which no request here is sent in


@dataclass(frozen=True)
class _Action:
    href: str
    header: dict[str, str] | None = None


@dataclass(frozen=True)
class _Refusal:
    message: str = "no reason given"


@dataclass(frozen=True)
class _Object:
    oid: str
    authenticated: bool = False
    actions: dict[str, _Action] | None = None
    error: _Refusal | None = None


@dataclass(frozen=True)
class _Reply:
    objects: list[_Object]


def endpoint_of(access: Access) -> str:
    return f"{access.git_url}/info/lfs"


@dataclass
class LfsServer:
    """`download` and `upload` return why each object that failed did so."""

    reach: Reach
    access: Access
    endpoint: str
    store: Store
    _clients: dict[str, httpx.AsyncClient] = field(default_factory=dict)
    _opening: asyncio.Lock = field(default_factory=asyncio.Lock)
    _open: AsyncExitStack = field(default_factory=AsyncExitStack)

    async def download(self, pointers: Sequence[Pointer]) -> dict[Pointer, str]:
        return await self._transfer("download", pointers, self._get, {})

    async def upload(self, pointers: Sequence[Pointer], branch: str) -> dict[Pointer, str]:
        return await self._transfer("upload", pointers, self._put, {"ref": {"name": f"refs/heads/{branch}"}})

    async def _transfer(
        self,
        operation: Literal["download", "upload"],
        pointers: Sequence[Pointer],
        move: Callable[[Pointer, _Object], Awaitable[None]],
        extra: dict[str, JsonValue],
    ) -> dict[Pointer, str]:
        failed: dict[Pointer, str] = {}
        left, turns = list(pointers), asyncio.Semaphore(_AT_ONCE)

        async def settle(pointer: Pointer, answer: _Object | None) -> None:
            try:
                if answer is None or answer.error:
                    said = answer.error.message if answer and answer.error else "nothing of it"
                    raise Unavailable(f"the LFS server says: {said}")
                async with turns:
                    await patiently(partial(move, pointer, answer), _PATIENCE)
            except (ForgeError, Unavailable) as error:
                failed[pointer] = one_line(self.access.redacted(str(error)), 300)

        try:
            async with self._open, Api.opened(self.access, self.endpoint, _JSON | self._login) as api:
                while batch := left[:_BATCH]:
                    objects: JsonValue = [{"oid": each.oid, "size": each.size} for each in batch]
                    body: JsonValue = {"operation": operation, "objects": objects, **extra}
                    ask = partial(api.call, "POST", f"{self.endpoint}/objects/batch", body)
                    reply = (await patiently(ask, _PATIENCE)).parsed(_Reply)
                    answers = {each.oid: each for each in reply.objects}
                    await asyncio.gather(*(settle(each, answers.get(each.oid)) for each in batch))
                    del left[:_BATCH]
        except ForgeError as error:
            failed |= dict.fromkeys(left, f"the LFS server cannot be used ({error})")
        finally:
            self._clients.clear()
        return failed

    async def _get(self, pointer: Pointer, answer: _Object) -> None:
        if (action := (answer.actions or {}).get("download")) is None:
            raise Unavailable("the LFS server does not offer it")
        url, headers = action.href, self._headers(action, answer)
        for _ in range(_REDIRECTS + 1):
            async with self._request("GET", url, headers) as reply:
                if reply.next_request is None:
                    with self.store.receiving(pointer) as write:
                        async for piece in reply.aiter_bytes(MIB):
                            await asyncio.to_thread(write, piece)
                    return
                onward = str(httpx.URL(url).join(reply.headers["location"]))
            url, headers = onward, headers if _origin(onward) == _origin(url) else {}
        raise Unavailable("the LFS server redirects too often")

    async def _put(self, pointer: Pointer, answer: _Object) -> None:
        """A server that has the object already asks for nothing."""
        actions = answer.actions or {}
        if action := actions.get("upload"):
            headers = httpx.Headers({"Content-Type": "application/octet-stream"})
            headers.update({**self._headers(action, answer), "Content-Length": str(pointer.size)})
            async with self._request("PUT", action.href, headers, _pieces(self.store.path(pointer))):
                pass
        if action := actions.get("verify"):
            headers = httpx.Headers(_JSON)
            headers.update(self._headers(action, answer))
            body = f'{{"oid": "{pointer.oid}", "size": {pointer.size}}}'.encode()
            async with self._request("POST", action.href, headers, body):
                pass

    @asynccontextmanager
    async def _request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        content: bytes | AsyncIterator[bytes] | None = None,
    ) -> AsyncIterator[httpx.Response]:
        """No error quotes the URL, whose query may be a credential."""
        try:
            client = await self._client(url)
            async with (
                asyncio.timeout(TIME_LIMIT),
                client.stream(method, url, headers=headers, content=content) as reply,
            ):
                if not (reply.is_success or (method == "GET" and reply.next_request)):
                    wait = wait_after(Answer(reply.status_code, reply.headers, b""), time.time())
                    raise ForgeError(f"the LFS server answered HTTP {reply.status_code}", wait=wait)
                yield reply
        except (httpx.HTTPError, TimeoutError) as error:
            raise ForgeError(f"the transfer broke off ({type(error).__name__})", wait=0) from None
        except (httpx.InvalidURL, UnicodeError):
            raise Unavailable("the LFS server's answer is malformed") from None

    async def _client(self, url: str) -> httpx.AsyncClient:
        async with self._opening:
            if (origin := _origin(url)) not in self._clients:
                access = await self.reach.storage(url, self.access)
                client = await self._open.enter_async_context(await asyncio.to_thread(access.client, url))
                client.headers.update({"Accept": "*/*", "Accept-Encoding": "identity"})
                self._clients[origin] = client
            return self._clients[origin]

    def _headers(self, action: _Action, answer: _Object) -> dict[str, str]:
        given = {name: text for name, text in (action.header or {}).items() if name.lower() not in _FRAMING}
        has_login = answer.authenticated or "authorization" in map(str.lower, given)
        at_home = action.href.startswith(f"{self.access.remote.origin}/")
        return given | self._login if at_home and not has_login else given

    @property
    def _login(self) -> dict[str, str]:
        return {"Authorization": self.access.authorization} if self.access.token else {}


def _origin(url: str) -> str:
    parsed = httpx.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}"


async def _pieces(path: Path) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while piece := await asyncio.to_thread(file.read, MIB):
            yield piece
