"""Tokens."""

from collections.abc import Sequence
from typing import Literal

from taskcell.core.errors import BadInput
from taskcell_api.calls.binding import Calls, call
from taskcell_api.transport.connection import C
from taskcell_api.transport.messages import Request, path_of
from taskcell_api.wire import TOKEN_LIFETIME, CallerView, IssuedToken, Scope, TokenList, TokenView


class TokenCalls(Calls[C]):
    @call
    async def create_token(
        self,
        name: str,
        kind: Literal["person", "machine"],
        seconds: float = TOKEN_LIFETIME,
        *,
        scopes: Sequence[Scope] | None = None,
        project: str | None = None,
        prompted: bool = False,
    ) -> IssuedToken:
        """It is never more than its maker. Only an admin names a `project` but its own."""
        fields: dict[str, object] = {"name": name, "kind": kind, "expires": seconds, "prompted": prompted}
        fields |= {"scopes": scopes, "project": project}
        request = Request("POST", "/tokens", fields=fields, shown_by="token list")
        return await self._connection.ask(IssuedToken, request)

    @call
    async def tokens(self, *, project: str | None = None) -> Sequence[TokenView]:
        request = Request("GET", "/tokens", {"project": project, "limit": 200})
        return await self._connection.every(TokenList, request, lambda page: page.tokens)

    @call
    async def caller(self) -> CallerView:
        """Whom the server takes this client for, and what they may do."""
        return await self._connection.ask(CallerView, Request("GET", "/caller"))

    @call
    async def revoke_token(self, token: str) -> TokenView:
        """By its id. The tokens that were made with it end too."""
        if token.startswith("taskcell_"):
            raise BadInput("that is a token itself; give its id, which `taskcell token list` shows")
        return await self._connection.ask(TokenView, Request("DELETE", path_of(token, "token", "token list")))
