"""A fleet's `Control`: finds the host that has a run, and passes the call on."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

from taskcell.core.approvals import Answer, Approval, Resolution
from taskcell.core.errors import Conflict, NotFound
from taskcell.core.events.base import Entry
from taskcell.core.ids import task_of
from taskcell.core.principal import Principal
from taskcell.core.visits import Frame, Pipe, Via, Visit
from taskcell.fleet.database import OUTAGES
from taskcell.fleet.errors import Unavailable
from taskcell.fleet.link.tls import name_of
from taskcell.fleet.link.wire import Call, Kind, Line, Refusal, adapters
from taskcell.fleet.records import Records, Whereabouts
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.views import DoorView, PolicyView, State
from taskcell.policy.document import Policy

_DIALLING = 5.0  # seconds
_ARRIVAL = 10.0  # seconds that a call waits for a queued run, which may be about to start
_HEARTBEAT = 15.0  # seconds between batches when a followed log is silent
_WATCH = 2.0  # seconds between looks at whether a call's host still has the run
_AFTERWARDS = 30.0  # seconds that a call may last once its run has ended on that host


class RemoteControl:
    def __init__(self, records: Records, bundles: Bundles, tls: ssl.SSLContext) -> None:
        self._records = records
        self._bundles = bundles
        self._tls = tls

    async def expect(self, run: str) -> None:
        await self._if_placed(run, "expect")

    async def cancel(self, run: str, by: Principal) -> None:
        with suppress(Unavailable):  # its host also looks for cancellations in the records
            await self._if_placed(run, "cancel", by=by)

    async def wait(self, run: str) -> None:
        pause = _Pause()
        while (place := await self._find(run)).state is not State.FINISHED:
            with suppress(Unavailable):
                if place.host:
                    return cast(None, await self._call(place, run, "wait"))
            await pause()
        return None

    async def entries(self, run: str, start: int, *, follow: bool) -> AsyncIterator[Sequence[Entry]]:
        pause, beat = _Pause(), time.monotonic()
        while (place := await self._find(run)).state is not State.FINISHED:
            try:
                if place.host:
                    async with self._line(place, run, "entries", start=start, follow=follow) as line:
                        while (message := await _hear(line))[0] is Kind.ITEM:
                            yield (batch := adapters("entries")["return"].validate_json(message[1]))
                            start += len(batch)
                    if (await self._find(run)).sealed_by == place.host:
                        return
            except Unavailable:
                if not follow:
                    raise
            if not follow:
                return
            if time.monotonic() - beat > _HEARTBEAT:
                beat = time.monotonic()
                yield ()
            await pause()
        async for batch in self._bundles.entries(run, start):
            yield batch

    async def blob(self, run: str, digest: str) -> bytes:
        if (place := await self._find(run)).state is State.FINISHED:
            return await self._bundles.blob(run, digest)
        if place.host is None:
            raise NotFound(f"no host has run {run} now; ask again when it runs, or has ended")
        return cast(bytes, await self._call(place, run, "blob", digest=digest))

    async def approvals(self, run: str) -> Sequence[Approval]:
        return await self._if_placed(run, "approvals") or ()

    async def answer(self, run: str, approval: str, answer: Answer) -> Resolution:
        if resolution := await self._if_placed(run, "answer", approval=approval, answer=answer):
            return cast(Resolution, resolution)
        raise Conflict(f"approval {approval} has ended with its run")

    async def policy(self, run: str) -> PolicyView | None:
        return cast(PolicyView | None, await self._if_placed(run, "policy"))

    async def set_policy(
        self, run: str, policy: Policy, by: Principal, replaces: int | None = None
    ) -> PolicyView:
        change = {"policy": policy, "by": by, "replaces": replaces}
        return cast(PolicyView, await self._call(await self._reach(run), run, "set_policy", **change))

    async def door(self, run: str) -> DoorView | None:
        return cast(DoorView | None, await self._if_placed(run, "door"))

    async def ready(self, run: str) -> None:
        await self._call(await self._reach(run), run, "ready")

    async def visit(self, run: str, visit: Visit, pipe: Pipe, by: Principal, via: Via) -> None:
        async with self._line(await self._reach(run), run, "visit", visit=visit, by=by, via=via) as line:
            forwarding = asyncio.create_task(_forward(pipe, line))
            try:
                while (message := await _hear(line))[0] is Kind.FRAME:
                    try:
                        await pipe.send(Frame.decode(message[1]))
                    except ConnectionError:
                        return
            finally:
                forwarding.cancel()

    async def pause(self, run: str, by: Principal) -> None:
        await self._call(await self._reach(run), run, "pause", by=by)

    async def resume(self, run: str, by: Principal) -> None:
        await self._call(await self._reach(run), run, "resume", by=by)

    async def close(self, run: str, by: Principal, *, deliver: bool) -> None:
        await self._call(await self._reach(run), run, "close", by=by, deliver=deliver)

    async def _find(self, run: str) -> Whereabouts:
        return await asyncio.to_thread(self._records.whereabouts, run)

    async def _reach(self, run: str) -> Whereabouts:
        task, pause, deadline = task_of(run), _Pause(), time.monotonic() + _ARRIVAL
        while (place := await self._find(run)).host is None:
            if place.state is not State.QUEUED:
                raise Conflict(
                    f"{task} has ended or lost its host, so its guest is gone; see `taskcell show {task}`"
                )
            if time.monotonic() > deadline:
                raise Conflict(f"{task} is still queued, and has no guest yet; try again when it runs")
            await pause()
        return place

    async def _if_placed(self, run: str, method: str, /, **arguments: object) -> Any:
        place = await self._find(run)
        return await self._call(place, run, method, **arguments) if place.host else None

    async def _call(self, place: Whereabouts, run: str, method: str, /, **arguments: object) -> Any:
        async with self._line(place, run, method, **arguments) as line:
            _, content = await _hear(line)
        kind = adapters(method).get("return")
        return kind.validate_json(content) if kind else content

    @asynccontextmanager
    async def _line(
        self, place: Whereabouts, run: str, method: str, /, **arguments: object
    ) -> AsyncIterator[Line]:
        types = adapters(method)
        values = {n: types[n].dump_python(v, mode="json") for n, v in {"run": run, **arguments}.items()}
        address, _, port = str(place.address).rpartition(":")
        try:
            dialling = asyncio.open_connection(
                address.strip("[]"), int(port), ssl=self._tls, server_hostname=name_of(str(place.host))
            )
            line = Line(*await asyncio.wait_for(dialling, _DIALLING))
            watching = asyncio.create_task(self._watch(run, place, line))
            try:
                await line.send(Kind.CALL, Call(method=method, arguments=values).model_dump_json().encode())
                yield line
            finally:
                watching.cancel()
                line.drop()
        except OSError as error:
            raise Unavailable(
                f"host {place.host}, which has run {run}, does not answer ({type(error).__name__}); "
                "try again, since the fleet soon ends a silent host's runs"
            ) from None

    async def _watch(self, run: str, place: Whereabouts, line: Line) -> None:
        """A frozen host keeps its connections open, so only the records show that it is lost."""
        now = place
        while now.host == place.host:
            await asyncio.sleep(_WATCH)
            with suppress(*OUTAGES):
                now = await self._find(run)
        if now.sealed_by == place.host:
            await asyncio.sleep(_AFTERWARDS)
        line.drop()


class _Pause:
    """Short at first, since most runs start at once."""

    def __init__(self) -> None:
        self._seconds = 0.02

    async def __call__(self) -> None:
        await asyncio.sleep(self._seconds)
        self._seconds = min(self._seconds * 1.5, 1.0)


async def _hear(line: Line) -> tuple[Kind, bytes]:
    kind, content = await line.receive()
    if kind is Kind.REFUSAL:
        raise Refusal.model_validate_json(content).error
    return kind, content


async def _forward(pipe: Pipe, line: Line) -> None:
    with suppress(ConnectionError):  # whatever the worker said last is still to be read
        while frame := await pipe.receive():
            await line.send(Kind.FRAME, frame.encode())
        line.drop()
