"""The model route: the guest's requests, sent on with the key, logged, counted and retried."""

import asyncio
import hashlib
import itertools
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, Self

import httpx
from pydantic import SecretStr
from tenacity import AsyncRetrying, retry_if_exception

from taskcell.core.errors import RunFailure, VmFailure
from taskcell.core.events.model import ModelFailed, ModelRefused, ModelResponded
from taskcell.core.journal import Journal
from taskcell.core.providers import Model
from taskcell.core.reasons import Reason, ReasonCode
from taskcell.core.result import TokenUse
from taskcell.core.text import one_line
from taskcell.gateway.canned import error_body
from taskcell.gateway.faults import ATTEMPTS, Fault
from taskcell.gateway.guest_json import compact
from taskcell.gateway.http import ByteStream, HttpClient, Refusal
from taskcell.gateway.model_request import MAX_BODY, ModelRequest, admit, key_header, upstream_path
from taskcell.gateway.quota import QuotaJournal
from taskcell.gateway.redaction import Redactor
from taskcell.gateway.relay import JSON_HEADERS, Relay
from taskcell.gateway.transcript import Transcript
from taskcell.gateway.upstream import client_for
from taskcell.policy.document import Policy

MAX_CALLS = 8  # at once; more wait their turn, with their bodies unread
_LOGGED_REFUSALS = 100
_REMEMBERED_CALLS = 64
_BYTES_PER_TOKEN = 4  # for what the provider did not count


class Caller(ByteStream, Protocol):
    """A stream from a guest, or from a visitor."""

    def close(self) -> None: ...

    async def wait_closed(self) -> None: ...


class Allowance(Protocol):
    """What the route needs of whoever holds a run's policy."""

    @property
    def policy(self) -> Policy: ...

    def may_call_model(self) -> bool: ...

    def spend_tokens(self, use: TokenUse) -> None: ...


@dataclass
class _Call:
    """A reply cannot be retried here once the guest has part of it, or has hung up. The guest sends the
    request again instead, and that goes on with the same call, so both draw on one count of attempts."""

    number: int
    attempts: int = 0
    fault: Fault | None = None  # of the last attempt
    wait: float = 0.0  # seconds before the next

    @property
    def spent(self) -> bool:
        return self.fault is not None and (not self.fault.transient or self.attempts >= ATTEMPTS)


