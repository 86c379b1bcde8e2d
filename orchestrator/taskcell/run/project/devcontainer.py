"""What a devcontainer.json says, as a project file, and all in it that is not honoured. No I/O."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pydantic import Discriminator, Field, Tag, ValidationError

from taskcell.core.documents import from_tree, within
from taskcell.core.documents.jsonc import parse_jsonc
from taskcell.core.documents.syntax import Collection, Fault, Scalar
from taskcell.core.documents.wording import explain
from taskcell.core.errors import BadInput
from taskcell.core.shell import VARIABLE_NAME
from taskcell.core.task import Line
from taskcell.core.text import one_line
from taskcell.core.value import Value
from taskcell.run.project.file import ProjectFile, own_value

NAMES = (".devcontainer/devcontainer.json", ".devcontainer.json")

_LABELS = ("$schema", "name")  # they ask for nothing
_MAX_NAMED = 30
_VARIABLE = re.compile(r"\$\{(\w+)(?::([^:{}]*)(?::([^{}]*))?)?\}")
_KNOWN = {"containerWorkspaceFolder": "/workspace", "containerWorkspaceFolderBasename": "workspace"}
_OF_THE_HOST = ("localEnv", "env", "localWorkspaceFolder", "localWorkspaceFolderBasename", "devcontainerId")
_WITHOUT_BUILDING = "make the image with `taskcell image build`, and name it in taskcell.yaml"
_ADVICE = {
    **dict.fromkeys(("build", "dockerFile"), _WITHOUT_BUILDING),
    "dockerComposeFile": "use `image` and `services` in taskcell.yaml",
    "features": "install them with `prepare` in taskcell.yaml",
    "initializeCommand": "nothing runs on the host",
    "postStartCommand": "use `services` in taskcell.yaml",
}


def _form(command: object) -> str:
    return "words" if isinstance(command, list) else "several" if isinstance(command, dict) else "line"


_Line = Annotated[str, Tag("line")]
_Words = Annotated[list[str], Tag("words")]
_Several = Annotated[dict[str, Annotated[_Line | _Words, Discriminator(_form)]], Tag("several")]
_Commands = Annotated[_Line | _Words | _Several, Discriminator(_form)]


class _Honoured(Value):
    image: Line | None = None
    container_env: dict[str, str] = Field(default_factory=dict, alias="containerEnv")
    remote_env: dict[str, str] = Field(default_factory=dict, alias="remoteEnv")
    on_create: _Commands = Field("", alias="onCreateCommand")
    update_content: _Commands = Field("", alias="updateContentCommand")
    post_create: _Commands = Field("", alias="postCreateCommand")


@dataclass(frozen=True)
class Devcontainer:
    project: ProjectFile
    notice: str | None  # names what is not honoured


def read_devcontainer(content: bytes, name: str) -> Devcontainer:
    """Raises `BadInput`."""
    path = Path(name)
    with within(path):
        honoured, others = _split(parse_jsonc(content))
    file = from_tree(_Honoured, honoured, path)
    left_out = [f"{key} ({_ADVICE[key]})" if key in _ADVICE else one_line(key, 40) for key in others]

    translator = _Translator()
    env: dict[str, str] = {}
    for variables in (file.container_env, file.remote_env):
        values = {key: translator.variable(key, text, env) for key, text in variables.items()}
        env |= {key: text for key, text in values.items() if text is not None}
    steps = [*_steps(file.on_create), *_steps(file.update_content), *_steps(file.post_create)]
    setup = _in_turn([translator.command(step) for step in steps])
    image = file.image and translator.value(file.image, {})
    if image and not set(image) & set(":/"):  # or else it would name an image that the project has built
        image += ":latest"
    left_out += translator.unknown
    if setup and re.search(r"\bsudo ", setup):
        left_out.append("sudo (what needs root goes under `prepare` in taskcell.yaml)")
    try:
        project = ProjectFile(image=image, env=env, setup=setup)
    except ValidationError as error:
        raise BadInput(explain(error, path, {}, ())) from None
    more = f" and {len(left_out) - _MAX_NAMED} more" if len(left_out) > _MAX_NAMED else ""
    notice = f"Not honoured in {name}: {'; '.join(left_out[:_MAX_NAMED])}{more}."
    return Devcontainer(project, notice if left_out else None)


def _split(root: Scalar | Collection) -> tuple[Collection, list[str]]:
    """The part that is honoured, and the other keys that ask for something."""
    if not (isinstance(root, Collection) and root.keyed):
        raise Fault(root.line, "it must be one JSON object")
    wanted = {field.alias or name for name, field in _Honoured.model_fields.items()}
    honoured, others = replace(root, items=[]), list[str]()
    for key, value in zip(root.items[::2], root.items[1::2], strict=True):
        assert isinstance(key, Scalar), "JSON has no other keys"
        if key.text in wanted:
            honoured.items += [key, value]
        elif key.text not in _LABELS and (isinstance(value, Scalar) or value.items):
            others.append(key.text)
    return honoured, others


def _steps(commands: str | list[str] | dict[str, str | list[str]]) -> Iterator[str | list[str]]:
    for step in commands.values() if isinstance(commands, dict) else [commands]:
        if "".join(step).strip():
            yield step


def _in_turn(commands: list[str]) -> str | None:
    """Each has a shell of its own, so that one's `cd` or `exit` is not the next one's."""
    if len(commands) > 1:
        return " && ".join(shlex.join(("sh", "-c", command)) for command in commands)
    return commands[0] if commands else None


class _Translator:
    """Puts in the specification's `${...}` variables. Those of the host are never read."""

    def __init__(self) -> None:
        self.unknown: dict[str, None] = {}

    def variable(self, name: str, text: str, earlier: dict[str, str]) -> str | None:
        if not re.fullmatch(VARIABLE_NAME, name):
            self.unknown[f"the variable {one_line(name, 40)} (no shell can export that name)"] = None
            return None
        return self.value(own_value(name).sub(lambda _: f"${{containerEnv:{name}}}", text), earlier)

    def value(self, text: str, earlier: dict[str, str]) -> str | None:
        """None if it rests on something of the host's."""
        if any(self._constant(match) is None for match in _VARIABLE.finditer(text)):
            return None

        def put_in(match: re.Match[str]) -> str:
            if match[1] != "containerEnv":
                return self._constant(match) or ""
            return earlier.get(match[2], match[0].replace("containerEnv", "image", 1))

        return _VARIABLE.sub(put_in, text)

    def command(self, step: str | list[str]) -> str:
        if isinstance(step, str):
            return _VARIABLE.sub(lambda match: _of_the_shell(match) or self._constant(match) or "", step)
        return " ".join(map(self._word, step))

    def _word(self, word: str) -> str:
        quoted, start = "", 0
        for match in _VARIABLE.finditer(word):
            variable = _of_the_shell(match)
            quoted += shlex.quote(word[start : match.start()])
            quoted += f'"{variable}"' if variable else shlex.quote(self._constant(match) or "")
            start = match.end()
        return quoted + shlex.quote(word[start:])

    def _constant(self, match: re.Match[str]) -> str | None:
        """One that the specification does not define, such as `${HOME}`, stays as it is."""
        if match[1] not in _OF_THE_HOST:
            return _KNOWN.get(match[1], match[0])
        self.unknown[one_line(match[0], 60)] = None
        return match[3]


def _of_the_shell(match: re.Match[str]) -> str | None:
    if match[1] != "containerEnv" or not match[2]:
        return None
    return f"${{{match[2]}-{match[3]}}}" if match[3] else f"${{{match[2]}}}"
