"""Whether a run's bundle verifies. A page asks once it is up, since this reads every byte."""

import asyncio
from collections import OrderedDict
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from taskcell.core.errors import Conflict, NotFound
from taskcell.fleet.views import RunView, State
from taskcell.proof import Verification, verify
from taskcell.proof.archive import BadArchive
from taskcell.proof.verification import Remarks
from taskcell_api.console.pages import needs, render
from taskcell_api.console.run.sealed import stamp_of
from taskcell_api.server.backing import Backed, Backing, NamedTask
from taskcell_api.server.routes.runs import NamedRun

_KEPT = 64  # answers
_AT_ONCE = 2

router = APIRouter(dependencies=[needs("read")])


class Verifications:
    """An answer is kept only while the trusted keys and every file of the bundle stay as they were."""

    def __init__(self, backing: Backing) -> None:
        self._backing = backing
        self._kept: OrderedDict[tuple[str, bytes, bytes], Verification] = OrderedDict()
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def of(self, project: str, run: RunView) -> Verification:
        async with self._turns:
            try:
                key = await asyncio.to_thread(self._key, run)
                if (found := self._kept.get(key)) is None:
                    found = self._kept[key] = await asyncio.to_thread(self._verify, project, run, key[1])
            except (Conflict, NotFound, BadArchive) as error:
                return _failed(str(error))
        while len(self._kept) > _KEPT:
            self._kept.popitem(last=False)
        return found

    def _key(self, run: RunView) -> tuple[str, bytes, bytes]:
        return run.id, self._backing.trusted_pem(), stamp_of(self._backing.bundles.folder(run.id))

    def _verify(self, project: str, run: RunView, keys: bytes) -> Verification:
        if not keys:
            return _failed("this server trusts no signing key")
        found = verify(self._backing.bundles.folder(run.id), keys)
        if found.verdict and (found.verdict.project, found.verdict.run) != (project, run.id):
            return _failed("another run's bundle is stored in its place")
        return found.model_copy(update={"verdict": None, "seal": None})


def _failed(why: str) -> Verification:
    return Verification.failed(Remarks(faults=[why]))


async def _verifications_of(request: Request, backing: Backed) -> Verifications:
    if not hasattr(request.app.state, "verifications"):
        request.app.state.verifications = Verifications(backing)
    verifications: Verifications = request.app.state.verifications
    return verifications


@router.get("/console/tasks/{task}/verification")
async def run_verification(
    request: Request,
    view: NamedTask,
    run: NamedRun,
    verifications: Annotated[Verifications, Depends(_verifications_of)],
) -> Response:
    if run.state is not State.FINISHED:
        raise Conflict(f"run {run.id} is still {run.state}; it gets its bundle when it ends")
    response = render(request, "run/verification.html", found=await verifications.of(view.project, run))
    response.headers["Live"] = "done"
    return response
