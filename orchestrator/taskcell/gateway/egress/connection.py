"""One captured connection, from the decision to its last byte."""

import asyncio
from contextlib import suppress

from taskcell.gateway.egress.dialling import Upstream
from taskcell.gateway.egress.endings import Failed, Refused, Stopped
from taskcell.gateway.egress.means import Means
from taskcell.gateway.egress.messages import names
from taskcell.gateway.egress.opening import Opening, Speech
from taskcell.gateway.egress.pace import alongside
from taskcell.gateway.egress.peers import Client
from taskcell.gateway.egress.pipes import HAUL, PIECE, TlsPipe, pump
from taskcell.gateway.egress.requests import Requests
from taskcell.gateway.egress.warden import Permit, Warden
from taskcell.policy.names import Target, is_address
from taskcell.vm.channel import Stream

HANDSHAKE_SECONDS = 30
SILENCE_SECONDS = 3  # a client that has said nothing by then is taken to be waiting for the server
_GLANCE_SECONDS = 0.05  # the same, in a tunnel to a port other than the web's
_LINE_SECONDS = 0.5  # for the rest of a first line that may yet turn out to be HTTP
_LINGER_SECONDS = 5
_WEB_PORTS = (80, 443)
_SSH_ADVICE = "For git, use the repository's https:// URL.\n"


