"""What every kind of forge does, and the one pull request that a branch may have."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

from pydantic import Field

from taskcell.core.remote import Remote
from taskcell.delivery.access import Access
from taskcell.delivery.forges.api import Api, ForgeError, patiently
from taskcell.delivery.parcel import Parcel

WebUrl = Annotated[str, Field(pattern=r"^https?://[!-~]+$", max_length=2000)]


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    open: bool
    draft: bool
    head: str = ""  # its last commit
    node: str = ""  # GitHub's name for it in GraphQL


class Forge(ABC):
    """The abstract methods make one attempt each, and raise `ForgeError`."""

    headers: ClassVar[dict[str, str]] = {}

    def __init__(self, api: Api, base_url: str, path: str) -> None:
        self._api = api
        self._base_url = base_url
        self._path = path  # the repository's, below the forge's root

    @classmethod
    @asynccontextmanager
    async def opened(cls, access: Access) -> AsyncIterator[Self]:
        assert access.forge
        assert access.token
        url = cls.api_url(access.remote, access.forge.root)
        login = {"Authorization": f"Bearer {access.token.get_secret_value()}"}
        async with Api.opened(access, url, cls.headers | login) as api:
            yield cls(api, url, access.remote.url.removeprefix(f"{access.forge.root}/"))

    @staticmethod
    @abstractmethod
    def api_url(remote: Remote, root: str) -> str: ...

    @abstractmethod
    async def check(self) -> None:
        """Fails if the token cannot see the repository, or if it plainly takes no pull request."""

    @abstractmethod
    async def set_status(self, parcel: Parcel) -> None: ...

    @abstractmethod
    async def pull_requests(self, branch: str, target: str) -> list[PullRequest]:
        """From that branch of this very repository, closed and retargeted ones too."""

    @abstractmethod
    async def create(self, parcel: Parcel, target: str) -> PullRequest: ...

    @abstractmethod
    async def update(self, pull: PullRequest, parcel: Parcel) -> None:
        """Sets the body, and unless the branch is `borrowed`, the title and whether it is a draft."""

    async def find(self, branch: str, target: str) -> PullRequest | None:
        pulls = await self.pull_requests(branch, target)
        return max(pulls, key=lambda pull: (pull.open, pull.number), default=None)

    async def open_once(self, parcel: Parcel, target: str) -> PullRequest:
        """For a branch that had none. A request whose answer was lost may have worked, so look first."""
        sent = False

        async def attempt() -> PullRequest:
            nonlocal sent
            if sent and (pull := await self.find(parcel.branch, target)):
                return pull
            sent = True
            try:
                return await self.create(parcel, target)
            except ForgeError as error:
                if error.status == 409 or (error.status == 422 and "already exists" in str(error)):
                    error.wait = 0  # the next look finds it
                raise

        return await patiently(attempt)
