"""How a model request is kept in the log, and how to get it back."""

import asyncio
import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any

from taskcell.core.events.model import Link, ModelRequested
from taskcell.core.journal import Journal
from taskcell.core.providers import Model
from taskcell.gateway.guest_json import compact
from taskcell.gateway.model_request import ModelRequest
from taskcell.gateway.redaction import Redactor

_MESSAGES_A_TURN = 500  # of the event loop, which other runs share
_LINKS_KEPT = 50_000  # about 15 MB, whatever a guest sends


class Transcript:
    """A run's requests. A message that is resent after the same ones costs one hash, and no write."""

    def __init__(self, journal: Journal, redactor: Redactor, model: Model) -> None:
        self._journal = journal
        self._redactor = redactor
        self._model = model
        self._links: dict[tuple[str, bytes], str] = {}  # by the link before, and the message's digest

    async def log(self, call: int, url: str, request: ModelRequest) -> None:
        await self._journal.append(
            ModelRequested(
                call=call,
                model=str(self._model),
                url=self._redactor.text(url),
                messages=len(request.messages),
                conversation=await self._chain(request.messages),
                system=await self._put(request.system) if request.system else None,
                tools=await self._put(request.tools) if request.tools else None,
                settings=await self._put(request.settings),
            )
        )

    async def _chain(self, messages: Iterable[bytes]) -> str:
        link = ""
        if len(self._links) > _LINKS_KEPT:
            self._links.clear()
        for count, message in enumerate(messages, 1):
            step = link, hashlib.sha256(message).digest()
            if (known := self._links.get(step)) is None:
                content = compact({"message": await self._put(message), "previous": link or None})
                known = self._links[step] = await self._journal.put_blob(content)
            link = known
            if count % _MESSAGES_A_TURN == 0:
                await asyncio.sleep(0)
        return link

    async def _put(self, part: bytes) -> str:
        # The guest cannot know the key, unless the repository itself holds a copy.
        return await self._journal.put_blob(self._redactor.content(part))


def request_body(event: ModelRequested, read_blob: Callable[[str], bytes]) -> dict[str, Any]:
    """The JSON that the provider was sent."""
    messages = []
    digest: str | None = event.conversation
    while digest is not None:
        link = Link.model_validate_json(read_blob(digest))
        messages.append(json.loads(read_blob(link.message)))
        digest = link.previous
    parts = {name: blob for name, blob in (("system", event.system), ("tools", event.tools)) if blob}
    return {
        **json.loads(read_blob(event.settings)),
        **{name: json.loads(read_blob(blob)) for name, blob in parts.items()},
        "messages": messages[::-1],
    }
