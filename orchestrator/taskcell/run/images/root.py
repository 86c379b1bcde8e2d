"""A task's own root image: pinned when the task is submitted, and converted once on each host."""

import hashlib
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from pydantic import SecretStr

from taskcell.core.errors import BadInput, RunFailure
from taskcell.core.images import LOGIN_VARIABLE, LocalImage, PinnedImage, RegistryImage, parse_image
from taskcell.core.reasons import ReasonCode
from taskcell.core.remote import is_upload
from taskcell.core.text import one_line
from taskcell.run.context import Context
from taskcell.run.images.logins import login_in
from taskcell_images import ImageError, RootImage, oci
from taskcell_images.shelf import Shelf

_KEEP = 8
_LIMITS = oci.Limits()
_NONE: Mapping[str, SecretStr] = MappingProxyType({})

Staging = Callable[[str], AbstractAsyncContextManager[Path]]
"""Given an upload's name, has its archive on this host for as long as it is entered."""


async def pin_image(
    text: str,
    scratch: Path,
    credentials: Mapping[str, SecretStr] = _NONE,
    environment: Mapping[str, str] = os.environ,
) -> PinnedImage:
    """A registry is asked every time, so a cached image never serves a submitter who may not read it."""
    with _refusing(text, BadInput):
        identity = await oci.identify(_source(text, credentials, environment), scratch, _LIMITS)
    return PinnedImage(reference=text, digest=identity.manifest, content=identity.configuration)


@asynccontextmanager
async def root_image(
    cache: Path,
    project: str,
    pinned: PinnedImage,
    progress: Callable[[str], None],
    staged: Staging | None = None,
    credentials: Mapping[str, SecretStr] = _NONE,
    environment: Mapping[str, str] = os.environ,
) -> AsyncIterator[RootImage]:
    """It stays in the cache for as long as this is entered. Raises `RunFailure`."""

    async def make(folder: Path) -> None:
        progress(f"fetching and unpacking {pinned.reference}, which later tasks will start from")
        if is_upload(pinned.content) and staged:
            async with staged(pinned.content) as archive:
                return await oci.convert(oci.Source(None, str(archive)), folder, _LIMITS)
        source = _source(pinned.reference, credentials, environment)
        source = replace(source, name=pinned.digest) if source.is_remote else source
        return await oci.convert(source, folder, _LIMITS, pinned.content)

    # A project's own: to know an image's digests is not to have the right to read it.
    key = hashlib.sha256(repr((oci.FORMAT, project, pinned.content)).encode()).hexdigest()[:24]
    shelf = Shelf(cache / "roots", _KEEP)
    with _refusing(pinned.reference, lambda message: RunFailure(ReasonCode.SETUP_FAILED, message)):
        shelf.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        held = await shelf.obtain(key, make, lambda: progress("waiting for another task to unpack the image"))
    try:
        converted = oci.read_converted(held.path)
        for notice in converted.notices:
            progress(notice)
        yield RootImage(converted.disk, pinned.digest, converted.env, converted.debian)
    finally:
        held.release()


@asynccontextmanager
async def with_image(context: Context) -> AsyncIterator[None]:
    """Inside it, the run's VMs have the task's image as their root."""
    order = context.order
    async with AsyncExitStack() as stack:
        if pinned := order.base.image:
            # Until then the verdict must not name the default image, which this task never ran on.
            images, context.findings.images = context.images, None
            rooted = root_image(
                context.site.home.cache,
                order.project,
                pinned,
                context.progress,
                order.image_store.staged if order.image_store else None,
                order.credentials,
                order.environment,
            )
            async with context.halt.scope():
                context.findings.images = replace(images, root=await stack.enter_async_context(rooted))
        yield


def _source(text: str, credentials: Mapping[str, SecretStr], environment: Mapping[str, str]) -> oci.Source:
    match parse_image(text):
        case RegistryImage() as image:
            login = login_in(credentials.get(LOGIN_VARIABLE), image)
            auth_file = login.credentials[LOGIN_VARIABLE].get_secret_value() if login else None
            name = image.digest or image.tag
            return oci.Source("docker", image.repository, name, image.insecure, auth_file, environment)
        case LocalImage(path, transport, name) if os.path.isabs(path):
            return oci.Source(transport, path, name)
        case LocalImage():
            raise ImageError("the server does not know the folder that it is in. Give its absolute path")
    raise ImageError("this project's store does not have it. Upload it again")


@contextmanager
def _refusing(image: str, kind: Callable[[str], Exception]) -> Iterator[None]:
    try:
        yield
    except (ImageError, OSError) as error:
        why = str(error) if isinstance(error, ImageError) else f"{error}. Check the host's disk"
        raise kind(f"The image {one_line(image, 200)} cannot be used: {one_line(why, 700)}.") from None
