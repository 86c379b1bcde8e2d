"""Starts a VMM so that it cannot be lost: recorded before it runs, and killed when its worker dies."""

import asyncio
import fcntl
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from taskcell.core.errors import VmFailure

_RECORD = "vmm.pid"
_GATE = Path(__file__).with_name("gate.sh")
_CONSOLE_BYTES = 16 * 1024
_CONSOLE_REST = 0.02  # seconds between reads, so that a guest that floods its console only slows itself
# Given out by neither Debian nor systemd, and low enough to exist inside a container.
_UIDS = range(60706, 61184)
_UID_LOCKS = Path("/run/taskcell/uids")


class VmmProcess:
    def __init__(self, child: subprocess.Popen[bytes], output: int) -> None:
        self._child = child
        self._output = output
        self._tail = bytearray()
        self._ended = asyncio.Event()

    @property
    def pid(self) -> int:
        return self._child.pid

    async def wait(self) -> str:
        """Wait for the process to end, and say how it did."""
        await self._ended.wait()
        code = self._child.returncode
        return f"exited with status {code}" if code >= 0 else f"was killed by signal {-code}"

    def console(self) -> str:
        """The end of what it printed. Hostile text."""
        self._read()
        return self._tail.decode(errors="replace")

    def _read(self) -> bool:
        """False once there can be no more."""
        if self._output < 0:
            return False
        with suppress(BlockingIOError):
            chunk = os.read(self._output, 65536)
            self._tail += chunk
            del self._tail[:-_CONSOLE_BYTES]
            return bool(chunk)
        return True

    async def _follow_console(self) -> None:
        while self._read():
            await asyncio.sleep(_CONSOLE_REST)
            await _readable(self._output)

    async def _follow_exit(self, pidfd: int) -> None:
        await _readable(pidfd)
        self._reap()

    def _kill(self) -> None:
        if self._child.returncode is None:  # until it is reaped, its id cannot be given to another
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)

    def _reap(self) -> None:
        self._kill()
        self._child.wait()
        self._ended.set()

    def _close(self) -> None:
        self._reap()
        self._read()
        self._output = -1


@asynccontextmanager
async def spawn(
    argv: Sequence[str],
    folder: Path,
    *,
    uid: int | None = None,
    groups: Sequence[int] = (),
    fds: Sequence[int] = (),
) -> AsyncIterator[VmmProcess]:
    """Run `argv` with an empty environment, as `uid` if given. Leaving the context kills its group."""
    with ExitStack() as undo:
        output, child_output = os.pipe()
        undo.callback(os.close, output)
        os.set_blocking(output, False)
        try:
            child = subprocess.Popen(
                ["/bin/sh", "-c", _GATE.read_text(), "taskcell-vmm", *_becoming(uid, groups), *argv],
                stdin=subprocess.PIPE,
                stdout=child_output,
                stderr=child_output,
                cwd="/",
                env={},
                pass_fds=fds,
                start_new_session=True,
            )
        except OSError as error:
            raise VmFailure(f"{argv[0]} could not be started: {error}.") from error
        finally:
            os.close(child_output)
        vmm = VmmProcess(child, output)
        undo.callback(vmm._close)
        assert child.stdin is not None
        with child.stdin as gate:
            undo.enter_context(_lifeline(child.pid))
            pidfd = os.pidfd_open(child.pid)
            undo.callback(os.close, pidfd)
            (folder / _RECORD).write_text(f"{child.pid} {_birth(child.pid)}")
            gate.write(b"\n")
        console = asyncio.create_task(vmm._follow_console())
        ending = asyncio.create_task(vmm._follow_exit(pidfd))
        try:
            yield vmm
        finally:
            vmm._kill()
            console.cancel()
            await asyncio.gather(console, ending, return_exceptions=True)


def _becoming(uid: int | None, groups: Sequence[int]) -> list[str]:
    """`Popen` could change user, but only by a full fork, which copies all the worker's page tables."""
    if uid is None:
        return []
    joining = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", joining, "--"]


async def sweep(folder: Path) -> None:
    """End the VMM recorded in this folder, unless its id has since gone to another process."""
    try:
        pid, _, birth = (folder / _RECORD).read_text().partition(" ")
        pidfd = os.pidfd_open(int(pid))
    except (OSError, ValueError):
        return
    try:
        with suppress(FileNotFoundError, ProcessLookupError):
            if _birth(int(pid)) == birth:
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
                await _readable(pidfd)
    finally:
        os.close(pidfd)


@contextmanager
def lease_uid() -> Iterator[int | None]:
    """A uid (and gid) that no other VM on this host has, or None if we are not root and cannot change."""
    if os.geteuid() != 0:
        yield None
        return
    _UID_LOCKS.mkdir(mode=0o700, parents=True, exist_ok=True)
    for uid in _UIDS:
        with (_UID_LOCKS / str(uid)).open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield uid
            return
    raise VmFailure(f"This host already runs its limit of {len(_UIDS)} VMs. Try again when some have ended.")


@contextmanager
def short_path(folder: Path) -> Iterator[Path]:
    """Another name for a folder, valid in this process, that leaves room in a socket's 107-byte path."""
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


@contextmanager
def _lifeline(group: int) -> Iterator[None]:
    """Have the kernel kill a process group when we die.

    Closing either end of a pipe signals the owner of the other, and we hold both. PR_SET_PDEATHSIG would not
    do: it follows a thread instead of a process, and is forgotten when the jailer changes user.
    """
    ends = os.pipe()
    try:
        for end in ends:
            fcntl.fcntl(end, fcntl.F_SETOWN, -group)
            fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
        yield
    finally:
        for end in ends:
            os.close(end)


def _birth(pid: int) -> str:
    """With its id, this names one process for all time: the boot, and the clock tick at which it started."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return f"{boot} {int(after_name[19])}"


async def _readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
