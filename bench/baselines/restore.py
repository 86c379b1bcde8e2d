"""Restores a snapshot with the bare VMM, runs a command in it, and prints the seconds to its first output.

No jailer, uid, lock, deadline or event loop. The scratch disk is formatted beforehand, and the clock starts
as the VMM does. The guest is asked for two things, without waiting in between: to mount its disks, since the
command is on the root image, and to run the command. Of taskcell it uses only what the snapshot has frozen:
the guest's protocol and the shape of QEMU's machine.
"""

import argparse
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from taskcell.vm.driver import VmSize
from taskcell.vm.kvm import Cpu
from taskcell.vm.qemu import command
from taskcell_guest.wire import VERSION, VSOCK_PORT
from taskcell_guest.wire.frames import Frame, Kind, Parser
from taskcell_guest.wire.messages import Activate, Call, Command, Tag

_RECORD_HEADER = 5  # bytes: a tag and a length
_DIAL_AGAIN = 0.5 * Cpu.of_this_host().kvm_slowdown  # seconds, as the driver waits
_HELLO_AGAIN = 0.5  # seconds; a serial port drops what arrives while the guest is resetting it


@dataclass(frozen=True)
class Files:
    vmm: Path  # qemu-system-x86_64 or firecracker
    snapshot: Path
    kernel: Path
    initramfs: Path
    system: Path
    root: Path
    scratch: Path


def first_output(files: Files, cpus: int, kvm: bool, argv: Sequence[str]) -> tuple[float, bytes]:
    with ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory()))
        started = time.perf_counter()
        if files.vmm.name.startswith("firecracker"):
            undo.enter_context(_firecracker(files, folder))
            while not (channel := _greeted(undo.enter_context(_vsock(folder)))):
                pass  # just after a restore, vsock may accept a connection and then drop it
        elif not (channel := _greeted(undo.enter_context(_qemu(files, folder, cpus, kvm)))):
            raise ConnectionError("QEMU has ended")
        output = _run(channel, argv)
        return time.perf_counter() - started, output


@contextmanager
def _qemu(files: Files, folder: Path, cpus: int, kvm: bool) -> Iterator[socket.socket]:
    with ExitStack() as undo:
        monitor, theirs = map(undo.enter_context, socket.socketpair())
        listener, channel = (undo.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(2))
        listener.bind(str(folder / "channel"))
        listener.listen()
        channel.connect(str(folder / "channel"))
        memory = files.snapshot / "memory"
        opened = [path.open("rb") for path in (files.kernel, files.initramfs, files.system, files.root)]
        opened += [files.scratch.open("r+b"), memory.open("rb")]
        given = command.Descriptors(
            *(undo.enter_context(file).fileno() for file in (theirs, listener, *opened))
        )
        size = VmSize(cpus, memory.stat().st_size)
        options = command.arguments(size, given, kvm=kvm, tsc_khz=None, clone=True)
        undo.enter_context(_running([str(files.vmm), *options], folder, astuple(given)))
        theirs.close()
        replies = map(json.loads, undo.enter_context(monitor.makefile()))

        def ask(name: str, passing: Sequence[int] = (), **arguments: object) -> dict[str, object]:
            socket.send_fds(
                monitor, [json.dumps({"execute": name, "arguments": arguments}).encode()], passing
            )
            return dict(next(reply for reply in replies if "return" in reply or "error" in reply)["return"])

        ask("qmp_capabilities")
        ask("migrate-set-capabilities", capabilities=[{"capability": "x-ignore-shared", "state": True}])
        ask("getfd", [undo.enter_context((files.snapshot / "devices").open("rb")).fileno()], fdname="state")
        ask("migrate-incoming", uri="fd:state")
        while ask("query-migrate").get("status") != "completed":
            time.sleep(0.001)
        ask("cont")
        yield channel


@contextmanager
def _firecracker(files: Files, folder: Path) -> Iterator[None]:
    """The snapshot names its disks and its socket by these relative paths."""
    (folder / "hatch").mkdir()
    for disk in ("system", "root", "scratch"):
        (folder / disk).symlink_to(getattr(files, disk))
    memory = {"backend_type": "File", "backend_path": str(files.snapshot / "memory")}
    load = json.dumps(
        {"snapshot_path": str(files.snapshot / "state"), "mem_backend": memory, "resume_vm": True}
    )
    with _running([str(files.vmm), "--api-sock", "api.sock"], folder), socket.socket(socket.AF_UNIX) as api:
        while api.connect_ex(str(folder / "api.sock")):
            time.sleep(0.001)
        api.sendall(f"PUT /snapshot/load HTTP/1.1\r\nContent-Length: {len(load)}\r\n\r\n{load}".encode())
        if not (answer := api.recv(4096)).startswith(b"HTTP/1.1 204"):
            raise ConnectionError(f"Firecracker did not load the snapshot: {answer!r}")
        yield


def _vsock(folder: Path) -> socket.socket:
    channel = socket.socket(socket.AF_UNIX)
    channel.connect(str(folder / "hatch/vsock.sock"))
    channel.sendall(b"CONNECT %d\n" % VSOCK_PORT)
    channel.settimeout(_DIAL_AGAIN)
    try:
        channel.recv(16)
    except OSError:
        channel.shutdown(socket.SHUT_RDWR)  # so that the hello fails
    return channel


@contextmanager
def _running(argv: Sequence[str], folder: Path, fds: Sequence[int] = ()) -> Iterator[None]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(argv, cwd=folder, pass_fds=fds, stdin=quiet, stdout=quiet) as vmm:
        try:
            yield
        finally:
            vmm.kill()


def _greeted(channel: socket.socket) -> socket.socket | None:
    hello = Frame(Kind.HELLO, VERSION, os.urandom(16))
    channel.settimeout(_HELLO_AGAIN)
    while True:
        try:
            channel.sendall(bytes(hello))
            return channel if hello in _frames(channel) else None
        except TimeoutError:
            continue
        except ConnectionError:
            return None


def _run(channel: socket.socket, argv: Sequence[str]) -> bytes:
    activate = Activate("baseline", time.time_ns(), os.urandom(64).hex(), os.urandom(16).hex())
    channel.settimeout(600)
    channel.sendall(_opening(1, activate) + _opening(3, Command(argv)))
    for frame in _frames(channel):
        if isinstance(frame, Frame) and frame.kind is Kind.DATA:
            tag, body = Tag(frame.payload[0]), frame.payload[_RECORD_HEADER:]
            if tag is Tag.STDOUT:
                return body
            if tag is Tag.REFUSAL or (tag is Tag.RESULT and frame.stream == 3):
                raise ChildProcessError(f"the command printed nothing: {body!r}")
    raise ConnectionError("the guest has gone")


def _opening(stream: int, call: Call) -> bytes:
    return bytes(Frame(Kind.OPEN, stream, call.service.encode() + b"\0" + bytes(call)))


def _frames(channel: socket.socket) -> Iterator[object]:
    parser = Parser()
    while data := channel.recv(65536):
        yield from parser.feed(data)


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    for field in fields(Files):
        options.add_argument(f"--{field.name}", type=lambda text: Path(text).absolute(), required=True)
    options.add_argument("--cpus", type=int, required=True, help="as many as the snapshot has")
    options.add_argument("--kvm", action="store_true", help="if QEMU took the snapshot on KVM")
    options.add_argument("argv", nargs="+")
    chosen = vars(options.parse_args())
    how = [chosen.pop(name) for name in ("cpus", "kvm", "argv")]
    print(*first_output(Files(**chosen), *how))
