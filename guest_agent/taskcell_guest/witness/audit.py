"""The kernel's audit system, set to record every successful `execve` and never to make a process wait."""

import os
import socket
import struct
from contextlib import ExitStack, suppress
from typing import NamedTuple

from taskcell_guest.platform import Platform

MARK, SYSCALL, EXECVE = 1005, 1300, 1309  # the kinds of record that we ask for
_ERROR, _GET, _SET, _ADD_RULE, _DELETE_RULE = 2, 1000, 1001, 1011, 1012
_REQUEST, _ACKNOWLEDGE = 1, 4
_HEADER = struct.Struct("=IHHII")  # length, kind, flags, sequence, port
_STATUS = struct.Struct(
    "=10I"
)  # mask, enabled, failure, pid, rate, backlog limit, lost, backlog, features, wait
_SET_ALL = 0x3F
_BACKLOG = 4096  # records, two for each start
_EXIT_LIST, _EXCLUDE_LIST, _ALWAYS = 4, 5, 2
_ARCH, _KIND, _SUCCESS = 11, 12, 104
_EQUAL, _NOT_EQUAL = 0x40000000, 0x30000000
_EXEC_CALLS = {0xC000003E: (59, 322), 0x40000003: (11, 358)}  # execve and execveat, on x86-64 and i386
_SO_RCVBUFFORCE, _SOL_NETLINK, _NO_ENOBUFS = 33, 270, 5
_BUFFER = 4 * 1024 * 1024
_MAX_MESSAGE = 16384
_ANSWER_SECONDS = 2


class Status(NamedTuple):
    ours: bool  # it is on, and reports to this process
    lost: int  # records, since boot


class Audit:
    def __init__(self, platform: Platform) -> None:
        with ExitStack() as undo:
            # Two sockets, so that an answer never queues behind records.
            self._control = undo.enter_context(platform.open_audit())
            self._records = undo.enter_context(platform.open_audit())
            self._control.settimeout(_ANSWER_SECONDS)
            self._records.settimeout(_ANSWER_SECONDS)
            self._records.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER)
            self._records.setsockopt(_SOL_NETLINK, _NO_ENOBUFS, 1)  # the kernel retries, then counts a loss
            undo.callback(self._switch_off)
            for rule in _rules():
                with suppress(FileExistsError):
                    _ask(self._control, _ADD_RULE, rule)
            _ask(self._records, _SET, _settings(enabled=True))
            self._records.setblocking(False)
            self._undo = undo.pop_all()

    def fileno(self) -> int:
        return self._records.fileno()

    def read(self) -> tuple[int, bytes] | None:
        """The next record's kind and text."""
        try:
            message = self._records.recv(_MAX_MESSAGE)
        except BlockingIOError:
            return None
        return _HEADER.unpack_from(message)[1], message[_HEADER.size :]

    def status(self) -> Status:
        _, enabled, _, pid, _, _, lost, *_ = _STATUS.unpack_from(_ask(self._control, _GET, b""))
        return Status(bool(enabled) and pid == os.getpid(), lost)

    def mark(self, text: bytes) -> None:
        """Queue a record of our own, behind all that has happened so far."""
        _ask(self._control, MARK, text + b"\0")

    def close(self) -> None:
        self._undo.close()

    def _switch_off(self) -> None:
        with suppress(OSError):  # root in the guest may have changed any of it
            _ask(self._control, _SET, _settings(enabled=False))
            for rule in _rules():
                _ask(self._control, _DELETE_RULE, rule)


def _ask(link: socket.socket, kind: int, body: bytes) -> bytes:
    flags = _REQUEST if kind == _GET else _REQUEST | _ACKNOWLEDGE
    link.send(_HEADER.pack(_HEADER.size + len(body), kind, flags, 0, 0) + body)
    while True:
        message = link.recv(_MAX_MESSAGE)
        answer, content = _HEADER.unpack_from(message)[1], message[_HEADER.size :]
        if answer == _ERROR and (number := -struct.unpack_from("=i", content)[0]) > 0:
            raise OSError(number, f"audit: {os.strerror(number)}")
        if answer == (_GET if kind == _GET else _ERROR):
            return content


def _settings(*, enabled: bool) -> bytes:
    """Failures are silent, there is no rate limit, and a full backlog loses records instead of blocking."""
    return _STATUS.pack(_SET_ALL, enabled, 0, os.getpid() if enabled else 0, 0, _BACKLOG, 0, 0, 0, 0)


def _rules() -> list[bytes]:
    rules = [_rule(_EXCLUDE_LIST, (), [(_KIND, _NOT_EQUAL, kind) for kind in (MARK, SYSCALL, EXECVE)])]
    for arch, calls in _EXEC_CALLS.items():
        rules.append(_rule(_EXIT_LIST, calls, [(_ARCH, _EQUAL, arch), (_SUCCESS, _EQUAL, 1)]))
    return rules


def _rule(chain: int, calls: tuple[int, ...], tests: list[tuple[int, int, int]]) -> bytes:
    """A `struct audit_rule_data`."""
    mask = sum(1 << call for call in calls).to_bytes(256, "little")
    fields, operators, values = (
        struct.pack(f"={len(tests)}I", *column) for column in zip(*tests, strict=True)
    )
    columns = b"".join(column.ljust(256, b"\0") for column in (fields, values, operators))
    return struct.pack("=3I", chain, _ALWAYS, len(tests)) + mask + columns + bytes(4)
