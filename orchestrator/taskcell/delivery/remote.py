"""A repository on a forge. Commits travel by git alone, so what arrives is exactly what was checked."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from taskcell.core.errors import BadInput
from taskcell.core.task import Base
from taskcell.core.text import one_line
from taskcell.delivery.access import Access
from taskcell.delivery.forges import FORGES
from taskcell.delivery.forges.api import ForgeError, patiently
from taskcell.delivery.forges.forge import Forge, PullRequest
from taskcell.delivery.git import Git, GitError
from taskcell.delivery.graph import commit_graph
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.parcel import BranchState, DeliveryFailed, Notify, Parcel
from taskcell.delivery.reading import Contents, read_remote
from taskcell.delivery.workbench import Workbench
from taskcell.proof import Delivery

_PASSING_TROUBLE = (
    *("returned error: 5", "returned error: 429", "HTTP 5", "HTTP 429"),
    *("Failed to connect", "Connection reset", "Empty reply", "timed out", "Could not resolve"),
)
_OWN_BRANCHES = "taskcell/"


@dataclass(frozen=True)
class Refs:
    """What a remote advertises."""

    commits: Mapping[str, str]  # by full name, with tags peeled
    default_branch: str | None


class RemoteRepository:
    """With no `target` it takes branches, and opens no pull request."""

    def __init__(
        self,
        access: Access,
        target: str | None = None,
        checkout: str | None = None,
        mirrors: Mirrors | None = None,
    ) -> None:
        self._mirrors = mirrors
        self._access = access
        self._target = target
        self._checkout = checkout

    async def pin(self, ref: str | None) -> Base:
        refs, url = await self.refs(), self._access.remote.url
        name = refs.default_branch if ref in (None, "HEAD") else ref
        if name is None:
            raise BadInput(f"{url} has no default branch to start from. Push a commit, or give --ref.")
        full = next((n for n in (f"refs/heads/{name}", f"refs/tags/{name}", name) if n in refs.commits), "")
        commit = refs.commits[full] if full else await self._resolve(name, refs)
        branch = full.removeprefix("refs/heads/") if full.startswith("refs/heads/") else None
        return Base(repository=url, commit=commit, branch=branch)

    async def refs(self) -> Refs:
        try:
            listing = await self._git(Path("/")).text(
                "ls-remote", "--symref", self._access.git_url, "HEAD", "refs/heads/*", "refs/tags/*"
            )
        except GitError as error:
            raise self._unreadable(error) from None
        commits, default = {}, None
        for value, _, name in (line.partition("\t") for line in listing.split("\n") if line):
            if not value.startswith("ref: "):
                commits[name.removesuffix("^{}")] = value
            elif name == "HEAD":
                default = value.removeprefix("ref: refs/heads/")
        return Refs(commits, default)

    async def holders(self, commit: str) -> list[str]:
        """The full names of the branches and tags whose history has the commit."""
        async with self._history(commit) as git:
            try:
                return (await git.text("for-each-ref", "--format=%(refname)", "--contains", commit)).split()
            except GitError:
                return []

    async def read(self, commit: str, paths: Sequence[str], mirrors: Mirrors) -> Contents:
        if self._checkout:
            with suppress(GitError):
                return await LocalRepository(Path(self._checkout)).read(commit, paths, mirrors)
        return await read_remote(self._access, commit, paths, mirrors)

    async def fetch(self, workbench: Workbench) -> None:
        if self._checkout:
            try:
                return await LocalRepository(Path(self._checkout)).fetch(workbench)
            except GitError:
                pass  # it has gone or moved on, and the forge has the base too
        try:
            await workbench.fetch(self._access.git_url, settings=self._access.git_settings)
        except GitError as error:
            raise GitError(self._access.redacted(str(error))) from None

    async def deliver(self, parcel: Parcel, workbench: Workbench, notify: Notify) -> Delivery:
        if self._access.forge is None or self._access.token is None:
            raise DeliveryFailed(f"Nothing can be pushed without {self._access.variable}.")
        if self._target is None:
            await self._push_all(parcel, workbench, branch=not parcel.borrowed)
            return Delivery(branch=parcel.branch)
        try:
            async with FORGES[self._access.forge.kind].opened(self._access) as forge:
                return await self._propose(forge, self._target, parcel, workbench, notify)
        except ForgeError as error:
            raise DeliveryFailed(f"The forge did not list its pull requests: {error}.") from None

    async def state_of(self, branch: str) -> BranchState:
        """Raises `BadInput`. An API that does not answer is no obstacle, since delivery asks again."""
        tip, target = (await self.refs()).commits.get(f"refs/heads/{branch}"), self._target
        if target and self._access.forge and self._access.token:
            with suppress(ForgeError):
                async with FORGES[self._access.forge.kind].opened(self._access) as forge:
                    pull = await forge.find(branch, target)
                if pull and not pull.open:
                    return BranchState(tip, f"{pull.url} is merged or closed. Submit a new task")
        return BranchState(tip)

    async def _propose(
        self, forge: Forge, target: str, parcel: Parcel, workbench: Workbench, notify: Notify
    ) -> Delivery:
        pull = await patiently(lambda: forge.find(parcel.branch, target))
        # Whoever closed or merged it may have deleted the branch, which must not come back.
        closed = pull is not None and not pull.open
        if pull and closed and parcel.onto and pull.head != parcel.commit:
            raise DeliveryFailed(f"{pull.url} was merged or closed meanwhile, so it is not updated.")
        await self._push_all(parcel, workbench, branch=not (parcel.borrowed or closed))
        try:
            await patiently(lambda: forge.set_status(parcel))
        except ForgeError as error:
            variable = self._access.variable
            await notify(f"The commit has no status: {error}. Let {variable} write commit statuses.")
        reached = Delivery(branch=parcel.branch, pr_url=pull.url if pull else None)
        if closed:
            await notify(f"{reached.pr_url} is closed. It is left so, and no other is opened.")
            return reached
        try:
            if pull:
                await _refresh(forge, pull, parcel)
            elif not parcel.borrowed:
                return Delivery(branch=parcel.branch, pr_url=(await forge.open_once(parcel, target)).url)
        except ForgeError as error:
            step = "updated" if pull else "opened"
            message = f"{parcel.branch} is pushed, but its pull request was not {step}: {error}."
            raise DeliveryFailed(message, reached) from None
        return reached

    async def _push_all(self, parcel: Parcel, workbench: Workbench, *, branch: bool) -> None:
        """The statements go first, so that CI, which the branch starts, always finds them."""
        for statement in parcel.statements:
            ref = statement.kind.ref(parcel.commit)
            await self._push(workbench, "--force", await statement.write(workbench.git), ref)
        if branch:
            ref = f"refs/heads/{parcel.branch}"
            lease = f"--force-with-lease={ref}:{parcel.onto or ''}"
            # Negotiation finds the base in a target that has moved on, or all history would be sent.
            await self._push(workbench, lease, parcel.commit, ref, negotiate=True)

    async def _push(
        self, workbench: Workbench, mode: str, commit: str, ref: str, *, negotiate: bool = False
    ) -> None:
        git = self._git(workbench.folder, {"push.negotiate": str(negotiate)})

        async def attempt() -> None:
            try:
                await git.run("push", "-q", mode, "--", self._access.git_url, f"{commit}:{ref}")
            except GitError as error:
                words = str(error).partition("error: failed to push some refs")[0].strip()
                if "(stale info)" in words:
                    words = "the branch is already there at another commit, and is never moved"
                    words = words if mode.endswith(":") else "the branch was moved or deleted meanwhile"
                passing = any(sign in words for sign in _PASSING_TROUBLE)
                raise ForgeError(words or str(error), wait=0 if passing else None) from None

        try:
            await patiently(attempt)
        except ForgeError as error:
            raise DeliveryFailed(f"The forge did not take {ref}: {str(error).rstrip('.')}.") from None

    async def _resolve(self, name: str, refs: Refs) -> str:
        if refs.commits and 4 <= len(name) <= 64 and not name.lower().strip("0123456789abcdef"):
            if name in refs.commits.values():
                return name
            async with self._history(next(iter(refs.commits.values()))) as git:
                with suppress(GitError):
                    commit = await git.text("rev-parse", "--verify", "-q", f"{name}^{{commit}}")
                    if await git.text("for-each-ref", "--count=1", "--contains", commit):
                        return commit
        raise BadInput(
            f"{self._access.remote.url} has no branch, tag or commit {one_line(name)!r}. "
            "Check --ref, or push it first."
        )

    @asynccontextmanager
    async def _history(self, sample: str) -> AsyncIterator[Git]:
        async with AsyncExitStack() as stack:
            try:
                git = await stack.enter_async_context(commit_graph(self._access, sample, self._mirrors))
            except GitError as error:
                raise self._unreadable(error) from None
            yield git

    def _git(self, folder: Path, settings: Mapping[str, str] | None = None) -> Git:
        return Git(folder, {**self._access.git_settings, **(settings or {})}, hidden=self._access.secrets)

    def _unreadable(self, error: GitError) -> BadInput:
        access, words = self._access, str(error)
        if "could not read Username" in words:
            words = "the token was refused" if access.token else "it asks for a login"
        if "returned error: 30" in words:
            fix = "It redirects, and a token never follows. Use the URL that it has moved to."
        elif access.token:
            fix = f"Check the URL, and that {access.variable} is current and may read the repository."
        else:
            fix = f"Check the URL. If it is private, set {access.variable}; a login in the URL is ignored."
        return BadInput(f"{access.remote.url} cannot be read ({words}). {fix}")


async def _refresh(forge: Forge, pull: PullRequest, parcel: Parcel) -> None:
    if parcel.branch.startswith(_OWN_BRANCHES):  # any other's description is a person's own words
        await patiently(lambda: forge.update(pull, parcel))
