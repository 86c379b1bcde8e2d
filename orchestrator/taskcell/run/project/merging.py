"""Fills in what a task leaves unsaid from its base commit's project files."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from taskcell.core.documents import from_flags, parse_document
from taskcell.core.errors import BadInput
from taskcell.core.task import Base, TaskSpec
from taskcell.delivery.git import GitError
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.reading import Contents, Unread
from taskcell.delivery.repository import Repository
from taskcell.policy.document import Policy
from taskcell.policy.operator import OperatorConfig
from taskcell.run.project import devcontainer
from taskcell.run.project.file import NAMES, ProjectFile
from taskcell.run.project.requests import Grantors

_Read = Callable[[Sequence[str]], Awaitable[Contents]]


@dataclass
class _Found:
    files: dict[str, ProjectFile] = field(default_factory=dict)  # by path; an earlier one wins
    notices: list[str] = field(default_factory=list)


async def with_project(
    spec: TaskSpec,
    policy: Policy,
    base: Base,
    repository: Repository,
    mirrors: Mirrors,
    config: OperatorConfig,
    *,
    stored_policy: bool = False,
) -> tuple[TaskSpec, Policy, Base]:
    """The task as it is to be stored. Raises `BadInput`."""
    if spec.ignore_project_file:
        return spec, policy, base
    with _explained(base):
        found = await _find(lambda paths: repository.read(base.commit, paths, mirrors))
    grantors = Grantors(policy, config, spec.allow_project_hosts, stored_policy)
    described, notices = {}, [*base.notices, *found.notices]
    for path, file in found.files.items():
        taken = _unsaid(spec, file)
        if "image" in taken and file.image:
            grantors.require_image(file.image, path)
        with _explained(base):
            spec = from_flags(TaskSpec, {**dict(spec), **taken})
        described[path] = tuple(taken)
        if file.hosts:
            policy, refusals = grantors.open_hosts(file.hosts, path)
            notices += refusals
    if spec.reprove and not spec.check:
        raise BadInput(f"reprove needs at least one --check, or `check` in {NAMES[0]} at the merge base")
    return spec, policy, base.model_copy(update={"described": described, "notices": tuple(notices)})


def _unsaid(spec: TaskSpec, file: ProjectFile) -> dict[str, object]:
    """The task's keys that the file changes, with their new values."""
    keys = ["image", "prepare", "setup"]
    if not (spec.check or spec.report):  # a report changes nothing, and its junit goes with the file's checks
        keys += ["check", "junit"]
    taken: dict[str, object] = {
        key: value for key in keys if (value := getattr(file, key)) and not getattr(spec, key)
    }
    if file.env.keys() - spec.env.keys():
        taken["env"] = file.env | spec.env
    named = {service.name for service in spec.services}
    if services := [service for service in file.services if service.name not in named]:
        taken["services"] = (*services, *spec.services)
    return taken


async def _find(read: _Read) -> _Found:
    contents, found = await read((*NAMES, *devcontainer.NAMES)), _Found()
    present = [name for name in NAMES if name in contents]
    if len(present) > 1:
        raise BadInput(f"{' and '.join(present)} are both there; keep one")
    own = ProjectFile()
    for name in present:
        found.files[name] = own = parse_document(ProjectFile, _content(contents, name), Path(name))

    if isinstance(own.devcontainer, str):
        path: str | None = own.devcontainer
        if own.devcontainer not in (contents := await read([own.devcontainer])):
            raise BadInput(f"{present[0]}: devcontainer: there is no file {path}; correct the path")
    else:
        path = next((name for name in devcontainer.NAMES if own.devcontainer and name in contents), None)
    if path:
        container = devcontainer.read_devcontainer(_content(contents, path), path)
        found.files[path] = container.project
        found.notices += filter(None, [container.notice])
    return found


def _content(contents: Contents, path: str) -> bytes:
    if isinstance(content := contents[path], Unread):
        raise BadInput(f"{path} cannot be read, because {content.why}; make it a plain, small file")
    return content


@contextmanager
def _explained(base: Base) -> Iterator[None]:
    """Someone who has mended the work tree's copy must learn why the error stays."""
    try:
        yield
    except (BadInput, GitError) as error:
        commit = base.commit[:12]
        if isinstance(error, GitError):
            raise BadInput(f"Git cannot read the project files of commit {commit}: {error}.") from None
        raise BadInput(
            f"{error}\nThat is as commit {commit} has it. Commit a fix, or add --ignore-project-file."
        ) from None
