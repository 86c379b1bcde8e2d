"""One task's use of the dsh that waits in its guest."""

import asyncio
import re
import signal
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from taskcell.core.journal import Journal
from taskcell.core.units import format_duration
from taskcell.gateway.quota import QuotaJournal
from taskcell.run.dsh import profile
from taskcell.run.dsh.bridge import Bridge
from taskcell.run.dsh.control import Control, DshFailure
from taskcell.run.dsh.permissions import Authority
from taskcell.run.dsh.sessions import History, assistant_text, turn_ending
from taskcell.vm.channel import Stream
from taskcell.vm.guest import Guest, GuestRefusal

_ANSWER_SECONDS = 30  # at native speed


@dataclass(frozen=True)
class Turn:
    completed: bool
    text: str  # the agent's last words, which prove nothing
    error: str | None  # why it is not completed


class DshAgent:
    """A turn has no deadline of its own: the caller's timeout cancels it, and ends the guest's processes."""

    def __init__(self, journal: Journal, authority: Authority, history: History | None = None) -> None:
        self.session = history.session if history else f"session-{uuid.uuid4().hex}"
        self._history = history
        self._authority = authority
        self._bridge = Bridge(QuotaJournal(journal, "dsh"), authority, self._watch, history=history)
        self._text = ""
        self._ending: str | None = None

    async def serve_bridge(self, stream: Stream) -> None:
        await self._bridge.serve(stream)

    async def start(self, guest: Guest, env: Mapping[str, str]) -> None:
        """Call it after `Guest.activate`, and before any of the repository's code runs. Tools get `env`."""
        home = {"HOME": "/root"} if self._authority.policy.user == "root" else {}
        self._patience = guest.patience
        try:
            self._control = Control(await guest.attach(profile.RESIDENT))
        except GuestRefusal as refusal:
            raise DshFailure(f"dsh is not running in the guest: {refusal}") from None
        if self._history:
            await self._restore(guest, self._history)
        async with deadline("take up the task", _ANSWER_SECONDS * self._patience):
            self._bridge.expect()
            await self._control.process.signal(signal.SIGUSR2)
            await self._control.while_alive(self._bridge.command("begin", env={**home, **env}))
            # The cheapest request that makes a session. It comes after `begin`, which reseeds.
            opening = "session/resume" if self._history else "session/working-directory/get"
            await self._control.request(opening, {"sessionId": self.session})
            await self._bridge.send_mode()

    async def turn(self, prompt: str) -> Turn:
        """Returns when the agent and its subagents are idle, and all their events are in the log."""
        self._text, self._ending, error = "", None, None
        session = {"sessionId": self.session}
        try:
            blocks = [{"type": "text", "text": prompt}]
            await self._control.request("session/prompt", {**session, "contentBlocks": blocks})
            await self._control.request("session/wait", session)
        except DshFailure as failure:
            error = str(failure)
        try:
            async with deadline("report its last events", _ANSWER_SECONDS * self._patience):
                await self._bridge.command("sync")
        except DshFailure as failure:
            error = f"{error} {failure}" if error else str(failure)
        if error is None and self._ending != "completed":
            error = f"dsh did not complete its turn ({self._ending or 'no reason given'})."
        return Turn(error is None, self._text, error)

    async def detach(self) -> None:
        """Leave dsh running, with no host, for the next `start`."""
        self._bridge.close()
        await self._control.process.detach()

    async def _restore(self, guest: Guest, history: History) -> None:
        if not re.fullmatch(r"session-[0-9a-f]{32}", history.session):  # an earlier guest's word
            raise DshFailure("The earlier log names a session that no host began. Submit a new task.")
        path = f"{profile.SESSIONS}/{history.session}/session.v4.jsonl"
        await guest.put(path, history.file, user=self._authority.policy.user)

    def _watch(self, session: str, event: dict[str, Any]) -> None:
        if session == self.session:
            self._ending = turn_ending(event) or self._ending
            if (text := assistant_text(event)) is not None:
                self._text = text


@asynccontextmanager
async def deadline(doing: str, seconds: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise DshFailure(
            f"dsh did not {doing} within {format_duration(seconds)}. "
            "If the host is overloaded, submit the task again later."
        ) from None
