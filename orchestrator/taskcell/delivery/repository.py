"""Where a task's work comes from and goes to: chosen and checked at submission, and opened later."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from pydantic import SecretStr

from taskcell.core.errors import BadInput
from taskcell.core.remote import Remote, is_upload, is_url, require_token_form
from taskcell.core.task import Base, TaskSpec
from taskcell.core.text import one_line
from taskcell.delivery.access import Access
from taskcell.delivery.empty import EmptyRepository
from taskcell.delivery.forges import FORGES
from taskcell.delivery.forges.api import ForgeError, patiently
from taskcell.delivery.forges.detection import detect
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.parcel import Notify, Parcel
from taskcell.delivery.reading import Contents
from taskcell.delivery.remote import RemoteRepository
from taskcell.delivery.uploaded import UploadedRepository
from taskcell.delivery.workbench import Workbench
from taskcell.proof import Delivery

_PATIENCE = 10.0  # seconds; the submitter is waiting


class Repository(Protocol):
    async def pin(self, ref: str | None) -> Base:
        """Raises `BadInput` if there is no such repository or commit."""

    async def read(self, commit: str, paths: Sequence[str], mirrors: Mirrors) -> Contents:
        """A few small files of a pinned commit, without its history. Raises `GitError`."""

    async def fetch(self, workbench: Workbench) -> None:
        """Brings the workbench's base and its history. Raises `GitError`."""

    async def deliver(self, parcel: Parcel, workbench: Workbench, notify: Notify) -> Delivery:
        """The workbench holds the parcel's commit. Raises `DeliveryFailed` or `GitError`."""


def open_repository(
    base: Base,
    credentials: Mapping[str, SecretStr],
    environment: Mapping[str, str],
    upload: Path | None = None,
) -> Repository:
    if not base.repository:
        return EmptyRepository()
    if is_upload(base.repository):
        return UploadedRepository(base.repository, upload)
    if not is_url(base.repository):
        return LocalRepository(Path(base.repository))
    access = Access.of(Remote.parse(base.repository), base.forge, credentials, environment)
    return RemoteRepository(access, base.target, base.checkout)


async def pin(
    spec: TaskSpec,
    credentials: Mapping[str, SecretStr],
    environment: Mapping[str, str],
    choose: Callable[[Repository], Awaitable[Base]],
    upload: Path | None = None,
    mirrors: Mirrors | None = None,
) -> Base:
    """The base that `choose` picks, once it is known that the task could be delivered. Raises `BadInput`."""
    if spec.repo is None:
        return await choose(EmptyRepository())
    if is_upload(spec.repo):
        if spec.deliver == "pr" and not spec.report:
            raise BadInput("An upload has no forge for a pull request. Give the repository's URL instead.")
        return await choose(UploadedRepository(spec.repo, upload))
    if is_url(spec.repo):
        access = await _access(Remote.parse(spec.repo), spec, credentials, environment)
        base = await choose(RemoteRepository(access, mirrors=mirrors))
        base = base.model_copy(update={"forge": access.forge})
        return base if spec.report or spec.deliver == "branch" else await _aimed(base, spec, access, mirrors)

    path = Path(spec.repo.removeprefix("file://"))
    if not path.is_absolute():
        raise BadInput("The repository must be an absolute path on this machine, or an https URL.")
    local = LocalRepository(path)
    base = await choose(local)
    if spec.report or spec.deliver != "pr":
        return base
    access = await _access(await local.origin(), spec, credentials, environment)
    moved = {"repository": access.remote.url, "forge": access.forge, "checkout": base.repository}
    return await _aimed(base.model_copy(update=moved), spec, access, mirrors)


async def _access(
    remote: Remote, spec: TaskSpec, credentials: Mapping[str, SecretStr], environment: Mapping[str, str]
) -> Access:
    offered = [name for name, value in credentials.items() if value.get_secret_value().strip()]
    forge = await detect(remote, spec.forge, offered, environment)
    access = Access.of(remote, forge, credentials, environment)
    if access.token:
        require_token_form(access.variable, access.token.get_secret_value())
    if spec.report:
        return access
    if forge is None:
        raise BadInput(
            f"{remote.origin} does not say what kind of forge it is. Give --forge github, gitlab or gitea, "
            "and set GITHUB_TOKEN, GITLAB_TOKEN or GITEA_TOKEN to match."
        )
    if access.token is None:
        raise BadInput(
            f"{access.variable} is not set, and delivering to {remote.url} needs it. Export a token that "
            "may push and open pull requests; a login in the URL is ignored."
        )
    return access


async def _aimed(base: Base, spec: TaskSpec, access: Access, mirrors: Mirrors | None) -> Base:
    """With the target of its pull request."""
    assert access.forge
    repository, url = RemoteRepository(access, mirrors=mirrors), access.remote.url
    refs = await repository.refs()
    target = (spec.target or base.branch or refs.default_branch or "").removeprefix("refs/heads/")
    tip = refs.commits.get(f"refs/heads/{target}")
    if tip is None:
        raise BadInput(
            f"{url} has no branch {one_line(target)!r} for the pull request. Push it, or give --target."
        )
    notices = base.notices
    holders = [f"refs/heads/{target}"] if tip == base.commit else await repository.holders(base.commit)
    if base.checkout:
        _require_pushed(base.commit, holders, url)
        if base.tip:
            _require_pushed(base.tip.commit, await repository.holders(base.tip.commit), url)
    if f"refs/heads/{target}" not in holders:
        notices += (
            f"{one_line(target)} does not hold the base {base.commit[:12]}, "
            "so the pull request will also show commits that this task did not make.",
        )
    try:
        async with FORGES[access.forge.kind].opened(access) as forge:
            await patiently(forge.check, _PATIENCE)
    except ForgeError as error:
        if error.wait is None:
            raise BadInput(
                f"{url} can take no pull request: {error}. Check the repository and {access.variable}."
            ) from None
        notices += (f"The forge's API is not answering for now: {error}.",)
    return base.model_copy(update={"target": target, "notices": notices})


def _require_pushed(commit: str, holders: list[str], url: str) -> None:
    if not holders:
        raise BadInput(
            f"Commit {commit[:12]} is not on {url}, and a pull request would publish your unpushed work. "
            "Push it first, or start from a pushed commit with --ref."
        )
