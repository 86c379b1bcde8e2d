"""A client for QMP, QEMU's control protocol. Callers set the deadlines."""

import asyncio
import itertools
import json
import socket
from typing import Any

from taskcell.core.errors import VmFailure
from taskcell.core.text import one_line
from taskcell.core.units import MIB

_MAX_LINE = 65536
_MAX_STATE = 64 * MIB  # device state is about 100 KiB


class Monitor:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._connection = connection
        self._received = b""
        self._ids = itertools.count()

    async def greet(self) -> None:
        await self._read()
        await self.call("qmp_capabilities")

    async def call(self, command: str, passing: socket.socket | None = None, **arguments: object) -> Any:
        ours = next(self._ids)  # the reply to a call that was cancelled may still be on its way
        request = json.dumps({"execute": command, "arguments": arguments, "id": ours}).encode()
        socket.send_fds(self._connection, [request], [passing.fileno()] if passing else [])
        while "event" in (reply := await self._read()) or reply.get("id", ours) != ours:
            await asyncio.sleep(0)  # a flood of events must not keep the deadline from firing
        if "return" not in reply:
            raise VmFailure(f"QEMU refused `{command}`: {one_line(str(reply.get('error')))}")
        return reply["return"]

    async def save_devices(self) -> bytes:
        """Pause the guest, and return all its state except its memory."""
        await self.call("stop")
        state = bytearray()
        with await self._migration("migrate") as stream:
            while chunk := await asyncio.get_running_loop().sock_recv(stream, 65536):
                state += chunk
                if len(state) > _MAX_STATE:
                    raise VmFailure("QEMU sent more device state than a snapshot can hold.")
        await self._migrated()
        return bytes(state)

    async def load_devices(self, state: bytes) -> None:
        """Give a QEMU that waits for a migration the rest of its state, and let the guest run."""
        with await self._migration("migrate-incoming") as stream:
            await asyncio.get_running_loop().sock_sendall(stream, state)
        await self._migrated()
        await self.call("cont")

    async def _migration(self, command: str) -> socket.socket:
        """Migrates through a socket: no version of QEMU frowns on that, and it needs no file."""
        capability = {"capability": "x-ignore-shared", "state": True}
        await self.call("migrate-set-capabilities", capabilities=[capability])
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                await self.call("getfd", passing=theirs, fdname="state")
            await self.call(command, uri="fd:state")
        except BaseException:
            ours.close()
            raise
        ours.setblocking(False)
        return ours

    async def _migrated(self) -> None:
        while True:
            match await self.call("query-migrate"):
                case {"status": "completed"}:
                    return
                case {"status": "failed" | "cancelled"} as report:
                    raise VmFailure(f"QEMU could not move the guest's state: {one_line(str(report))}")
            await asyncio.sleep(0.001)

    async def _read(self) -> dict[str, Any]:
        while b"\n" not in self._received and len(self._received) < _MAX_LINE:
            chunk = await asyncio.get_running_loop().sock_recv(self._connection, _MAX_LINE)
            if not chunk:
                raise ConnectionResetError("its monitor closed")
            self._received += chunk
        line, _, self._received = self._received.partition(b"\n")
        try:
            reply = json.loads(line)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise VmFailure("QEMU's monitor sent something that is not QMP.")
        return reply
