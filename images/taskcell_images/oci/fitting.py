"""Adds to an unpacked image what a task needs and the image lacks. Doing it twice changes nothing."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from taskcell_images import borrowed
from taskcell_images.oci.fitness import LIBRARIES, Glibc
from taskcell_images.oci.tree import Tree

_HOME = "/home/agent"
_COVERED = ("/workspace", _HOME, "/opt/taskcell")
_FOLDERS = (*_COVERED, "/etc", "/root", "/tmp", "/proc", "/sys", "/dev", "/run/taskcell", "/usr/bin")
_ACCOUNTS = {"/etc/passwd": "{0}:x:{1}:{1}::{2}:/bin/bash\n", "/etc/group": "{0}:x:{1}:\n"}
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_GUESTS_OWN = ("HOME", "USER", "LOGNAME", "HOSTNAME", "PWD")
_RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1")
_RUNTIME_GLIBC = (2, 36)  # what the system disk's copies of those need
_MAX_ACCOUNTS = 16 * 2**20  # bytes


def fit(tree: Tree, glibc: Glibc, given: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Returns the environment of the task's commands, and what its submitter should know."""
    env = _environment(given)
    notices = [f"The image's {name} is not used." for name in ("HOME", "USER") if name in given]
    for name in _FOLDERS:
        folder = _mount_point(tree, name)
        if name in _COVERED and any(folder.iterdir()):
            notices.append(f"What the image has in {name} is hidden by the guest's own folder.")
    _add_accounts(tree)
    for command in borrowed.COMMANDS:
        if not any(tree.has(f"{folder}/{command}") for folder in env["PATH"].split(":")):
            _link(tree, f"/usr/bin/{command}", f"{borrowed.HOME}/run")
    _link(tree, "/bin/bash", f"{borrowed.HOME}/run")
    lacking = [name for name in _RUNTIME if not any(tree.has(f"{each}/{name}") for each in LIBRARIES)]
    if glibc.version >= _RUNTIME_GLIBC:
        for name in lacking:
            _link(tree, f"{glibc.folder}/{name}", f"{borrowed.HOME}/lib/{name}")
    elif lacking:
        notices.append(
            f"The image has no {lacking[0]}, so `taskcell dsh` and dsh's workflows cannot run in it."
        )
    return env, notices


def _environment(given: Mapping[str, str]) -> dict[str, str]:
    env = {name: value for name, value in given.items() if name not in _GUESTS_OWN}
    path = (env.get("PATH") or _DEFAULT_PATH).split(":")
    # pip installs in the home folder when it may not write to the image's own Python.
    env["PATH"] = ":".join(
        [*path, *(last for last in ("/usr/bin", f"{_HOME}/.local/bin") if last not in path)]
    )
    env.setdefault("PIP_BREAK_SYSTEM_PACKAGES", "1")  # or else Debian's pip refuses even that
    return env


def _mount_point(tree: Tree, name: str) -> Path:
    """The guest mounts on it before it has changed root, so no link on the way may start from the root."""
    parts = name.split("/")
    for end in range(2, len(parts) + 1):
        entry, folder = tree.entry("/".join(parts[:end])), tree.path("/".join(parts[:end]))
        if folder.exists() and not folder.is_dir():
            folder.unlink()
        folder.mkdir(parents=True, exist_ok=True)
        if entry.is_symlink():
            entry.unlink()
            entry.symlink_to(os.path.relpath(folder, entry.parent))
    return folder


def _add_accounts(tree: Tree) -> None:
    """Where the image has a user 1000 of its own, `agent` is a second name for it."""
    for name, template in _ACCOUNTS.items():
        content = tree.read(name, _MAX_ACCOUNTS)
        for user, number, home in (("root", 0, "/root"), ("agent", 1000, _HOME)):
            if not re.search(rf"(?m)^{user}:".encode(), content):
                content += b"\n" if content and not content.endswith(b"\n") else b""
                content += template.format(user, number, home).encode()
        if not tree.has(name):
            tree.entry(name).unlink(missing_ok=True)  # a dangling link, or a pipe
        tree.path(name).write_bytes(content)


def _link(tree: Tree, name: str, target: str) -> None:
    """Where a package would put the real thing, which can therefore still be installed."""
    if not tree.has(name):
        tree.entry(name).unlink(missing_ok=True)
        tree.entry(name).symlink_to(target)
