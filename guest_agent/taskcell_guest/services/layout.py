"""Many files in one call. The agent writes them itself, since a fork would cost more than all of them."""

import errno
import os
from contextlib import ExitStack

from taskcell_guest.spawn import ACCOUNTS
from taskcell_guest.state import State
from taskcell_guest.wire.messages import Done, Lay
from taskcell_guest.wire.stream import Stream
from taskcell_guest.writing import acting_as, create, write_all


async def lay(state: State, call: Lay, stream: Stream) -> Done:
    with ExitStack() as undo:
        undo.callback(state.disk.look)
        targets = []
        with acting_as(ACCOUNTS[call.user]):
            for folder in call.folders:
                if not os.access(folder, os.F_OK):
                    os.mkdir(folder)
            for path, size in call.files:
                targets.append((fd := create(path), size))
                undo.callback(os.close, fd)
        for fd, size in targets:
            await _fill(fd, size, stream)
    return Done()


async def _fill(fd: int, size: int, stream: Stream) -> None:
    while size:
        if not (data := await stream.read(size)):
            raise OSError(errno.ENODATA, "the files were cut short")
        write_all(fd, data)
        size -= len(data)
