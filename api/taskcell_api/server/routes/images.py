"""The routes for a project's own images. A build is a task, so `POST /tasks` starts one."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request

from taskcell.core.recipes import IMAGE_NAME, require_small_archive
from taskcell.fleet.images.store import StoredImages
from taskcell.fleet.images.views import ImageArchive, ImagePage, ImageView
from taskcell_api.server.backing import Authenticated, Backed
from taskcell_api.server.routes.parameters import CURSOR, Limit
from taskcell_api.server.routes.uploads import BINARY_BODY, streamed_body

router = APIRouter()


async def _images(backing: Backed) -> StoredImages:
    return StoredImages(backing.engine, backing.objects, backing.home)


Kept = Annotated[StoredImages, Depends(_images)]
Name = Annotated[str, Path(pattern=f"^{IMAGE_NAME}$", max_length=64)]


@router.get("/images")
def list_images(
    caller: Authenticated,
    images: Kept,
    cursor: Annotated[str | None, Query(pattern=f"^{IMAGE_NAME}$", max_length=64, description=CURSOR)] = None,
    limit: Limit = 50,
) -> ImagePage:
    """The images that the project's recipes have made, by name."""
    return images.names.page(caller.project, cursor, limit)


@router.get("/images/{image}")
def get_image(image: Name, caller: Authenticated, images: Kept) -> ImageView:
    """What the name stands for now."""
    return images.names.get(caller.project, image)


@router.delete("/images/{image}")
def remove_image(image: Name, caller: Authenticated, images: Kept) -> ImageView:
    """For its owner or an admin. Tasks that were submitted with it keep it until they end."""
    return images.remove(caller, image)


@router.post("/image-uploads", status_code=201, openapi_extra={"requestBody": BINARY_BODY})
async def upload_image(request: Request, caller: Authenticated, images: Kept) -> ImageArchive:
    """Keep an OCI or Docker archive for the project's tasks, which give its `reference` as their `image`."""
    require_small_archive(int(request.headers.get("content-length", 0)))
    return await images.receive(caller.project, streamed_body(request))


@router.get("/image-uploads/{digest}")
def get_image_upload(
    digest: Annotated[str, Path(pattern=r"^[0-9a-f]{64}$")], caller: Authenticated, images: Kept
) -> ImageArchive:
    """Whether the project has the archive whose SHA-256 this is."""
    return images.find(caller.project, f"upload:{digest}")
