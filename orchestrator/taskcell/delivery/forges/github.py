"""GitHub, Enterprise Cloud and Enterprise Server."""

from dataclasses import replace
from typing import ClassVar
from urllib.parse import urlencode

from pydantic import BaseModel, JsonValue

from taskcell.core.remote import Remote
from taskcell.core.text import one_line
from taskcell.delivery.forges.api import ForgeError
from taskcell.delivery.forges.forge import Forge, PullRequest, WebUrl
from taskcell.delivery.parcel import Parcel

_DESCRIPTION_LIMIT = 140  # characters
_READY = (
    "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }"
)


class _Repository(BaseModel):
    archived: bool = False


class _Head(BaseModel):
    sha: str = ""


class _Pull(BaseModel):
    number: int
    html_url: WebUrl
    state: str = "open"
    draft: bool = False
    node_id: str = ""
    head: _Head = _Head()

    def plain(self) -> PullRequest:
        is_open = self.state == "open"
        return PullRequest(self.number, self.html_url, is_open, self.draft, self.head.sha, self.node_id)


class _Mutation(BaseModel):
    errors: list[JsonValue] = []


class GitHub(Forge):
    headers: ClassVar[dict[str, str]] = {
        "Accept": "application/vnd.github+json",
        "X-GitHub-Api-Version": "2022-11-28",
    }

    @staticmethod
    def api_url(remote: Remote, root: str) -> str:
        return f"https://api.{remote.host}" if remote.public_kind == "github" else f"{root}/api/v3"

    @property
    def _repository(self) -> str:
        return f"{self._base_url}/repos/{self._path}"

    async def check(self) -> None:
        if (await self._api.call("GET", self._repository)).parsed(_Repository).archived:
            raise ForgeError("the repository is archived")

    async def set_status(self, parcel: Parcel) -> None:
        body: JsonValue = {
            "state": "success" if parcel.status.passed else "failure",
            "context": parcel.status.context,
            "description": one_line(parcel.status.description, _DESCRIPTION_LIMIT),
        }
        await self._api.call("POST", f"{self._repository}/statuses/{parcel.commit}", body)

    async def pull_requests(self, branch: str, target: str) -> list[PullRequest]:
        # Without its owner, the filter on the head is ignored. With it, one page is enough.
        head = f"{self._path.partition('/')[0]}:{branch}"
        query = urlencode({"head": head, "state": "all", "per_page": 100})
        answer = await self._api.call("GET", f"{self._repository}/pulls?{query}")
        return [pull.plain() for pull in answer.parsed(list[_Pull])]

    async def create(self, parcel: Parcel, target: str) -> PullRequest:
        body: JsonValue = {
            "title": parcel.title,
            "body": parcel.body,
            "head": parcel.branch,
            "base": target,
            "draft": parcel.draft,
        }
        try:
            return (await self._api.call("POST", f"{self._repository}/pulls", body)).parsed(_Pull).plain()
        except ForgeError as error:
            if not (parcel.draft and error.status == 422 and "draft" in str(error).lower()):
                raise
        # Some plans have no drafts in private repositories.
        return await self.create(replace(parcel, draft=False, title=f"Draft: {parcel.title}"), target)

    async def update(self, pull: PullRequest, parcel: Parcel) -> None:
        body: dict[str, JsonValue] = {"body": parcel.body}
        if not parcel.borrowed:
            body["title"] = f"Draft: {parcel.title}" if parcel.draft and not pull.draft else parcel.title
        await self._api.call("PATCH", f"{self._repository}/pulls/{pull.number}", body)
        if pull.draft and not (parcel.draft or parcel.borrowed):  # REST has no way to do this
            url = f"{self._base_url.removesuffix('/v3')}/graphql"
            answer = await self._api.call("POST", url, {"query": _READY, "variables": {"id": pull.node}})
            if answer.parsed(_Mutation).errors:
                raise ForgeError("it would not mark the draft as ready for review")
