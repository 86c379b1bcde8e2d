"""What programs and stored files rely on, as the lists in `frozen/`. docs/compatibility.md is the promise.

Each line is a name and its words, as in `Client.get: task wait?`. A word is an argument, flag, field or
choice. One that may be left out ends in `?`, and those after `*` are given by name, in any order.

`python -m tests.compatibility.surface` adds what is new to the lists, and refuses if something is broken.
Before a release that never had a line, delete that line by hand.
"""

import argparse
import inspect
import pkgutil
import sys
from enum import Enum
from pathlib import Path
from typing import Literal, get_args, get_origin
from unittest.mock import Mock

from fastapi.routing import iter_route_contexts
from pydantic import BaseModel

from taskcell.core import events
from taskcell.core.events.base import Entry, Event
from taskcell.fleet.access.views import ProjectSettings
from taskcell.fleet.nodes.settings import FleetSettings
from taskcell.fleet.webhooks.views import ApprovalWaiting, RunFinished
from taskcell.policy.operator import OperatorConfig
from taskcell.proof.acceptance import AcceptancePredicate
from taskcell.proof.expectations import Expectations
from taskcell.proof.statements import SealPredicate, VerdictPredicate
from taskcell.run.project.file import ProjectFile
from taskcell_api.cli import grammar
from taskcell_api.cli.project.images import Recipe
from taskcell_api.cli.submitting.submission import TaskFile
from taskcell_api.client import AsyncClient, Client
from taskcell_api.sandboxes.async_pipe import AsyncPipe
from taskcell_api.sandboxes.async_process import AsyncProcess
from taskcell_api.sandboxes.async_sandbox import AsyncSandbox
from taskcell_api.sandboxes.pipe import BlockingPipe
from taskcell_api.sandboxes.process import Process
from taskcell_api.server.app import create_app

FROZEN = Path(__file__).with_name("frozen")

IMPORTABLE = {
    "taskcell_api.client": "AsyncClient BatchTask Client ServerInfo State TaskView",
    "taskcell_api.sandboxes": "Completed NeverReady Sandbox",
    "taskcell_api.scripted_model": "Call Say ScriptedModel Status",
    "taskcell_api.wire": "ProjectSettings",
    "taskcell.core.errors": "BadInput Conflict NotFound TaskcellError",
    "taskcell.core.task": "SandboxOptions TaskSpec",
    "taskcell.core.visits": "ExecVisit Frame PortVisit SftpVisit Tag Terminal",
    "taskcell.policy.document": "Policy",
    "taskcell.proof": "Verification verify",
}
# A program gets these from a client, and neither imports nor makes them.
RETURNED = (AsyncPipe, AsyncProcess, AsyncSandbox, BlockingPipe, Process)
UNDOCUMENTED = {"begin", "begin_closing", "shake_hands"}
GROUPS = ("hosts", "images", "policies", "projects", "sandboxes", "secrets", "webhooks")

FILES = (Expectations, FleetSettings, OperatorConfig, ProjectFile, ProjectSettings, Recipe, TaskFile)
SIGNED = (AcceptancePredicate, SealPredicate, VerdictPredicate)
POSTED = (ApprovalWaiting, RunFinished)


def python():
    for module, names in IMPORTABLE.items():
        yield module, _optional(names.split())
    for each in _importable():
        if inspect.isfunction(each):
            yield each.__name__, _arguments(each)
        elif not issubclass(each, BaseModel | Enum | Exception):
            yield from _members(each.__name__, each)
            if each.__name__ not in ("Completed", "Sandbox"):
                yield f"{each.__name__}()", _arguments(each)
    for kind in RETURNED:
        yield from _members(kind.__name__, kind)
    for client in (Client(), AsyncClient()):
        for group in GROUPS:
            yield from _members(f"{type(client).__name__}.{group}", type(getattr(client, group)))


def commands():
    yield from _command(grammar.submit_task())
    yield from _command(grammar.taskcell())


def routes():
    app = create_app(Mock())
    for route in _api_routes(app):
        if not route.methods:
            yield f"WEBSOCKET {route.path}", []
    for path, operations in app.openapi()["paths"].items():
        for method, operation in operations.items():
            given = [each for each in operation.get("parameters", ()) if each["in"] != "path"]
            words = [_word(each["name"], each["required"]) for each in given]
            yield f"{method.upper()} {path}", ["*", *words]


