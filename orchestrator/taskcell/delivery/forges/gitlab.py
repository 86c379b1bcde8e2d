"""GitLab, hosted or self-managed. Its pull requests are merge requests, and a draft is a title's prefix."""

from urllib.parse import quote, urlencode

from pydantic import BaseModel, JsonValue

from taskcell.core.remote import Remote
from taskcell.core.text import one_line
from taskcell.delivery.forges.api import ForgeError
from taskcell.delivery.forges.forge import Forge, PullRequest, WebUrl
from taskcell.delivery.parcel import Parcel

_DESCRIPTION_LIMIT = 255  # characters
_PAGES = 20


class _Project(BaseModel):
    archived: bool = False
    merge_requests_access_level: str = "enabled"


class _MergeRequest(BaseModel):
    iid: int
    web_url: WebUrl
    state: str = "opened"
    draft: bool = False
    sha: str | None = None
    source_project_id: int | None = None
    target_project_id: int | None = None

    def plain(self) -> PullRequest:
        return PullRequest(self.iid, self.web_url, self.state == "opened", self.draft, self.sha or "")


class GitLab(Forge):
    @staticmethod
    def api_url(remote: Remote, root: str) -> str:
        return f"{root}/api/v4"

    @property
    def _project(self) -> str:
        return f"{self._base_url}/projects/{quote(self._path, safe='')}"

    async def check(self) -> None:
        project = (await self._api.call("GET", self._project)).parsed(_Project)
        if project.archived or project.merge_requests_access_level == "disabled":
            raise ForgeError("the project is archived, or has merge requests turned off")

    async def set_status(self, parcel: Parcel) -> None:
        body: JsonValue = {
            "state": "success" if parcel.status.passed else "failed",
            "name": parcel.status.context,
            "ref": parcel.branch,
            "description": one_line(parcel.status.description, _DESCRIPTION_LIMIT),
        }
        try:
            await self._api.call("POST", f"{self._project}/statuses/{parcel.commit}", body)
        except ForgeError as error:
            if error.status == 409:  # another update of this commit's statuses is under way
                error.wait = 0
            raise

    async def pull_requests(self, branch: str, target: str) -> list[PullRequest]:
        found: list[PullRequest] = []
        for page in range(1, _PAGES + 1):  # forks can have a branch of the same name
            query = urlencode({"source_branch": branch, "state": "all", "per_page": 100, "page": page})
            answer = await self._api.call("GET", f"{self._project}/merge_requests?{query}")
            requests = answer.parsed(list[_MergeRequest])
            found += [one.plain() for one in requests if one.source_project_id == one.target_project_id]
            if not answer.headers.get("x-next-page"):
                break
        return found

    async def create(self, parcel: Parcel, target: str) -> PullRequest:
        body: JsonValue = {
            "title": _title(parcel),
            "description": parcel.body,
            "source_branch": parcel.branch,
            "target_branch": target,
        }
        answer = await self._api.call("POST", f"{self._project}/merge_requests", body)
        return answer.parsed(_MergeRequest).plain()

    async def update(self, pull: PullRequest, parcel: Parcel) -> None:
        body: dict[str, JsonValue] = {"description": parcel.body}
        if not parcel.borrowed:
            body["title"] = _title(parcel)
        await self._api.call("PUT", f"{self._project}/merge_requests/{pull.number}", body)


def _title(parcel: Parcel) -> str:
    return f"Draft: {parcel.title}" if parcel.draft else parcel.title
