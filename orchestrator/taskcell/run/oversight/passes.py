"""Escalations that the host has approved for a dsh outside the guest, and that have not been used yet.

The approval comes through the bridge and the call through the provider, which caps every mode at the
policy's. A pass lifts that cap once, for the command or the file that the approver was shown.
"""

import posixpath
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from taskcell.core.actions import FileMode

_KEPT = 64  # an approved call may never be made


@dataclass(frozen=True)
class _Pass:
    mode: FileMode
    version: int  # of the policy; a later one voids it
    command: str | None
    file: str | None  # its last name, since dsh and the guest spell the folders differently


class Passes:
    def __init__(self) -> None:
        self._unused: deque[_Pass] = deque(maxlen=_KEPT)

    def grant(self, mode: FileMode, version: int, arguments: object) -> None:
        fields = arguments if isinstance(arguments, dict) else {}
        command, path = fields.get("command"), fields.get("file_path")
        if isinstance(command, str):
            self._unused.append(_Pass(mode, version, command, None))
        elif isinstance(path, str):
            self._unused.append(_Pass(mode, version, None, posixpath.basename(path)))

    def take_for_command(self, mode: FileMode, version: int, argv: Sequence[str]) -> bool:
        return self._take(mode, version, lambda one: one.command == argv[-1])

    def take_for_file(self, mode: FileMode, version: int, path: str) -> bool:
        return self._take(mode, version, lambda one: one.file == posixpath.basename(path))

    def _take(self, mode: FileMode, version: int, fits: Callable[[_Pass], bool]) -> bool:
        for one in self._unused:
            if (one.mode, one.version) == (mode, version) and fits(one):
                self._unused.remove(one)
                return True
        return False