class ModelRoute:
    def __init__(
        self,
        model: Model,
        base_url: str | None,
        key: SecretStr,
        journal: Journal,
        allowance: Allowance,
        environment: Mapping[str, str] = os.environ,
        recording: httpx.AsyncBaseTransport | None = None,  # answers in the provider's place
    ) -> None:
        self.tokens = TokenUse()
        self.failure: Reason | None = None  # set if the last call gave the guest no whole reply
        self._model = model
        self._allowance = allowance
        self._recording = recording
        self._environment = environment  # for its proxy and CA settings
        self._base_url = (base_url or model.provider.base_url).rstrip("/")
        self._key = SecretStr(key.get_secret_value().strip())
        self._redactor = Redactor(self._key)
        self._journal = QuotaJournal(journal, "The model's traffic")
        self._transcript = Transcript(self._journal, self._redactor, model)
        self._slots = asyncio.Semaphore(MAX_CALLS)
        self._numbers = itertools.count(1)
        self._refusals = itertools.count(1)
        self._failed: dict[bytes, _Call] = {}  # by the digest of the request's body

    async def __aenter__(self) -> Self:
        if self._recording:
            self._client = httpx.AsyncClient(transport=self._recording, trust_env=False)
            return self
        if not re.fullmatch(r"[!-~]+", self._key.get_secret_value()):
            variable = self._model.provider.key_variable
            message = f"{variable} is empty, or holds a character that no key has. Set it again."
            raise RunFailure(ReasonCode.MODEL_UNAVAILABLE, message)
        try:
            self._client = await asyncio.to_thread(client_for, self._base_url, self._environment)
        except (ValueError, ImportError, OSError, httpx.InvalidURL) as error:
            # The error's own text may quote a proxy's password.
            message = (
                f"The host's proxy or CA settings cannot be used ({type(error).__name__}). "
                "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE; a SOCKS proxy needs the socksio package."
            )
            raise RunFailure(ReasonCode.MODEL_UNAVAILABLE, message) from None
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.aclose()

    async def serve(self, stream: Caller) -> None:
        """One request a stream. A log that cannot be written raises, and then nothing more is sent."""
        serving = asyncio.create_task(self._serve(HttpClient(stream)))
        hung_up = asyncio.create_task(stream.wait_closed())
        try:
            await asyncio.wait([serving, hung_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            hung_up.cancel()
            serving.cancel()  # so that a reply which nobody will read is not paid for to its end
            await asyncio.wait([serving])
            stream.close()
        if not serving.cancelled():
            with suppress(ConnectionError):
                serving.result()

    async def _serve(self, guest: HttpClient) -> None:
        try:
            if head := await guest.next_request():
                upstream_path(self._model, head)
                async with self._slots:
                    body = await guest.body(MAX_BODY)
                    allowed = self._allowance.policy.model.provider_tools
                    request = await asyncio.to_thread(admit, self._model, head, body, provider_tools=allowed)
                    del body  # so that a long call holds one copy fewer
                    self._require_budget()
                    await self._call(guest, request)
        except Refusal as refusal:
            if next(self._refusals) <= _LOGGED_REFUSALS:
                await self._journal.append(ModelRefused(status=refusal.status, message=str(refusal)))
            await guest.respond(
                refusal.status, JSON_HEADERS, error_body("invalid_request_error", str(refusal))
            )

    def _require_budget(self) -> None:
        if not self._allowance.may_call_model():
            raise Refusal(403, "This task has used all of its tokens (limits.tokens).")

    async def _call(self, guest: HttpClient, request: ModelRequest) -> None:
        digest = hashlib.sha256(request.body).digest()
        if (call := self._failed.pop(digest, None)) is None:
            call = _Call(next(self._numbers))
            await self._transcript.log(call.number, self._base_url + request.path, request)
        try:
            await self._keep_trying(guest, request, call)
        finally:
            if call.fault is not None:
                self._failed[digest] = call
                if len(self._failed) > _REMEMBERED_CALLS:
                    del self._failed[next(iter(self._failed))]
        if call.fault is None:
            return
        self.failure = call.fault.reason(self._model, self._redactor.text(self._base_url), call.attempts)
        if guest.responding:
            return  # dropping the connection is all that can say it now
        self._failed.pop(digest, None)
        if call.fault.status in (400, 401, 403, 404, 413):
            # As the provider said it: from these words dsh learns that it must shorten the conversation.
            await guest.respond(call.fault.status, JSON_HEADERS, call.fault.body)
        else:
            # Not the provider's 429 or 503, which a client would answer with retries of its own.
            await guest.respond(400, JSON_HEADERS, error_body("invalid_request_error", self.failure.message))

    async def _keep_trying(self, guest: HttpClient, request: ModelRequest, call: _Call) -> None:
        if call.spent:
            return
        await asyncio.sleep(call.wait)
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: isinstance(error, Fault) and not guest.responding),
            stop=lambda _: call.spent,
            wait=lambda _: call.wait,
            reraise=True,
        )
        with suppress(Fault):
            await retrying(self._attempt, guest, request, call)

    async def _attempt(self, guest: HttpClient, request: ModelRequest, call: _Call) -> None:
        self._require_budget()  # other calls may have spent it during a wait
        call.attempts += 1
        relay = Relay(guest, self._model.provider.wire, self._redactor, streamed=request.streamed)
        headers = {**request.headers, **key_header(self._model, self._key)}
        outgoing = self._client.build_request(
            "POST", self._base_url + request.path, headers=headers, content=request.body
        )
        started = time.monotonic()
        try:
            await relay.run(self._client, outgoing)
        except Fault as fault:
            call.fault, call.wait = fault, fault.wait(call.attempts)
            await self._log_failure(call, relay, fault, will_retry=not call.spent)
            raise
        except (asyncio.CancelledError, ConnectionError, VmFailure):
            call.fault = Fault("the agent stopped waiting for the reply", transient=True)
            with suppress(RunFailure):  # the run may be ending for want of a log
                await self._log_failure(call, relay, call.fault, will_retry=False)
            raise
        finally:
            self.tokens += relay.reader.tokens
            self._allowance.spend_tokens(_cost(request, relay))
        call.fault = self.failure = None
        # Shielded: a reply that was paid for is logged even if the guest hangs up now.
        await asyncio.shield(self._log_response(call, relay, time.monotonic() - started))
        await relay.finish()

    async def _log_response(self, call: _Call, relay: Relay, seconds: float) -> None:
        reader, reply = relay.reader, relay.reader.reply
        await self._journal.append(
            ModelResponded(
                call=call.number,
                stop=reader.stop and one_line(reader.stop, 60),
                tool_calls=len(reply.tool_calls),
                tokens=reader.tokens,
                seconds=round(seconds, 3),
                reply=await self._journal.put_blob(self._redactor.content(compact(reply.model_dump()))),
                stream=await self._journal.put_blob(bytes(relay.received)),
            )
        )

    async def _log_failure(self, call: _Call, relay: Relay, fault: Fault, will_retry: bool) -> None:
        received = bytes(relay.received) or fault.body
        await self._journal.append(
            ModelFailed(
                call=call.number,
                attempt=call.attempts,
                status=fault.status,
                message=str(fault),
                will_retry=will_retry,
                tokens=relay.reader.tokens,
                received=await self._journal.put_blob(received) if received else None,
            )
        )


def _cost(request: ModelRequest, relay: Relay) -> TokenUse:
    """What the budget is charged. Counts come last in a stream, and hanging up must not make a reply free."""
    counted, reply = relay.reader.tokens, relay.reader.reply
    if not relay.received or (relay.reader.ended and counted.total):
        return counted
    written = len(reply.text) + len(reply.reasoning) + sum(len(call.arguments) for call in reply.tool_calls)
    return TokenUse(
        input=counted.input + counted.cached_input or len(request.body) // _BYTES_PER_TOKEN,
        output=max(counted.output, written // _BYTES_PER_TOKEN),
    )
