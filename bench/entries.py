"""The entries that fill a long run's log, in the shapes and sizes that real runs give them."""

from hashlib import sha256

from taskcell.core.events.agent import SessionEvent, ToolCalled, ToolDecided
from taskcell.core.events.base import Event
from taskcell.core.events.model import Link, ModelRequested, ModelResponded, Reply
from taskcell.core.events.network import EgressAllowed, EgressEnded
from taskcell.core.events.witness import FileChange, FilesChanged, ProcessesStarted, ProcessStart
from taskcell.core.journal import Journal
from taskcell.core.result import TokenUse

_SESSION = "session-6f1c2a9e-41d7-4b0a-9c55-0e8d3b7a21f4"
_ARGUMENTS = sha256(b"arguments").hexdigest()


def routine_event(number: int) -> Event:
    """Of every ten: four of egress, three of the harness, a decision, and two of the guest's kernel."""
    call, module = f"call_{number:024}", f"src/package/module_{number}.py"
    match number % 10:
        case 0 | 2:
            path = f"/packages/3f/a2/library-{number}-py3-none-any.whl"
            return EgressAllowed(
                host="files.example.org", port=443, phase="agent", policy_version=1,
                method="GET", path=path, rule="allow: registry:pip", registry="pip",
            )  # fmt: skip
        case 1 | 3:
            return EgressEnded(
                decision=number - 1, address="192.0.2.7:443", status=200,
                sent=412, received=number, seconds=0.031, cut=None,
            )  # fmt: skip
        case 4:
            command = f"python -m pytest -q {module}"
            data = {"turn": 1, "step": number, "callId": call, "name": "bash"}
            event = _session_event("tool/call", number, data | {"arguments": f'{{"command":"{command}"}}'})
            return ToolCalled(**dict(event), call=call, tool="bash", summary=command)
        case 5:
            return ToolDecided(
                session=_SESSION, call=call, tool="bash", arguments=_ARGUMENTS,
                allowed=True, why="no rule holds it", policy_version=1,
            )  # fmt: skip
        case 6:
            commands = (
                ("bash", "-c", f"python -m pytest -q {module}"),
                ("python", "-m", "pytest", "-q", module),
            )
            started = (
                ProcessStart(pid=number, parent=1, user=1000, program=f"/bin/{c[0]}", arguments=c, cut=False)
                for c in commands
            )
            return ProcessesStarted(vm="work", processes=tuple(started))
        case 7:
            paths = (
                f"/workspace/{module}",
                f"/workspace/{module}c",
                "/workspace/.pytest_cache/v/cache/nodeids",
            )
            return FilesChanged(vm="work", files=tuple(FileChange(change="written", path=p) for p in paths))
        case 8:
            content = [{"type": "text", "text": "." * 72 + " [100%]\n72 passed in 0.41s\n"}]
            message = {"role": "tool", "toolCallId": call, "content": content, "isError": False}
            return _session_event("tool/result", number, {"turn": 1, "step": number, "message": message})
        case _:
            return _session_event("step/end", number, {"turn": 1, "step": number})


async def log_model_call(journal: Journal, call: int, conversation: str | None) -> str:
    """Two entries and six new blobs. Returns the conversation, which is two messages longer."""
    for role in ("assistant", "user"):
        message = await journal.put_blob(f'{{"role":"{role}","content":"{f"{call} " * 100}"}}'.encode())
        link = Link(message=message, previous=conversation)
        conversation = await journal.put_blob(link.model_dump_json().encode())
    assert conversation is not None
    settings = await journal.put_blob(b'{"model":"scripted","stream":true}')
    await journal.append(
        ModelRequested(
            call=call, model="deepseek/scripted", url="https://api.example.org/v1/messages",
            messages=2 * call, conversation=conversation, system=None, tools=None, settings=settings,
        )
    )  # fmt: skip
    reply = await journal.put_blob(Reply(text=f"step {call}").model_dump_json().encode())
    stream = await journal.put_blob(f'data: {{"text":"step {call}"}}\n\n'.encode() * 50)
    tokens = TokenUse(input=300, cached_input=200 * call, output=50)
    await journal.append(
        ModelResponded(
            call=call, stop="tool_use", tool_calls=1, tokens=tokens, seconds=2.4, reply=reply, stream=stream
        )
    )
    return conversation


def _session_event(kind: str, number: int, data: object) -> SessionEvent:
    event = {"type": kind, "seq": number, "time": 1_798_000_000_000 + number, "data": data}
    return SessionEvent.model_validate({"session": _SESSION, "kind": kind, "event": event})
