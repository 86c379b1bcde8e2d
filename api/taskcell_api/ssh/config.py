"""The OpenSSH configuration that reaches the sandboxes and running tasks of one home, or of one fleet."""

import hashlib
import os
import re
import shlex
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from taskcell.core.errors import BadInput, TaskcellError
from taskcell.core.home import Home
from taskcell.core.text import printable
from taskcell.proof.files import write_durably
from taskcell_api.ssh.hostkey import HostKey
from taskcell_api.transport.inheritance import SERVER_SETTINGS

_ALIAS = "taskcell"  # every ID.taskcell is the same server, so one line pins them all
# Never TASKCELL_TOKEN: the proxy takes that from the environment in which ssh runs.
_FOR_HOME = (*SERVER_SETTINGS, "TASKCELL_IDLE", "PYTHONPATH")
_TRUST = ("TASKCELL_CA", "SSL_CERT_FILE", "SSL_CERT_DIR")
_FOR_FLEET = ("TASKCELL_INSECURE_HTTP", "TASKCELL_PATIENCE", "PYTHONPATH")


@dataclass(frozen=True)
class Fleet:
    url: str
    host_key: str  # as `GET /ssh-key` gave it


def pin_host_key(home: Home, fleet: Fleet | None = None) -> Path:
    """Write the known-hosts file, and say where it is. Each fleet has its own, beside the home's."""
    path = home.root / "ssh" / "known_hosts"
    if fleet:
        path = path.with_suffix(f".{hashlib.sha256(fleet.url.encode()).hexdigest()[:16]}")
    try:
        home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        key = _one_key(fleet) if fleet else HostKey.load_or_create(home.keys).public
        write_durably(path, f"{_ALIAS} {key}\n".encode())
    except OSError as error:
        raise TaskcellError(
            f"cannot write {path}: {error.strerror}; set TASKCELL_HOME to a folder that you can write to"
        ) from None
    return path


def client_config(home: Home, known_hosts: Path, fleet: Fleet | None = None) -> str:
    options = {
        "ProxyCommand": _proxy_command(home, fleet),
        "HostKeyAlias": _ALIAS,
        "UserKnownHostsFile": _quoted_path(known_hosts),
        "GlobalKnownHostsFile": "none",
        "StrictHostKeyChecking": "yes",
        "UpdateHostKeys": "no",
        "ForwardAgent": "no",
        "ForwardX11": "no",
    }
    return "\n".join(["Host *.taskcell", *(f"    {name} {value}" for name, value in options.items())])


def _one_key(fleet: Fleet) -> str:
    if found := re.fullmatch(r"(ssh-ed25519 [A-Za-z0-9+/]{68})( [ -~]*)?", fleet.host_key.strip()):
        return found[1]
    raise TaskcellError(f"{fleet.url} did not answer with an Ed25519 host key; check TASKCELL_URL")


def _proxy_command(home: Home, fleet: Fleet | None) -> str:
    """ssh expands the tokens in this line, and then gives it to a shell after `exec`."""
    settings = {"TASKCELL_HOME": str(home.root), "TASKCELL_CACHE": str(home.cache)}
    carried = _FOR_FLEET if fleet else _FOR_HOME
    settings |= {name: value for name in carried if (value := os.environ.get(name))}
    if fleet:
        settings["TASKCELL_URL"] = fleet.url
        # ssh may be run in any folder.
        settings |= {name: os.path.abspath(path) for name in _TRUST if (path := os.environ.get(name))}
    assignments = (f"{name}={value}" for name, value in settings.items())
    words = ["/usr/bin/env", "-u", "TASKCELL_URL", *assignments, *_taskcell(), "sandbox", "pipe"]
    return f"{shlex.join(map(_writable, words)).replace('%', '%%')} '%h' ssh"


def _taskcell() -> list[str]:
    script = Path(sysconfig.get_path("scripts")) / "taskcell"
    command = [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "taskcell_api.cli"]
    # env would take a program whose path has an equals sign for one more variable.
    return ["/bin/sh", "-c", 'exec "$0" "$@"', *command] if "=" in command[0] else command


def _quoted_path(path: Path) -> str:
    text = _writable(str(path))
    if "${" in text:
        raise BadInput(f"ssh would expand the ${{ in {text}; set TASKCELL_HOME to a path without it")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _writable(word: str) -> str:
    if "\n" in word or printable(word) != word:
        raise BadInput(f"an ssh configuration cannot hold {word!a}; use a path of printable characters")
    return word
