"""What every request but a health check or a stylesheet passes first: who is asking, and how often.

It is middleware because FastAPI reads a body before it runs any dependency, even a stranger's.
"""

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import partial

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from taskcell.fleet.access.callers import Caller, Unauthenticated
from taskcell_api.console.refusals import as_shown
from taskcell_api.server.guards.browsers import presented
from taskcell_api.server.guards.rates import Allowances, TooFast
from taskcell_api.server.guards.revocation import while_authenticated
from taskcell_api.server.problems import problem_of

FAILURE_RATE = 10  # a second, from one address

_MOST_FAMILIAR = 10_000


class Gate:
    def __init__(
        self,
        app: ASGIApp,
        authenticate: Callable[[HTTPConnection], Awaitable[Caller]],
        is_open: Callable[[str], bool],
    ) -> None:
        self._app = app
        self._authenticate = authenticate
        self._is_open = is_open
        self._requests, self._failures = Allowances(), Allowances()
        self._familiar: OrderedDict[bytes, None] = OrderedDict()  # digests of what was good last time
        self._single_file = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or (scope.get("method") == "GET" and self._is_open(scope["path"])):
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        try:
            request.state.caller = caller = await self._identify(request)
            self._count(caller)
        except Exception as error:
            if (refusal := problem_of(error)) is None:
                raise
            return await as_shown(request, refusal)(scope, receive, send)
        if scope["type"] == "websocket":
            request.state.passes_again = partial(self._passes_again, request)
        if not (caller.token or caller.session) or scope.get("method", "GET") != "GET":
            return await self._app(scope, receive, send)  # a change that has begun is never cut short
        return await while_authenticated(self._app, scope, receive, send, lambda: self._authenticate(request))

    async def _passes_again(self, request: HTTPConnection) -> bool:
        """For a further visit over one WebSocket. A caller who is refused dials anew, and then hears why."""
        try:
            self._count(await self._authenticate(request))
        except Exception as error:
            if problem_of(error) is None:
                raise
            return False
        return True

    async def _identify(self, request: HTTPConnection) -> Caller:
        """Behind a load balancer all callers share an address, so its failures must lock out no good token.

        Past the limit, unfamiliar tokens are looked up one at a time, which bounds the database's work.
        """
        address = request.client.host if request.client else ""
        shown = request.headers.get("authorization") or presented(request)
        digest = hashlib.sha256(ascii(shown).encode()).digest()
        suspect = shown and digest not in self._familiar and self._failures.wait(address, FAILURE_RATE)
        try:
            async with self._single_file if suspect else nullcontext():
                caller = await self._authenticate(request)
        except Unauthenticated as error:
            self._familiar.pop(digest, None)
            if wait := self._failures.spend(address, FAILURE_RATE):
                raise TooFast(f"{error}. Too many requests from this address have failed so", wait) from None
            raise
        self._familiar[digest] = None
        self._familiar.move_to_end(digest)
        if len(self._familiar) > _MOST_FAMILIAR:
            self._familiar.popitem(last=False)
        return caller

    def _count(self, caller: Caller) -> None:
        """By member, since making more tokens must not buy more requests."""
        if caller.max_rate and (
            wait := self._requests.spend((caller.project, caller.member), caller.max_rate)
        ):
            raise TooFast(
                f"project {caller.project} allows each member {caller.max_rate} requests a second", wait
            )
