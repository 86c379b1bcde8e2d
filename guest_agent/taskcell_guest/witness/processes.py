"""Program starts.

The kernel's process events give only a pid, and `rm x` is gone before /proc can be read. An audit record is
written during the `execve` itself, so a command is named in full however briefly it lives.
"""

import os
import re

from taskcell_guest.platform import Platform
from taskcell_guest.witness import audit
from taskcell_guest.witness.batch import Batch
from taskcell_guest.witness.messages import MAX_ARGUMENTS, MAX_COMMAND, Start, text_of

# The kernel quotes a plain string, and writes any other in hex, so no value holds a space or a quote.
_STRING = rb'("[^"]*"|[0-9A-F]*)'
_CALL = re.compile(rb"audit\((\S+)\): .*? ppid=(\d+) pid=(\d+) auid=\d+ uid=(\d+) .*? exe=" + _STRING)
_ARGUMENTS = re.compile(rb"audit\((\S+)\): argc=(\d+)")
_ARGUMENT = re.compile(rb" a\d+(\[\d+\])?=" + _STRING)
_MAX_WAITING = 256
_STEP = 16  # records between two looks at the clock


class Starts:
    """Pairs each call's record with that of its arguments, which follows it. No I/O."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._waiting: dict[bytes, Start] = {}

    def take(self, kind: int, text: bytes) -> None:
        if kind == audit.SYSCALL and (call := _CALL.match(text)):
            if len(self._waiting) >= _MAX_WAITING:
                self.flush()
            stamp, parent, pid, user, program = call.groups()
            self._waiting[stamp] = Start(int(pid), int(parent), int(user), text_of(_value(program)), (), True)
        elif kind == audit.SYSCALL:
            self._batch.lost("processes", "unread", 1, "The kernel's record had an unknown form.")
        elif kind == audit.EXECVE and (head := _ARGUMENTS.match(text)) and head[1] in self._waiting:
            arguments, cut = _arguments(text, int(head[2]))
            self._batch.started(self._waiting.pop(head[1])._replace(arguments=arguments, cut=cut))

    def flush(self) -> None:
        """Report the starts whose arguments never came."""
        for start in self._waiting.values():
            self._batch.started(start)
        self._waiting.clear()


class Processes:
    def __init__(self, platform: Platform, batch: Batch) -> None:
        self.caught_up = False
        self._batch = batch
        self._starts = Starts(batch)
        self._mark = os.urandom(8).hex().encode()
        self._audit = audit.Audit(platform)
        try:
            self._status = self._audit.status()
        except OSError:
            self.close()
            raise

    def fileno(self) -> int:
        return self._audit.fileno()

    def step(self) -> bool:
        for _ in range(_STEP):
            if (record := self._audit.read()) is None:
                return False
            if record[0] == audit.MARK and self._mark in record[1]:
                self.caught_up = True
                self._starts.flush()
            else:
                self._starts.take(*record)
        return True

    def check(self) -> None:
        before, self._status = self._status, self._audit.status()
        if (lost := self._status.lost - before.lost) > 0:
            detail = f"The kernel dropped {lost} audit records. A start has two, or more if it is long."
            self._batch.lost("processes", "overflow", None, detail)
        if before.ours and not self._status.ours:
            self._batch.lost("processes", "interrupted", None, "Something in the guest turned auditing off.")

    def mark_end(self) -> None:
        self._audit.mark(self._mark)

    def abandon(self) -> None:
        self._starts.flush()
        self._batch.lost("processes", "unread", None, "The kernel's queue was not read to its end.")

    def close(self) -> None:
        self._audit.close()


def _arguments(text: bytes, count: int) -> tuple[list[str], bool]:
    """Only the first record is read. It holds more than we keep, unless an argument is split across two."""
    arguments: list[str] = []
    room = MAX_COMMAND
    for match in _ARGUMENT.finditer(text):
        if len(arguments) == MAX_ARGUMENTS:
            break
        argument = _value(match[2]).decode(errors="backslashreplace")
        arguments.append(argument[:room])
        room -= len(argument)
        if room < 0 or match[1]:
            return arguments, True
    return arguments, len(arguments) < count


def _value(field: bytes) -> bytes:
    return field[1:-1] if field.startswith(b'"') else bytes.fromhex(field[: len(field) & ~1].decode())
