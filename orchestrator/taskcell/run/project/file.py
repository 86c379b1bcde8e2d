"""The project file. It has no key for a policy, a secret, a limit or a path on the host."""

import posixpath
import re
from typing import Annotated

from pydantic import AfterValidator, Discriminator, Field, Tag

from taskcell.core.images import RegistryImage, parse_image
from taskcell.core.services import Services
from taskcell.core.shell import ShellCommand, Variables
from taskcell.core.task import Line, OneOrMany, Patterns
from taskcell.core.value import Value
from taskcell.policy.network import Entry, Few

NAMES = ("taskcell.yaml", "taskcell.yml", "taskcell.json")


def _in_a_registry(image: str) -> str:
    if not isinstance(parse_image(image), RegistryImage):
        raise ValueError("a repository cannot name a path or an upload; give that to submit-task as --image")
    return image


def _particular(entry: str) -> str:
    if entry.startswith("*") and entry.count(".") < 2:
        raise ValueError("that is anyone's server; name each host, or write *.example.com")
    return entry


def own_value(name: str) -> re.Pattern[str]:
    """How a shell would extend the variable, as in `$PATH:/more`."""
    return re.compile(rf"\$({re.escape(name)}\b|\{{{re.escape(name)}\}})")


def _not_extending(variables: dict[str, str]) -> dict[str, str]:
    for name, text in variables.items():
        if own_value(name).search(text):
            raise ValueError(f"no shell expands ${name} here; for the image's value, write ${{image:{name}}}")
    return variables


def _in_repository(path: str) -> str:
    path = posixpath.normpath(path)
    if not re.fullmatch(r"\.devcontainer(/.+)?\.json", path):  # those are protected paths
        raise ValueError("write false, or a path like .devcontainer/ci/devcontainer.json")
    return path


def _form(value: object) -> str:
    return "switch" if isinstance(value, bool) else "path"


class ProjectFile(Value):
    image: Annotated[Line, AfterValidator(_in_a_registry)] | None = None
    prepare: ShellCommand | None = None
    setup: ShellCommand | None = None
    check: Annotated[tuple[ShellCommand, ...], Few, OneOrMany] = ()
    junit: Patterns = ()
    env: Annotated[Variables, AfterValidator(_not_extending)] = Field(default_factory=dict)
    services: Services = ()
    hosts: Annotated[tuple[Annotated[Entry, AfterValidator(_particular)], ...], Few, OneOrMany] = ()
    devcontainer: Annotated[
        Annotated[bool, Tag("switch")] | Annotated[Line, AfterValidator(_in_repository), Tag("path")],
        Discriminator(_form),
    ] = True
