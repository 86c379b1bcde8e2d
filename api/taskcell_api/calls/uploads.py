"""Repositories that are sent to a server as git bundles."""

import re
from pathlib import Path

from taskcell.core.errors import NotFound
from taskcell.core.upload import RecentUploads, Upload
from taskcell_api.calls.binding import Calls, call
from taskcell_api.transport.connection import C
from taskcell_api.transport.messages import Request


class UploadCalls(Calls[C]):
    """`submit` uses these by itself."""

    @call
    async def upload(self, file: Path, after: str | None = None) -> Upload:
        """With `after`, the `repo` of an earlier upload, the bundle may leave out what that one holds."""
        headers = {"Content-Type": "application/octet-stream"}
        request = Request("POST", "/uploads", {"after": after}, file=file, headers=headers)
        return await self._connection.ask(Upload, request)

    @call
    async def recent_uploads(self) -> tuple[Upload, ...]:
        """The newest first."""
        return (await self._connection.ask(RecentUploads, Request("GET", "/uploads"))).uploads

    @call
    async def find_upload(self, repo: str) -> Upload | None:
        """By the `repo` of an earlier upload. None if the project does not have it."""
        if not (found := re.fullmatch(r"upload:([0-9a-f]{64})", repo)):
            return None
        try:
            return await self._connection.ask(Upload, Request("GET", f"/uploads/{found[1]}"))
        except NotFound:
            return None
