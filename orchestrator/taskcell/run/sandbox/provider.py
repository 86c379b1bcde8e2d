"""Serves a provider visit: starts the guest's provider server, and relays between it and dsh's plugin."""

import asyncio
import json
import secrets
from contextlib import suppress
from importlib import resources

from pydantic import ValidationError

from taskcell.core.errors import TaskcellError
from taskcell.core.text import one_line
from taskcell.core.units import KIB, format_size
from taskcell.gateway.http import ByteStream
from taskcell.run.dsh.lines import LineSplitter
from taskcell.run.sandbox.provider_ledger import Ledger, Refused
from taskcell.run.sandbox.provider_messages import MAX_MESSAGE, REQUEST, Failure, Numbered, Reply, Use, encode
from taskcell.run.sandbox.racing import first
from taskcell.run.sandbox.stay import Stay
from taskcell.vm.guest import Command, Guest, Process
from taskcell_guest.wire.messages import User

MAX_UNANSWERED = 2048

_FOLDER = "/run/taskcell/provider"  # root's; provider.yml names it too
_CACHE = "/run/taskcell/dsh"  # outside all that a confined command can write to
_SHIPPED = (
    *("provider.yml", "provider.mjs", "provider-files.mjs", "provider-handles.mjs"),
    *("provider-processes.mjs", "confine.sh"),
)
_EMPTY_PROFILE = {"name": "provider", "private": True, "dsh": {"profile": {"bundles": []}}}
_KEPT_STDERR = 2 * KIB


class ProviderFailure(TaskcellError):
    """Ends the visit, and not the sandbox."""


async def serve(stream: ByteStream, stay: Stay) -> None:
    """Until dsh leaves. The server goes then, with all that it started."""
    ledger = Ledger(stay.journal, stay.switch, stay.context.passes, stay.visit, stay.vm.environment)
    async with await _start_server(stay.vm.guest, stay.switch.policy.user) as server:
        try:
            await Relay(stream, server, ledger).run()
        finally:
            await ledger.close()


async def _start_server(guest: Guest, user: User) -> Process:
    """It has no deadline: requests wait in its stdin for as long as it takes to start."""
    shipped = resources.files("taskcell_guest") / "dsh"
    for name in _SHIPPED:
        await guest.put(f"{_FOLDER}/{name}", (shipped / name).read_bytes(), user="root")
    home = f"{_CACHE}/provider-{secrets.token_hex(8)}"  # dsh writes to its profile, and visits may overlap
    await guest.put(f"{home}/profiles/provider/package.json", json.dumps(_EMPTY_PROFILE).encode(), user=user)
    argv = ("/opt/taskcell/dsh/dsh", "--profile", "provider", "--patch", f"{_FOLDER}/provider.yml")
    env = {"DSH_HOME": home, "DSH_TELEMETRY_DISABLED": "1", "PKG_NATIVE_CACHE_PATH": _CACHE}
    # Not from the workspace, where dsh would read the repository's .env.
    return await guest.exec(Command(argv, cwd="/", env=env, user=user))


class Relay:
    """Each direction handles one message at a time, so a slow reader holds back the writer."""

    def __init__(self, client: ByteStream, server: Process, ledger: Ledger) -> None:
        self._client = client
        self._server = server
        self._ledger = ledger
        self._unanswered: dict[int, Use | None] = {}  # with the request, if the ledger may want its reply
        self._replying = asyncio.Lock()

    async def run(self) -> None:
        with suppress(ConnectionError):  # dsh has left
            await first(self._pass_requests(), self._pass_replies())

    async def _pass_requests(self) -> None:
        lines = LineSplitter(MAX_MESSAGE)
        while chunk := await self._client.read(64 * KIB):
            for line in lines.feed(chunk):
                if line is None:
                    raise ProviderFailure(f"A provider request must fit in {format_size(MAX_MESSAGE)}.")
                await self._pass_request(line)

    async def _pass_request(self, line: bytes) -> None:
        try:
            number = Numbered.model_validate_json(line).id
        except ValidationError:
            raise ProviderFailure("That is not a provider request. Connect with taskcell's plugin.") from None
        if number in self._unanswered:
            raise ProviderFailure(f"Two provider requests have the id {number}.")
        try:
            if len(self._unanswered) >= MAX_UNANSWERED:
                raise Refused(f"{MAX_UNANSWERED} requests are waiting for the sandbox. Try again later.")
            try:
                asked = REQUEST.validate_json(line)
            except ValidationError as error:
                raise Refused(f"The host does not accept this request ({_first_fault(error)}).") from None
            request = await self._ledger.admit(asked)
        except Refused as refusal:
            await self._reply(Reply(id=number, error=Failure(message=str(refusal))))
            return
        self._unanswered[number] = request if isinstance(request, Use) and not request.carries_input else None
        await self._server.write(encode(request))

    async def _pass_replies(self) -> None:
        lines, stderr = LineSplitter(MAX_MESSAGE), b""
        async for name, chunk in self._server.output():
            if name == "stderr":
                stderr = (stderr + chunk)[-_KEPT_STDERR:]
                continue
            for line in lines.feed(chunk):
                if line is None:
                    raise _broken(f"a reply of over {format_size(MAX_MESSAGE)}")
                try:
                    await self._pass_reply(Reply.model_validate_json(line))
                except ValidationError as error:
                    raise _broken(_first_fault(error)) from None
        ending, words = await self._server.wait(), one_line(stderr.decode(errors="replace"), 600)
        raise ProviderFailure(
            f"The guest's provider server ended ({ending.code}). Start dsh again. {words}".strip()
        )

    async def _pass_reply(self, reply: Reply) -> None:
        if reply.id not in self._unanswered:
            raise _broken("a reply that nothing asked for")
        if request := self._unanswered.pop(reply.id):
            await self._ledger.observe(request, reply)
        await self._reply(reply)

    async def _reply(self, reply: Reply) -> None:
        async with self._replying:
            await self._client.write(encode(reply))


def _broken(fault: str) -> ProviderFailure:
    return ProviderFailure(f"The guest's provider server broke the protocol ({fault}). Use a new sandbox.")


def _first_fault(error: ValidationError) -> str:
    fault = error.errors(include_input=False, include_url=False)[0]
    return one_line(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": "))
