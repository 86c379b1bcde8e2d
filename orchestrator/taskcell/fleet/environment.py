"""How a submitter's machine reaches the network: its proxies, its CAs, and where pip, npm and apt look.

A local server outlives the shell that started it and serves others, so each task may bring its own
settings. They wait in the vault beside its credentials, because a proxy's URL can hold a login.
"""

import json
import os
from collections.abc import Mapping

from pydantic import SecretStr

from taskcell.core.authorities import CA_FILE_VARIABLES

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_FILES = (
    *CA_FILE_VARIABLES,
    *("SSL_CERT_DIR", "GIT_SSL_CAINFO", "PIP_CERT", "PIP_CONFIG_FILE", "APT_CONFIG"),
    *("NPM_CONFIG_CAFILE", "NPM_CONFIG_USERCONFIG", "NPM_CONFIG_GLOBALCONFIG"),
)
_FAMILIES = ("PIP_", "NPM_CONFIG_")
_SEARCHED = ("PATH", "HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS")  # for those tools, and for their files
_LOGINS = ("REGISTRY_AUTH_FILE", "DOCKER_CONFIG", "XDG_RUNTIME_DIR")  # where those for images are kept
_ENTRY = "=settings"  # no credential can have this name


def is_network_setting(name: str) -> bool:
    return name.upper() in (*_PROXIES, *_FILES) or name.upper().startswith(_FAMILIES)


def settings_of(environment: Mapping[str, str]) -> dict[str, str]:
    """With files as absolute paths, since the server works in another folder."""
    return {
        name: os.path.abspath(value)
        if name.upper() in (*_FILES, *_LOGINS) and os.path.exists(value)
        else value
        for name, value in environment.items()
        if _is_carried(name)
    }


def packed(credentials: Mapping[str, SecretStr], settings: Mapping[str, str] | None) -> dict[str, SecretStr]:
    """What the vault keeps for a task."""
    if settings is None:
        return dict(credentials)
    carried = {name: value for name, value in settings.items() if _is_carried(name)}
    return {**credentials, _ENTRY: SecretStr(json.dumps(carried))}


def separated(kept: Mapping[str, SecretStr]) -> tuple[dict[str, SecretStr], dict[str, str] | None]:
    """What `packed` was given."""
    credentials = dict(kept)
    entry = credentials.pop(_ENTRY, None)
    return credentials, None if entry is None else json.loads(entry.get_secret_value())


def unpacked(kept: Mapping[str, SecretStr]) -> tuple[dict[str, SecretStr], dict[str, str]]:
    """A task's credentials and environment. What its submitter had not set is not set for it either."""
    credentials, settings = separated(kept)
    if settings is None:
        return credentials, dict(os.environ)
    own = {name: value for name, value in os.environ.items() if not is_network_setting(name)}
    return credentials, own | settings


def environment_with(settings: Mapping[str, str] | None) -> dict[str, str]:
    """For work that is done while its caller waits, and so needs no vault."""
    return unpacked(packed({}, settings))[1]


def _is_carried(name: str) -> bool:
    return is_network_setting(name) or name in (*_SEARCHED, *_LOGINS)
