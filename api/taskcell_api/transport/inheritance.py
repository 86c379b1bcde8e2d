"""What a local server takes from whoever starts it, and how a later client sees that it has gone stale.

Every command asks for `code_stamp`, so what only the other functions need is imported by them.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from taskcell.core.errors import TaskcellError
from taskcell.core.home import Home

_PACKAGES = ("taskcell", "taskcell_api", "taskcell_guest", "taskcell_images")
SERVER_SETTINGS = ("TASKCELL_DRIVER", "TASKCELL_MAX_RUNS", "TASKCELL_MAX_SANDBOXES", "TASKCELL_POOL")

# A list of what may pass, since nobody can list every name that a key goes by.
_INHERITED = frozenset(
    (
        *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR"),
        *("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONDONTWRITEBYTECODE", "LD_LIBRARY_PATH"),
        *("CONDARC", "AWS_EC2_METADATA_DISABLED"),
    )
)
_INHERITED_FAMILIES = ("LC_", "XDG_", "CONDA_", "MAMBA_", "TASKCELL_")
_SECRET_WORDS = ("TOKEN", "KEY", "SECRET", "PASSWORD", "_AUTH")


def server_environment(home: Home) -> dict[str, str]:
    """Enough to find programs and reach package registries, and no key but an evidence bucket's."""
    folders = {"TASKCELL_HOME": str(home.root), "TASKCELL_CACHE": str(home.cache)}
    return _inherited() | login_variables(home) | folders


def code_stamp() -> str:
    """From sizes and times, not the version: a checkout or a git install changes under one version."""
    return _digest(line for package in _PACKAGES for line in _listing(package))


def settings_stamp(home: Home) -> str:
    return _digest([str(home.cache), *(os.environ.get(name, "") for name in SERVER_SETTINGS)])


def network_stamp(home: Home) -> str:
    from taskcell.fleet.environment import is_network_setting

    settings = {name: value for name, value in _inherited().items() if is_network_setting(name)}
    return _digest(f"{name}={value}" for name, value in sorted((settings | login_variables(home)).items()))


def login_variables(home: Home) -> dict[str, str]:
    """What a local server must inherit to use the evidence bucket: nothing, unless the operator names one."""
    if not (home.root / "config.yaml").exists():
        return {}
    from taskcell.policy.operator import load_config

    with suppress(TaskcellError):  # a submission reports a bad config.yaml
        if load_config(home).anchor:
            return {
                name: os.path.abspath(value) if _names_a_file(name, value) else value
                for name, value in os.environ.items()
                if name.startswith("AWS_")
            }
    return {}


def _names_a_file(name: str, value: str) -> bool:
    return name.endswith(("_FILE", "_BUNDLE")) and os.path.exists(value)


def _inherited() -> dict[str, str]:
    from taskcell.fleet.environment import is_network_setting, settings_of

    def is_inherited(name: str) -> bool:
        in_family = name.startswith(_INHERITED_FAMILIES) or is_network_setting(name)
        return name in _INHERITED or (in_family and not any(word in name for word in _SECRET_WORDS))

    environment = {**os.environ, **settings_of(os.environ)}
    return {name: value for name, value in environment.items() if is_inherited(name.upper())}


def _listing(package: str) -> Iterable[str]:
    spec = find_spec(package)
    assert spec is not None
    assert spec.origin is not None
    for folder, folders, files in os.walk(Path(spec.origin).parent):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in sorted(files):
            try:
                status = os.stat(os.path.join(folder, name))
            except OSError:
                continue  # an editor's temporary file
            yield f"{name} {status.st_size} {status.st_mtime_ns}"


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\n".join(lines))).hexdigest()[:16]
