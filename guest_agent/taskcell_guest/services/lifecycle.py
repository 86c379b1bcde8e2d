"""Turning a booted or restored guest into one task's own, and saying how it is doing."""

import errno
import socket

from taskcell_guest.linux import HOSTNAME_ADDRESS
from taskcell_guest.network import resolver
from taskcell_guest.roots import SCRATCH
from taskcell_guest.services.commands import kill
from taskcell_guest.state import State
from taskcell_guest.wire.messages import (
    Activate,
    CheckHealth,
    Done,
    Freeze,
    Health,
    Kill,
    Mount,
    Pause,
    Resume,
)
from taskcell_guest.wire.stream import Stream
from taskcell_guest.writing import replace


async def mount(state: State, call: Mount | Activate, _: Stream) -> Done:
    if state.roots.activated:
        raise OSError(errno.EALREADY, "the guest is active already")
    state.platform.refresh(call.time_ns, bytes.fromhex(call.entropy))
    if not state.roots.mounted:
        state.roots.mount(state.platform)
        state.disk.start(SCRATCH)
    return Done()


async def activate(state: State, call: Activate, stream: Stream) -> Done:
    await mount(state, call, stream)
    socket.sethostname(call.hostname)
    identity = {
        "hostname": call.hostname,
        "machine-id": call.machine_id,
        "hosts": f"127.0.0.1 localhost\n{HOSTNAME_ADDRESS} {call.hostname}\n::1 localhost",
        "resolv.conf": f"nameserver {resolver.ADDRESS}",
    }
    with state.roots.inside_image():
        for name, content in identity.items():
            replace(f"/etc/{name}", f"{content}\n".encode())
    state.roots.activated = True
    return Done()


async def pause(state: State, _call: Pause, _: Stream) -> Done:
    state.clock.pause()
    return Done()


async def resume(state: State, call: Resume, _: Stream) -> Done:
    state.platform.set_clock(call.time_ns)
    state.clock.resume()
    return Done()


async def freeze(state: State, _call: Freeze, stream: Stream) -> Done:
    await kill(state, Kill(None), stream)
    state.roots.freeze()
    return Done()


async def check_health(state: State, _call: CheckHealth, _: Stream) -> Health:
    state.disk.look()
    return Health(state.platform.oom_kills(), state.disk.was_full)
