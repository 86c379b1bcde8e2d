"""Changes to the scratch disk, told as the workload saw them.

/workspace, /tmp and the home folder lie on that disk as they are. The rest of the root is an overlay, which
cannot be watched as a whole, so we watch its upper layer and undo its bookkeeping: it removes one of the
image's files by moving a whiteout in from its work folder, and copies one up before changing it.
"""

import os
import stat
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from taskcell_guest.witness import fanotify
from taskcell_guest.witness.batch import Batch
from taskcell_guest.witness.fanotify import Event, Handle, Notifier
from taskcell_guest.witness.folders import Folders
from taskcell_guest.witness.messages import text_of

_OWN = (
    b"/home/agent/.taskcell/",  # the Git store through which the host takes the change
    b"/home/agent/.dsh/sessions/",
    b"/tmp/dsh-subprocess-",  # where dsh keeps a tool's long output
    b"/tmp/dsh-spill-",
)
_MAX_HELD = 16384
_STEP = 32  # events between two looks at the clock


class Files:
    def __init__(self, scratch: Path, lowers: Iterable[Path], batch: Batch) -> None:
        self._scratch, self._lowers = bytes(scratch), list(map(bytes, lowers))
        self._upper, self._work = self._scratch + b"/upper/", self._scratch + b"/work/"
        self._own = tuple(self._scratch + start for start in _OWN)
        self._batch = batch
        self._pid = os.getpid()
        self._notifier = Notifier(scratch)
        self._folders = Folders(self._look_up)
        self._queue: deque[Event] = deque()
        # Events in a folder that is gone. The event of its removal, which comes later, says where it was.
        self._held: dict[Handle, list[Event]] = {}
        self._held_count = 0
        self._whiteout = b""  # the overlay makes them all as links to one inode

    def fileno(self) -> int:
        return self._notifier.fileno()

    def step(self) -> bool:
        if not self._queue:
            self._queue.extend(self._notifier.read())
        if not self._queue:
            self._give_up_held()
            return False
        for _ in range(min(_STEP, len(self._queue))):
            self._take(self._queue.popleft())
        return True

    def check(self) -> None:
        """An overflow announces itself in the queue."""

    def mark_end(self) -> None:
        """Events are queued before the call that caused them returns, so none is on its way."""

    @property
    def caught_up(self) -> bool:
        return not (self._queue or self._held or self._notifier.queued())

    def abandon(self) -> None:
        count = len(self._queue) + self._held_count + self._notifier.queued()
        self._batch.lost("files", "unread", count, "These were still queued when the watch ended.")

    def close(self) -> None:
        self._notifier.close()

    def _take(self, event: Event) -> None:
        if event.mask & fanotify.OVERFLOW:
            self._folders.forget()
            self._batch.lost("files", "overflow", None, "Files changed faster than the witness could read.")
            return
        if event.at is None:
            self._lose(1)
            return
        path = None if event.at.folder in self._held else self._folders.path(event.at)
        to = self._folders.path(event.to) if event.to else None
        if path is None:
            self._hold(event.at.folder, event)
        elif event.to and to is None:
            self._hold(event.to.folder, event)
        elif event.mask & fanotify.ON_FOLDER and event.inode in self._held:
            self._folders.place(event.inode, event.at)
            held = self._held.pop(event.inode)
            self._held_count -= len(held)
            self._queue.extendleft(reversed([*held, event]))
        else:
            if event.mask & fanotify.ON_FOLDER and event.to:
                self._folders.move(event.inode, event.to)
            elif event.mask & fanotify.ON_FOLDER and event.mask & fanotify.CREATE:
                self._folders.place(event.inode, event.at)
            if event.pid != self._pid and event.at.name != b".":
                self._report_move(event, path, to) if to else self._report(event, path)

    def _report(self, event: Event, path: bytes) -> None:
        if path.startswith((self._work, *self._own)) or event.inode == self._whiteout:
            return
        folder = bool(event.mask & fanotify.ON_FOLDER)
        seen = self._seen(path, folder)
        if event.mask & fanotify.CREATE:
            copied_up = (
                not folder
                and path.startswith(self._upper)
                and os.access(self._in_image(path), os.F_OK, follow_symlinks=False)
            )
            self._batch.changed("written" if copied_up else "created", seen)
        if event.mask & fanotify.MODIFY:
            self._batch.changed("written", seen)
        if event.mask & fanotify.DELETE:
            self._batch.changed("removed", seen)

    def _report_move(self, event: Event, path: bytes, to: bytes) -> None:
        folder = bool(event.mask & fanotify.ON_FOLDER)
        if to.startswith(self._work):
            return  # half of an exchange, whose other half tells the story
        if path.startswith(self._own) and to.startswith(self._own):
            return
        if not path.startswith(self._work):
            if event.inode != self._whiteout:
                self._batch.renamed(self._seen(path, folder), self._seen(to, folder))
        elif not folder and self._is_whiteout(event.inode):
            self._batch.changed("removed", self._seen(to, os.path.isdir(self._in_image(to))))
        elif not folder or _is_opaque(to):  # any other folder was only copied up
            self._batch.changed("created", self._seen(to, folder))

    def _seen(self, path: bytes, folder: bool) -> str:
        start = len(self._upper) - 1 if path.startswith(self._upper) else len(self._scratch)
        return text_of(path[start:] + b"/" if folder else path[start:])

    def _in_image(self, path: bytes) -> bytes:
        places = [lower + path[len(self._upper) - 1 :] for lower in self._lowers]
        return next(filter(os.path.lexists, places[:-1]), places[-1])

    def _is_whiteout(self, inode: Handle) -> bool:
        found = None if inode == self._whiteout else self._notifier.inspect(inode)
        if found and stat.S_ISCHR(found[0].st_mode) and found[0].st_rdev == 0:
            self._whiteout = inode
        return inode == self._whiteout

    def _look_up(self, folder: Handle) -> bytes | None:
        found = self._notifier.inspect(folder)
        return found[1] if found else None

    def _hold(self, folder: Handle, event: Event) -> None:
        if self._held_count >= _MAX_HELD:
            self._give_up_held()
        self._held.setdefault(folder, []).append(event)
        self._held_count += 1

    def _give_up_held(self) -> None:
        if self._held:
            self._lose(self._held_count)
            self._held, self._held_count = {}, 0

    def _lose(self, count: int) -> None:
        self._batch.lost("files", "gone", count, "Their folder was gone before its path could be read.")


def _is_opaque(folder: bytes) -> bool:
    """So the overlay marks a new folder that takes the name of a removed one."""
    with suppress(OSError):
        return os.getxattr(folder, "trusted.overlay.opaque", follow_symlinks=False) == b"y"
    return False
