"""Recognises a local caller by what the kernel says of its socket, and then by its token if it sends one.

Over TCP only a token counts, or a browser session.
"""

import asyncio
import os
import pwd
import socket
import struct
from functools import cache, partial
from pathlib import Path

from fastapi import HTTPException
from fastapi.requests import HTTPConnection
from uvicorn.protocols.http.h11_impl import H11Protocol

from taskcell.core.principal import Principal
from taskcell.fleet.access.callers import DEFAULT_PROJECT, Caller, Unauthenticated
from taskcell.fleet.access.tokens import Tokens
from taskcell_api.socket_owner import owner_of

_PTS_MAJOR = 136
_UCRED = struct.Struct("iII")  # pid, uid, gid


class PeerProtocol(H11Protocol):
    """Gives each request on a unix socket `state.peer_pid` and `state.peer_uid`.

    One over TCP gets `state.peer_owner`, which blocks, and looks its connection up once.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        connected = transport.get_extra_info("socket")
        if connected.family == socket.AF_UNIX:
            pid, uid, _ = _UCRED.unpack(
                connected.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size)
            )
            self.app_state = {**self.app_state, "peer_pid": pid, "peer_uid": uid}
        else:
            ends = map(transport.get_extra_info, ("peername", "sockname"))
            self.app_state = {**self.app_state, "peer_owner": cache(partial(owner_of, *ends))}
        super().connection_made(transport)


async def authenticate_peer(request: HTTPConnection, tokens: Tokens) -> Caller:
    uid: int | None = getattr(request.state, "peer_uid", None)
    if uid not in (None, os.geteuid()):
        raise HTTPException(403, "this server belongs to another user; use a TASKCELL_HOME of your own")
    if uid is None or "authorization" in request.headers:
        return await authenticate_token(request, tokens)
    pid: int = request.state.peer_pid
    evidence = f"local process {pid} of uid {uid}"
    return Caller(principal_of(uid), DEFAULT_PROJECT, evidence, terminal=_foreground_terminal(pid))


async def authenticate_token(request: HTTPConnection, tokens: Tokens) -> Caller:
    if (header := request.headers.get("authorization")) is None:
        raise Unauthenticated(
            "this port needs a token; set TASKCELL_TOKEN to one from `taskcell token create`"
        )
    scheme, _, token = header.partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated("send the token as `Authorization: Bearer TOKEN`")
    return await tokens.callers.get(token.strip())


def _foreground_terminal(pid: int) -> str | None:
    """Its controlling terminal, if it may read from it now. Any program can make itself one."""
    try:
        status = Path(f"/proc/{pid}/stat").read_bytes()
    except OSError:  # gone, or in a namespace that this process cannot see
        return None
    group, _, device, foreground = map(int, status.rpartition(b")")[2].split()[2:6])
    if device == 0 or group != foreground:
        return None
    major, minor = os.major(device & 0xFFFFFFFF), os.minor(device & 0xFFFFFFFF)
    return f"pts/{minor}" if major == _PTS_MAJOR else f"{major}:{minor}"


def principal_of(uid: int) -> Principal:
    """A machine: any program of that user's can open the socket, so it does not show that a person did."""
    try:
        name = pwd.getpwuid(uid).pw_name
    except KeyError:
        name = f"uid {uid}"
    return Principal(name=name, kind="machine")
