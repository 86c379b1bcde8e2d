"""The kinds of stream that the host can open.

To add one, define its `Call` in `wire.messages`, write a handler in a module here, and give it a row in
`_HANDLERS`. A handler returns its result, or raises `OSError` to refuse. One that has turned its stream
over to raw bytes returns None.
"""

import errno
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from taskcell_guest.services import commands, equipment, files, layout, lifecycle, ports
from taskcell_guest.state import State
from taskcell_guest.wire import messages
from taskcell_guest.wire.channel import Service
from taskcell_guest.wire.messages import Call, Message, Refusal, Tag, write_record
from taskcell_guest.wire.stream import Stream
from taskcell_guest.witness.messages import Watch
from taskcell_guest.witness.service import watch

Handler = Callable[[State, Any, Stream], Awaitable[Message | None]]

_HANDLERS: dict[type[Call], Handler] = {
    messages.Mount: lifecycle.mount,
    messages.Activate: lifecycle.activate,
    messages.Pause: lifecycle.pause,
    messages.Resume: lifecycle.resume,
    messages.Equip: equipment.equip,
    messages.Freeze: lifecycle.freeze,
    messages.CheckHealth: lifecycle.check_health,
    messages.Command: commands.execute,
    messages.Attach: commands.attach,
    messages.Signal: commands.signal,
    messages.Resize: commands.resize,
    messages.Kill: commands.kill,
    messages.Put: files.put,
    messages.Lay: layout.lay,
    messages.Get: files.get,
    messages.Dial: ports.dial,
    Watch: watch,
}


def bind(state: State) -> dict[str, Service]:
    return {call.service: partial(_answer, state, call) for call in _HANDLERS}


async def _answer(state: State, call: type[Call], stream: Stream) -> None:
    try:
        tag, answer = Tag.RESULT, await _HANDLERS[call](state, call.of(stream), stream)
    except OSError as error:
        message = str(error).removeprefix(f"[Errno {error.errno}] ")
        tag, answer = Tag.REFUSAL, Refusal(error.errno or errno.EIO, message[:1000])
    if answer is not None:
        await write_record(stream, tag, bytes(answer))
