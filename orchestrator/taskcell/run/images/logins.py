"""Finds the login for an image's registry, where docker, podman and skopeo keep theirs.

A login travels as the text of an auth file that has only its entry, so it always says whose it is.
"""

import json
import os
import re
import subprocess
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, SecretStr, ValidationError

from taskcell.core.errors import BadInput
from taskcell.core.images import LOGIN_VARIABLE, RegistryImage, parse_image

_HELPER_SECONDS = 30
_MAX_FILE = 2**20  # bytes


class _Entry(BaseModel):
    auth: str = ""
    identitytoken: str = ""
    username: str = ""
    password: str = ""


class _AuthFile(BaseModel):
    auths: dict[str, _Entry] = {}
    credHelpers: dict[str, str] = {}
    credsStore: str = ""


@dataclass(frozen=True)
class Login:
    server: str  # as the auth file spells it
    user_and_password: str = field(repr=False)  # in base64
    token: str = field(default="", repr=False)

    @property
    def registry(self) -> str:
        return _bare(self.server).partition("/")[0]

    @property
    def credentials(self) -> dict[str, SecretStr]:
        entry = {"auth": self.user_and_password} | ({"identitytoken": self.token} if self.token else {})
        return {LOGIN_VARIABLE: SecretStr(json.dumps({"auths": {self.server: entry}}))}


def logins_for(image: str | None, environment: Mapping[str, str] = os.environ) -> dict[str, SecretStr]:
    """What a submitter sends. Where the repository may yet name an image, that is only the variable."""
    if image is None:
        text = environment.get(LOGIN_VARIABLE, "").strip()
        return {LOGIN_VARIABLE: SecretStr(text)} if text else {}
    reference = parse_image(image)
    login = find_login(reference, environment) if isinstance(reference, RegistryImage) else None
    return login.credentials if login else {}


def login_in(text: SecretStr | None, image: RegistryImage) -> Login | None:
    """From a credential. It may be anyone's, so a helper that it names is never run."""
    if text is None or not text.get_secret_value().strip():
        return None
    return _written(_parsed(text.get_secret_value(), LOGIN_VARIABLE), image)


def find_login(image: RegistryImage, environment: Mapping[str, str]) -> Login | None:
    """Blocks, since it may run a credential helper."""
    if login := login_in(SecretStr(environment.get(LOGIN_VARIABLE, "")), image):
        return login
    for path in _auth_files(environment):
        try:
            with path.open("rb") as file:
                content = file.read(_MAX_FILE)
        except OSError:
            continue
        found = _parsed(content.decode("utf-8-sig", errors="replace").strip() or "{}", str(path))
        if login := _from_helper(found, image, environment) or _written(found, image):
            return login
    return None


def _auth_files(environment: Mapping[str, str]) -> Iterator[Path]:
    """In skopeo's order."""
    home = environment.get("HOME")
    for folder, name in (
        (environment.get("REGISTRY_AUTH_FILE"), ""),
        (environment.get("XDG_RUNTIME_DIR"), "containers/auth.json"),
        (environment.get("XDG_CONFIG_HOME") or (home and f"{home}/.config"), "containers/auth.json"),
        (environment.get("DOCKER_CONFIG") or (home and f"{home}/.docker"), "config.json"),
    ):
        if folder:
            yield Path(folder, name)


def _parsed(text: str, where: str) -> _AuthFile:
    try:
        return _AuthFile.model_validate_json(text)
    except ValidationError:
        raise BadInput(
            f"{where} does not hold registry logins. It must be JSON, as `docker login` writes it: "
            '{"auths": {"HOST": {"auth": "BASE64 OF USER:PASSWORD"}}}'
        ) from None


def _written(found: _AuthFile, image: RegistryImage) -> Login | None:
    for server in sorted(found.auths, key=len, reverse=True):  # the narrowest first
        entry = found.auths[server]
        pair = entry.auth or (entry.password and _encoded(entry.username, entry.password))
        if _serves(server, image) and (pair or entry.identitytoken):
            return Login(server, pair, entry.identitytoken)
    return None


def _from_helper(found: _AuthFile, image: RegistryImage, environment: Mapping[str, str]) -> Login | None:
    helpers = dict.fromkeys(found.auths, found.credsStore) | found.credHelpers
    for server, helper in helpers.items():
        if _serves(server, image) and re.fullmatch(r"[\w.-]+", helper):
            # A helper that fails leaves the pull anonymous, and the registry then says whether that will do.
            with suppress(OSError, subprocess.SubprocessError, ValueError, LookupError, TypeError):
                said = subprocess.run(
                    [f"docker-credential-{helper}", "get"],
                    input=server.encode(),
                    capture_output=True,
                    env=environment,
                    timeout=_HELPER_SECONDS,
                    check=True,
                )
                answer = json.loads(said.stdout)
                user, secret = answer["Username"], answer["Secret"]
                if user == "<token>":
                    return Login(server, _encoded(user, ""), secret)
                return Login(server, _encoded(user, secret))
    return None


def _serves(server: str, image: RegistryImage) -> bool:
    """An image that names no registry gets no login, since no entry can be known to be for it."""
    host = _bare(server).partition("/")[0]
    if server.endswith("/v1/") and host == f"index.{image.registry}":  # docker's way with its own registry
        return True
    if "://" in server:
        return image.registry == host
    return image.registry is not None and f"{image.repository}/".startswith(f"{_bare(server)}/")


def _bare(server: str) -> str:
    return server.rpartition("://")[2].rstrip("/").lower()


def _encoded(user: str, password: str) -> str:
    return b64encode(f"{user}:{password}".encode()).decode()
