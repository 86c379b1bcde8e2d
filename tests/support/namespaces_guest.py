"""The guest agent's platform in the fast lane. Runs inside the namespaces, on the system disk's Python.

The kernel is the test machine's own, so nothing here imports `taskcell_guest.machine`.
"""

import asyncio
import ctypes
import errno
import os
import signal
import socket
import sys
from pathlib import Path

from taskcell_guest import agent, linux

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


class SharedKernel:
    cgroup = Path("/mnt/cgroup")

    def __init__(self, listener):
        self._listener = socket.socket(fileno=listener)
        self._listener.setblocking(False)

    async def listen(self, serve):
        async with asyncio.TaskGroup() as connections:
            while True:
                connection, _ = await asyncio.get_running_loop().sock_accept(self._listener)
                connections.create_task(serve(connection.detach()))

    def refresh(self, time_ns, entropy):
        """The clock and the generator were never frozen, and are not ours to touch."""

    def set_clock(self, time_ns):
        """It ran on through the pause."""

    def mount_disks(self, root, scratch):
        linux.mount("/mnt/root", root, flags=linux.MS_BIND)
        linux.mount("/mnt/scratch", scratch, flags=linux.MS_BIND)

    def open_audit(self):
        raise OSError(errno.EPERM, "the kernel is shared, and its other processes are not ours to see")

    def oom_kills(self):
        version_2 = self.cgroup / "memory.events"
        events = version_2 if version_2.exists() else Path("/mnt/memory/memory.oom_control")
        return linux.counter(events, "oom_kill")


def still_dying_with_parent(change_id):
    """A change of ids cancels `unshare --kill-child`, and a guest must end with its worker as a VM does."""

    def change(number):
        change_id(number)
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    return change


if __name__ == "__main__":
    os.seteuid, os.setegid = map(still_dying_with_parent, (os.seteuid, os.setegid))
    agent.run(SharedKernel(int(sys.argv[1])))