def values():
    """Every model that is sent, answered, logged, signed or read from a file, and those that they hold."""
    waiting = [*FILES, *SIGNED, *POSTED, Entry, *_importable()]
    for route in _api_routes(create_app(Mock())):
        waiting += inspect.get_annotations(route.endpoint).values()
    for kind in _events():
        yield from _fields(f"log {kind.type}", kind)
        waiting += [field.annotation for field in kind.model_fields.values()]
    seen = set()
    while waiting:
        for kind in _parts(waiting.pop()):
            if not inspect.isclass(kind) or kind in seen or not kind.__module__.startswith("taskcell"):
                continue
            seen.add(kind)
            if issubclass(kind, Enum):
                yield kind.__name__, _optional(member.value for member in kind)
            elif issubclass(kind, BaseModel):
                yield from _fields(kind.__name__, kind)
                waiting += [field.annotation for field in kind.model_fields.values()]


LISTS = {each.__name__: each for each in (python, commands, routes, values)}


def current(name):
    found = {}
    for key, words in LISTS[name]():
        assert found.setdefault(key, words) == words, f"two things are called {key}; rename one"
    return found


def frozen(name):
    lines = (FROZEN / f"{name}.txt").read_text().splitlines()
    return {key: words.split() for key, _, words in (line.partition(":") for line in lines)}


def breaks(old, new):
    """Each way in which something that was written against `old` would fail on `new`."""
    for key, words in old.items():
        if key not in new:
            yield f"{key} is gone"
            continue
        before, after = _required(words), _required(new[key])
        yield from (f"{key} has lost {name}" for name in before if name not in after)
        yield from (f"{key} now requires {name}" for name in after if after[name] and not before.get(name))
        if _placed(new[key])[: len(_placed(words))] != _placed(words):
            yield f"{key} no longer starts with {', '.join(_placed(words))}"


def _required(words):
    return {word.removesuffix("?"): not word.endswith("?") for word in words if word != "*"}


def _placed(words):
    return list(_required(words[: [*words, "*"].index("*")]))


def _word(name, required):
    return name if required else f"{name}?"


def _optional(names):
    return ["*", *(f"{name}?" for name in names)]


def _importable():
    for module, names in IMPORTABLE.items():
        yield from (pkgutil.resolve_name(f"{module}:{name}") for name in names.split())


def _members(owner, kind):
    fields = getattr(kind, "__dataclass_fields__", ())
    names = sorted(name for name in {*dir(kind), *fields} - UNDOCUMENTED if not name.startswith("_"))
    contexts = [name for name in ("__enter__", "__aenter__", "__iter__", "__aiter__") if hasattr(kind, name)]
    yield owner, _optional(names + contexts)
    for name in names:
        if inspect.isroutine(member := getattr(kind, name, None)):
            yield f"{owner}.{name}()", _arguments(member)


def _arguments(function):
    words = []
    for name, each in inspect.signature(function).parameters.items():
        if each.kind >= each.VAR_POSITIONAL and "*" not in words:
            words.append("*")
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            words.append(f"{name}...?")
        elif name != "self":
            words.append(_word(name, each.default is each.empty))
    return words


def _command(parser):
    placed, flags = [], []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from _command(child)
            continue
        if action.option_strings:
            takes = "" if action.nargs == 0 else "="
            flags += [_word(flag + takes, action.required) for flag in action.option_strings]
        else:
            placed.append(_word(f"argument{len(placed) + 1}", action.nargs not in ("?", "*", "...")))
        if action.choices:
            yield f"{parser.prog} {(action.option_strings or [action.dest])[-1]}", _optional(action.choices)
    yield parser.prog, [*placed, "*", *flags]


def _api_routes(app):
    return [route for route in iter_route_contexts(app.routes) if route.path.startswith("/v1/")]


def _events():
    for module in pkgutil.iter_modules(events.__path__, f"{events.__name__}."):
        for kind in vars(pkgutil.resolve_name(module.name)).values():
            if inspect.isclass(kind) and issubclass(kind, Event) and hasattr(kind, "type"):
                yield kind


def _fields(owner, kind):
    fields = {field.alias or name: field for name, field in kind.model_fields.items()}
    yield owner, ["*", *(_word(name, field.is_required()) for name, field in fields.items())]
    for name, field in fields.items():
        literals = [part for part in _parts(field.annotation) if get_origin(part) is Literal]
        if choices := [choice for literal in literals for choice in get_args(literal)]:
            yield f"{owner}.{name}", _optional(choices)


def _parts(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


if __name__ == "__main__":
    lists = {name: current(name) for name in LISTS}
    if broken := [each for name in lists for each in breaks(frozen(name), lists[name])]:
        sys.exit("\n".join(broken))
    for name, found in lists.items():
        lines = (" ".join([f"{key}:", *words]).removesuffix(" *") for key, words in sorted(found.items()))
        (FROZEN / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))
