"""A project's own images."""

import hashlib
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from taskcell.core.errors import NotFound
from taskcell.core.images import LocalImage, parse_image
from taskcell.core.recipes import IMAGE_NAME, require_small_archive
from taskcell.core.task import TaskSpec
from taskcell.core.units import format_size
from taskcell.fleet.images.views import ImageArchive, ImagePage, ImageView
from taskcell_api.calls.binding import Calls, call
from taskcell_api.transport.connection import C, Connection
from taskcell_api.transport.messages import Request, named


class Images(Calls[C]):
    """To build one, submit a task that has `build`."""

    @call
    async def list(self) -> Sequence[ImageView]:
        request = Request("GET", "/images", {"limit": 200})
        return await self._connection.every(ImagePage, request, lambda page: page.images)

    @call
    async def get(self, name: str) -> ImageView:
        return await self._connection.ask(ImageView, Request("GET", _path(name)))

    @call
    async def remove(self, name: str) -> ImageView:
        return await self._connection.ask(ImageView, Request("DELETE", _path(name), shown_by="image list"))

    @call
    async def upload(self, path: Path) -> ImageArchive:
        """An archive or a layout, unless the project has it. `submit` does this by itself for a fleet."""
        return await _sent(self._connection, LocalImage(str(path)))


async def with_image_sent(connection: Connection[Any], spec: TaskSpec) -> TaskSpec:
    """A path that leads nowhere on this machine is taken for the server's."""
    image = parse_image(spec.image) if spec.image and connection.remote else None
    if not (isinstance(image, LocalImage) and os.path.exists(image.path)):
        return spec
    return spec.model_copy(update={"image": (await _sent(connection, image)).reference})


async def _sent(connection: Connection[Any], image: LocalImage) -> ImageArchive:
    from taskcell_api.calls.layouts import as_archive  # loads tarfile

    with tempfile.TemporaryDirectory() as scratch:
        file = await connection.carrier.offload(partial(as_archive, image, Path(scratch)))
        require_small_archive(size := file.stat().st_size)
        digest = await connection.carrier.offload(partial(_digest, file))
        with suppress(NotFound):
            return await connection.ask(ImageArchive, Request("GET", f"/image-uploads/{digest}"))
        connection.notify(f"Uploading the image, {format_size(size)}. The next task will not have to.")
        headers = {"Content-Type": "application/octet-stream"}
        return await connection.ask(
            ImageArchive, Request("POST", "/image-uploads", file=file, headers=headers)
        )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _path(name: str) -> str:
    return named("images", name, rf"(?=.{{1,64}}$){IMAGE_NAME}", "`taskcell image list` shows the names")
