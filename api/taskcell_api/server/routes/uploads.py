"""The routes that take a repository from a client which shares no disk with the server."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from taskcell.core.errors import BadInput
from taskcell.core.upload import RecentUploads, Upload, require_small
from taskcell.fleet.storage.uploads import Uploads
from taskcell_api.server.backing import Authenticated, Backed

_SILENCE = 60  # seconds between two parts of a body
BINARY_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}

router = APIRouter()


async def _uploads(backing: Backed) -> Uploads:
    return Uploads(backing.engine, backing.objects, backing.home)


Kept = Annotated[Uploads, Depends(_uploads)]


@router.post("/uploads", status_code=201, openapi_extra={"requestBody": BINARY_BODY})
async def upload_repository(
    request: Request,
    caller: Authenticated,
    uploads: Kept,
    after: Annotated[str | None, Query(pattern=r"^upload:[0-9a-f]{64}$")] = None,
) -> Upload:
    """Keep a git bundle for the project's tasks, which name it as their `repo`. A repeat changes nothing.

    With `after`, the `repo` of an earlier upload, the bundle may leave out what that one holds.
    """
    require_small(int(request.headers.get("content-length", 0)))
    return await uploads.receive(caller.project, streamed_body(request), after)


@router.get("/uploads")
def recent_uploads(caller: Authenticated, uploads: Kept) -> RecentUploads:
    """The project's 100 newest uploads, among which a client finds one to build on."""
    return RecentUploads(uploads=uploads.recent(caller.project))


@router.get("/uploads/{digest}")
def get_upload(
    digest: Annotated[str, Path(pattern=r"^[0-9a-f]{64}$")], caller: Authenticated, uploads: Kept
) -> Upload:
    """Whether the project has it. The digest is the SHA-256 of `git bundle list-heads`, sorted by line."""
    return uploads.find(caller.project, f"upload:{digest}")


async def streamed_body(request: Request) -> AsyncIterator[bytes]:
    parts = request.stream()
    try:
        while part := await asyncio.wait_for(anext(parts), _SILENCE):
            yield part
    except TimeoutError:
        raise HTTPException(408, f"the upload stalled for {_SILENCE} seconds; send it again") from None
    except ClientDisconnect:
        raise BadInput("the upload was broken off; send it again") from None
