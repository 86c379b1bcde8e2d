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

_KINDS = (python, node, go, rust)
_NO_PART = ("docs", "doc", "examples", "node_modules", "scripts", "third_party", "vendor", "venv")
_MAX_PARTS = 8
_COMMENTS = {
    "image": "Any glibc-based OCI image. Without one, it is Debian with Python.",
    "prepare": "Runs once, as root, without the repository.",
    "setup": "Runs in every VM, on that VM's commit.",
    "check": "Each must pass in a fresh VM, with no network.",
    "hosts": "Requests. The submitter grants them, such as with --allow-project-hosts.",
}


@dataclass(frozen=True)
class Proposal:
    found: list[str]
    fields: dict[str, str | list[str]]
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
    """`image` is the user's choice, and is taken to have the toolchain."""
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

    prepare = [step for stack in stacks for step in stack.prepare]
    if not (image or given.image):
        image, installation = _toolchain(stacks, advice)
        prepare = [*installation, *prepare]
    checks = [check for stack in stacks for check in stack.check]
    if not checks:
        advice.append("No tests were found. Add a `check`, or every change will need review.")
    fields: dict[str, str | list[str]] = {
        "image": image or "",
        "prepare": " &&\n".join(dict.fromkeys(prepare)),
        "setup": "" if given.setup else " &&\n".join(step for stack in stacks for step in stack.setup),
        "check": checks,
        "hosts": sorted({host for stack in stacks for host in stack.hosts}),
    }
    kept = {key: value for key, value in fields.items() if value} or {"check": []}
    return Proposal([stack.name for stack in stacks], kept, list(dict.fromkeys(advice)), image or given.image)


def _toolchain(stacks: list[Stack], advice: list[str]) -> tuple[str | None, list[str]]:
    """One language's own image, or else Debian's packages, which a later `--image` makes needless."""
    needy = [stack for stack in stacks if stack.image]
    if needy and len({stack.name.split()[0] for stack in stacks}) == 1:
        advice.append(f"It names the image {needy[0].image}, because {needy[0].why_image}.")
        return needy[0].image, []
    advice += (
        f"{stack.name}: {stack.why_image}. Make one image for all with `taskcell image build`, and name it."
        for stack in needy
    )
    install = "command -v {} || (apt-get update && apt-get install -y --no-install-recommends {})"
    steps = list(
        dict.fromkeys(install.format(each.program, each.packages) for each in stacks if each.packages)
    )
    return None, [f"({step})" for step in steps] if len(steps) > 1 else steps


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
