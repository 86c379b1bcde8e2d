"""Gitea, and Forgejo, which has the same API. A draft is a title's prefix."""

from urllib.parse import quote

from pydantic import BaseModel, JsonValue

from taskcell.core.remote import Remote
from taskcell.core.text import one_line
from taskcell.delivery.forges.api import ForgeError
from taskcell.delivery.forges.forge import Forge, PullRequest, WebUrl
from taskcell.delivery.parcel import Parcel

_DESCRIPTION_LIMIT = 255  # characters
_PAGES = 4  # of the newest pull requests; the list cannot be filtered by head


class _Permissions(BaseModel):
    push: bool = True


class _Repository(BaseModel):
    archived: bool = False
    has_pull_requests: bool = True
    permissions: _Permissions = _Permissions()


class _Side(BaseModel):
    label: str  # the branch; `ref` stops being that once the branch is deleted
    repo_id: int
    sha: str = ""


class _Pull(BaseModel):
    number: int
    html_url: WebUrl
    state: str
    draft: bool = False
    head: _Side
    base: _Side

    def plain(self) -> PullRequest:
        return PullRequest(self.number, self.html_url, self.state == "open", self.draft, self.head.sha)


class Gitea(Forge):
    @staticmethod
    def api_url(remote: Remote, root: str) -> str:
        return f"{root}/api/v1"

    @property
    def _repository(self) -> str:
        return f"{self._base_url}/repos/{self._path}"

    async def check(self) -> None:
        repository = (await self._api.call("GET", self._repository)).parsed(_Repository)
        if repository.archived or not repository.has_pull_requests:
            raise ForgeError("the repository is archived, or has pull requests turned off")
        if not repository.permissions.push:
            raise ForgeError("the token's owner may not push to it")

    async def set_status(self, parcel: Parcel) -> None:
        body: JsonValue = {
            "state": "success" if parcel.status.passed else "failure",
            "context": parcel.status.context,
            "description": one_line(parcel.status.description, _DESCRIPTION_LIMIT),
        }
        await self._api.call("POST", f"{self._repository}/statuses/{parcel.commit}", body)

    async def pull_requests(self, branch: str, target: str) -> list[PullRequest]:
        pulls = await self._between(branch, target)
        for page in range(1, _PAGES + 1):
            if any(pull.state == "open" and pull.head.label == branch for pull in pulls):
                break
            answer = await self._api.call("GET", f"{self._repository}/pulls?state=all&limit=50&page={page}")
            pulls += filter(None, answer.parsed(list[_Pull | None]))
            if "next" not in answer.headers.get("link", ""):
                break
        return [p.plain() for p in pulls if p.head.label == branch and p.head.repo_id == p.base.repo_id]

    async def create(self, parcel: Parcel, target: str) -> PullRequest:
        body: JsonValue = {
            "title": _title(parcel),
            "body": parcel.body,
            "head": parcel.branch,
            "base": target,
        }
        return (await self._api.call("POST", f"{self._repository}/pulls", body)).parsed(_Pull).plain()

    async def update(self, pull: PullRequest, parcel: Parcel) -> None:
        body: dict[str, JsonValue] = {"body": parcel.body}
        if not parcel.borrowed:
            body["title"] = _title(parcel)
        await self._api.call("PATCH", f"{self._repository}/pulls/{pull.number}", body)

    async def _between(self, branch: str, target: str) -> list[_Pull]:
        """Finds one of any age, unless its target has been changed."""
        url = f"{self._repository}/pulls/{quote(target, safe='')}/{quote(branch)}"
        try:
            return [(await self._api.call("GET", url)).parsed(_Pull)]
        except ForgeError as error:
            if error.status != 404:
                raise
            return []


def _title(parcel: Parcel) -> str:
    return f"WIP: {parcel.title}" if parcel.draft else parcel.title
