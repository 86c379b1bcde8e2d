"""From what a repository holds to the project file that it could have."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace

import yaml

from taskcell.core.errors import BadInput
from taskcell.core.text import one_line
from taskcell.run.project import devcontainer
from taskcell.run.project.file import ProjectFile
from taskcell_api.cli.init.compiled import go, rust
from taskcell_api.cli.init.folder import Folder
from taskcell_api.cli.init.node import node
from taskcell_api.cli.init.python import python
from taskcell_api.cli.init.stack import Stack
from taskcell_api.cli.init.toolchains import installation, needed_image

_Fields = dict[str, str | list[str] | dict[str, str]]

_KINDS = (python, node, go, rust)
_NO_PART = ("docs", "doc", "examples", "node_modules", "scripts", "third_party", "vendor", "venv")
_MAX_PARTS = 8
_COMMENTS = {
    "image": "Any glibc-based OCI image. Without one, it is Debian with Python.",
    "prepare": "Runs once, as root, without the repository.",
    "setup": "Runs in every VM, on that VM's commit.",
    "check": "Each must pass in a fresh VM, with no network.",
    "env": "For setup, the agent and the checks. No place for a secret.",
    "hosts": "Requests. The submitter grants them, such as with --allow-project-hosts.",
}


@dataclass(frozen=True)
class Proposal:
    found: list[str]
    fields: _Fields
    advice: list[str]
    image: str | None  # that tasks will have, which may be the devcontainer's

    @property
    def text(self) -> str:
        head = f"# How taskcell sets up and checks this repository: {one_line(', '.join(self.found))}.\n"
        entries = (
            f"\n# {_COMMENTS[key]}\n"
            + yaml.dump({key: value}, Dumper=_Dumper, width=4096, allow_unicode=True)
            for key, value in self.fields.items()
        )
        return head + "".join(entries)


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def propose(root: Folder, image: str | None) -> Proposal:
    """`image` is the user's choice, and is taken to have the toolchain if only one is needed."""
    stacks = _stacks(root) or [stack for part in _parts(root) for stack in _within(root, part)] or _make(root)
    if not stacks:
        raise BadInput(
            f"{root.path} holds no Python, Node, Go or Rust project that init knows. Write taskcell.yaml "
            "yourself; it can be one line, such as `check: make test`."
        )
    advice = [line for stack in stacks for line in stack.advice]
    given = ProjectFile()
    if name := next(filter(root.has, devcontainer.NAMES), None):
        read = devcontainer.read_devcontainer(root.text(name).encode(), name)
        given = read.project
        if keys := [key for key in ("image", "env", "setup") if getattr(given, key)]:
            advice.append(f"{name} gives {', '.join(keys)}. `devcontainer: false` would leave it unread.")
        advice += [read.notice] if read.notice else []

    if not (image or given.image):
        image = needed_image(stacks, advice)
    prepare = installation(stacks, image or given.image, advice)
    prepare += (step for stack in stacks for step in stack.prepare)
    setup = [step for stack in stacks for step in stack.setup]
    if setup and given.setup:  # ours replaces it; in a shell of its own, its `cd` or `exit` ends with it
        setup.insert(0, shlex.join(("sh", "-c", given.setup)))
        advice.append(f"`setup` begins with a copy of the commands in {name}. Keep the two in step.")
    checks = [check for stack in stacks for check in stack.check]
    if not checks:
        advice.append("No tests were found. Add a `check`, or every change will need review.")
    fields: _Fields = {
        "image": image or "",
        "prepare": " &&\n".join(dict.fromkeys(prepare)),
        "setup": " &&\n".join(setup),
        "check": checks,
        "env": {key: text for stack in stacks for key, text in stack.env.items()},
        "hosts": sorted({host for stack in stacks for host in stack.hosts}),
    }
    kept: _Fields = {key: value for key, value in fields.items() if value} or {"check": []}
    return Proposal([stack.name for stack in stacks], kept, list(dict.fromkeys(advice)), image or given.image)


def _stacks(folder: Folder) -> list[Stack]:
    return [stack for kind in _KINDS if (stack := kind(folder))]


def _parts(root: Folder) -> list[str]:
    """The folders one level down that are projects, as in backend/ and frontend/."""
    names = sorted(path.name for path in root.path.iterdir() if path.is_dir() and not path.is_symlink())
    plain = (name for name in names if re.fullmatch(r"\w[\w .@+-]*", name) and name not in _NO_PART)
    return [name for name in plain if _stacks(Folder(root.path / name))][:_MAX_PARTS]


def _within(root: Folder, part: str) -> Iterator[Stack]:
    enter = f"cd {shlex.quote(part)} && "
    for stack in _stacks(Folder(root.path / part)):
        setup = [f"({enter}{' && '.join(stack.setup)})"] if stack.setup else []
        checks = [enter + check for check in stack.check]
        yield replace(stack, name=f"{stack.name} in {part}", setup=setup, check=checks)


def _make(root: Folder) -> list[Stack]:
    target = re.search(r"^(test|check):", root.text("Makefile"), re.MULTILINE)
    return [Stack("a Makefile", "make", check=[f"make {target[1]}"])] if target else []