class Connection:
    def __init__(self, means: Means, warden: Warden, guest: Stream) -> None:
        self._means = means
        self._warden = warden
        self._target = warden.target
        self._guest = guest
        self._opening = Opening()
        self._mute = False  # nothing more can be said to the client in its protocol
        self._client: Client | None = None
        self._tls: TlsPipe | None = None
        self._upstream: Upstream | None = None

    async def run(self) -> None:
        """Closes the stream with a reason, which the client sees as a reset, unless it ended well."""
        try:
            try:
                await self._carry()
            except Stopped as ending:
                await self._stop(ending)
            self._warden.end()
            await self._linger()
        except OSError:
            self._warden.end("the connection broke")
            self._guest.close("the connection broke")

    async def _carry(self) -> None:
        if (permit := await self._warden.decide()) is None:
            return await self._intercept()
        await self._warden.begin(permit)
        try:
            await self._tunnel(permit)
        finally:
            if self._upstream:
                self._upstream.socket.close()

    async def _intercept(self) -> None:
        await self._listen(HANDSHAKE_SECONDS if self._target.port in _WEB_PORTS else 3 * SILENCE_SECONDS)
        if self._opening.speech not in (Speech.TLS, Speech.HTTP):
            raise Refused("a secret, method or path rule applies there, so only HTTP/1.1 can be carried")
        self._require_server_name(optional=True)  # each request's Host is checked, and the SNI sent is ours
        client = await self._accept()
        await Requests(self._means, self._warden, client, tls=self._tls is not None).serve()

    async def _tunnel(self, permit: Permit) -> None:
        await self._listen(SILENCE_SECONDS if self._target.port in _WEB_PORTS else _GLANCE_SECONDS)
        spoke = bool(self._opening.data or self._opening.speech)
        if not spoke or await self._is_opaque(permit):
            upstream = await self._means.dialler.dial(self._target, permit.decision, self._warden.charge)
            self._upstream, permit.address = upstream, upstream.address
            finished = asyncio.Event()
            await alongside(self._up(upstream, permit, finished, spoke), self._down(upstream, finished))
        if self._opening.speech is Speech.HTTP:
            requests = Requests(self._means, self._warden, await self._accept(), tls=False, tunnel=permit)
            await requests.serve(self._upstream)

    async def _is_opaque(self, permit: Permit) -> bool:
        """Waits for the client to speak. False for plain HTTP, in which every Host has to be checked."""
        if not self._opening.data and self._opening.speech is None:
            await self._hear()
        await self._listen(HANDSHAKE_SECONDS if self._opening.may_be_tls else _LINE_SECONDS)
        self._require_honest_opening(permit)
        return self._opening.speech is not Speech.HTTP

    async def _up(self, upstream: Upstream, permit: Permit, finished: asyncio.Event, vetted: bool) -> None:
        if not vetted and not await self._is_opaque(permit):
            return
        opening, data = self._opening, bytes(self._opening.data)
        self._mute = True
        with suppress(BrokenPipeError, ConnectionResetError):  # the server's last words are still delivered
            while data:
                await upstream.pipe.write(data)
                data = await self._guest.read(HAUL)
                if opening.speech is None:
                    opening.feed(data)
                    if opening.speech is Speech.HTTP:
                        raise Refused("it sent an HTTP request too slowly for its Host to be checked")
                    self._require_honest_opening(permit)
        if not data and not self._guest.complete:
            raise ConnectionResetError
        upstream.socket.write_eof()
        await finished.wait()

    async def _down(self, upstream: Upstream, finished: asyncio.Event) -> None:
        await pump(upstream.pipe, self._guest)
        self._guest.write_eof()
        finished.set()

    def _require_honest_opening(self, permit: Permit) -> None:
        opening = self._opening
        # A front end that serves many sites picks one by a Host that we cannot see, unless an SNI binds it.
        one_site = permit.decision.named or is_address(self._target.host)
        if opening.speech is Speech.TLS:
            self._require_server_name(optional=one_site)
        elif opening.speech is None and opening.may_be_tls:
            raise Refused("its TLS ClientHello did not arrive in time")
        elif opening.speech is Speech.HTTP2 and not one_site:
            raise Refused("it speaks HTTP/2 without TLS, in which the gateway cannot check the host")

    def _require_server_name(self, *, optional: bool) -> None:
        if (name := self._opening.server_name) is None:
            if not optional:
                raise Refused("its TLS handshake names no server (SNI)")
        elif not names(name, self._target):
            raise Refused("its TLS handshake names another server (SNI) than the one that was connected to")

    async def _hear(self) -> None:
        data = await self._guest.read(PIECE)
        try:
            self._opening.feed(data)
        except Refused:
            self._mute = True
            raise

    async def _listen(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._opening.speech is None:
                    await self._hear()

    async def _accept(self) -> Client:
        early = bytes(self._opening.data)
        if self._opening.speech is Speech.HTTP:
            self._client = Client(self._guest, early.lstrip(b"\r\n"))
            return self._client
        # For the name that the client expects, so that it can read a refusal too.
        name = self._target.host
        with suppress(ValueError):
            name = Target.parse(self._opening.server_name or name, self._target.port).host
        tls = TlsPipe(self._guest, await self._means.ca.context_for(name), early=early)
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                await tls.handshake()
        except OSError:
            self._mute = True
            raise Refused(
                "the client gave up its TLS handshake with the gateway; it must trust the CA in "
                "$SSL_CERT_FILE, and accept HTTP/1.1"
            ) from None
        self._tls, self._client = tls, Client(tls)
        return self._client

    async def _stop(self, ending: Stopped) -> None:
        self._warden.end(ending.why)
        if isinstance(ending, Refused):
            await self._warden.deny(ending)
            await self._means.refusals.wait()
        subject = str(self._target)
        with suppress(Refused, Failed):
            if not self._mute and await self._explain(ending, subject):
                return
        self._guest.close(ending.explain(subject))

    async def _explain(self, ending: Stopped, subject: str) -> bool:
        if self._client is None:
            await self._listen(HANDSHAKE_SECONDS if self._target.port in _WEB_PORTS else SILENCE_SECONDS)
            if self._opening.speech is Speech.SSH:
                await self._guest.write(_ssh_farewell(ending.explain(subject) + _SSH_ADVICE))
                return True
            if self._opening.speech not in (Speech.TLS, Speech.HTTP):
                return False
            if not await (await self._accept()).request(HANDSHAKE_SECONDS):
                return False
        return self._client is not None and await self._client.explain(ending, subject)

    async def _linger(self) -> None:
        """Closing on a client that is still sending would reset it before it has read our answer."""
        if self._tls:
            await self._tls.finish()
        self._guest.write_eof()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self._guest.read(PIECE):
                    pass


def _ssh_farewell(text: str) -> bytes:
    """A banner and a DISCONNECT (RFC 4253 sections 6 and 11.1), whose text OpenSSH prints."""
    words = " ".join(text.split()).encode()
    # Reason 1 is HOST_NOT_ALLOWED_TO_CONNECT; the last field is an empty language tag.
    payload = b"\1" + (1).to_bytes(4) + len(words).to_bytes(4) + words + bytes(4)
    padding = 4 + -(len(payload) + 9) % 8
    packet = bytes([padding]) + payload + bytes(padding)
    return b"SSH-2.0-taskcell\r\n" + len(packet).to_bytes(4) + packet
