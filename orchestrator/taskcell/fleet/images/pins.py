"""Pins a submitted task's image, with the submitter's login for its registry or else the project's."""

import asyncio
from collections.abc import Mapping

from pydantic import SecretStr
from sqlalchemy import Engine

from taskcell.core.errors import BadInput
from taskcell.core.home import Home
from taskcell.core.images import LOGIN_VARIABLE, PinnedImage, RegistryImage, parse_image
from taskcell.core.remote import is_upload
from taskcell.core.task import Base
from taskcell.fleet.access.callers import Caller, Forbidden
from taskcell.fleet.access.destinations import Destination
from taskcell.fleet.access.lending import OWN_OR_STORED
from taskcell.fleet.access.naming import require_listed_image
from taskcell.fleet.access.projects import Projects
from taskcell.fleet.access.secrets import Secrets
from taskcell.fleet.environment import environment_with
from taskcell.fleet.images.store import StoredImages
from taskcell.fleet.images.views import ImageView
from taskcell.fleet.storage.objects import Objects
from taskcell.policy.names import HostPattern, Target
from taskcell.run.images.logins import Login, find_login, login_in
from taskcell.run.images.root import pin_image


class ImagePins:
    def __init__(self, engine: Engine, objects: Objects, secrets: Secrets, home: Home) -> None:
        self._stored = StoredImages(engine, objects, home)
        self._projects = Projects(engine)
        self._secrets = secrets
        self._scratch = home.work

    async def pin(
        self,
        caller: Caller,
        image: str | None,
        base: Base,
        credentials: Mapping[str, SecretStr],
        settings: Mapping[str, str] | None,
    ) -> tuple[Base, dict[str, SecretStr]]:
        """The base with its image, and the one login that a worker needs for it."""
        if image is None:
            return base, {}
        project, reference, login = caller.project, parse_image(image), None
        if base.image and is_upload(base.image.content):  # a parent's, whatever its name means by now
            await asyncio.to_thread(self._stored.resolve, project, base.image.content)
            return base, {}
        if not base.image and (stored := await asyncio.to_thread(self._stored.resolve, project, image)):
            pinned = PinnedImage(reference=image, digest=stored.digest, content=stored.reference)
            notices = base.notices
            if isinstance(stored, ImageView) and stored.owner != caller.member:
                notices += (f"The image {image} was built by {stored.owner}, in task {stored.task}.",)
            return base.model_copy(update={"image": pinned, "notices": notices}), {}
        if not caller.is_admin:
            require_listed_image(await asyncio.to_thread(self._projects.get, project), reference)
        if isinstance(reference, RegistryImage):
            login = await asyncio.to_thread(self._login, project, reference, credentials, settings)
        needed = login.credentials if login else {}
        pinned = base.image or await pin_image(image, self._scratch, needed, environment_with(settings))
        return base.model_copy(update={"image": pinned}), needed

    def _login(
        self,
        project: str,
        image: RegistryImage,
        credentials: Mapping[str, SecretStr],
        settings: Mapping[str, str] | None,
    ) -> Login | None:
        """Only an admin on this machine sends settings, and so has their own auth files read here."""
        own = login_in(credentials.get(LOGIN_VARIABLE), image) or (settings and find_login(image, settings))
        if own:
            return own
        stored = self._secrets.open(project, [LOGIN_VARIABLE]).get(LOGIN_VARIABLE)
        if stored is None or (login := login_in(stored.value, image)) is None:
            return None
        try:
            target = Target.from_url(f"https://{login.registry}")
        except ValueError as error:
            raise BadInput(f"the stored {LOGIN_VARIABLE} names no usable registry: {error}") from None
        destination = Destination(HostPattern(target.host, target.port), image.insecure)
        if why := stored.binding.refusal(LOGIN_VARIABLE, [destination]):
            raise Forbidden(f"{why}; {OWN_OR_STORED}")
        return login
