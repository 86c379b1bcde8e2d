"""Where the user's own Go finds modules. Nothing of the repository has a say in it."""

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from taskcell.policy.names import WEB_PORTS, HostPattern, Target

_PATIENCE = 5  # seconds
_KEYWORDS = ("direct", "off")


@dataclass(frozen=True)
class GoSettings:
    hosts: list[str] = field(default_factory=list)  # empty if no proxy is known
    env: dict[str, str] = field(default_factory=dict)
    had_login: bool = False


def go_settings() -> GoSettings:
    proxies = _setting("GOPROXY")
    entries = re.findall(r"([^,|\s]+)\s*([,|]?)", proxies)
    usable = [(url, mark) for each, mark in entries if (url := each if each in _KEYWORDS else _bare(each))]
    urls = [url for url, _ in usable if url not in _KEYWORDS]
    if not urls:
        return GoSettings()
    # It reads NAME, NAME+KEY or NAME+KEY URL.
    words = _setting("GOSUMDB").split()
    if words and (database := _bare(words[1] if len(words) > 1 else words[0].partition("+")[0])):
        urls.append(database)
    is_default = not os.environ.get("GOPROXY") and proxies == _go_env("GOPROXY", GOENV="off")
    env = {} if is_default else {"GOPROXY": "".join(url + mark for url, mark in usable).rstrip(",|")}
    return GoSettings([_host(url) for url in urls], env, "@" in proxies)


def _setting(name: str) -> str:
    return os.environ.get(name) or _go_env(name)


def _go_env(name: str, **variables: str) -> str:
    """From the root, so that it finds no go.mod, which could have it fetch and run another toolchain."""
    env = {**os.environ, "GOTOOLCHAIN": "local", "GOWORK": "off", **variables}
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            ("go", "env", name),
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE,
            check=True,
        )
        return done.stdout.decode(errors="replace").strip()
    return ""


def _bare(entry: str) -> str:
    """The URL without its login, or nothing if no guest could use it. As for Go, no scheme means https."""
    url = entry if ":/" in entry or not set(entry) & set(".:") else f"https://{entry}"
    try:
        Target.from_url(url)
    except ValueError:
        return ""
    parts = urlsplit(url)
    if "@" in parts.path + parts.query + parts.fragment:  # a login with a character that it should escape
        return ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _host(url: str) -> str:
    target = Target.from_url(url)
    return str(HostPattern(target.host, None) if target.port in WEB_PORTS.values() else target)
