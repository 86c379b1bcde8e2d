"""Whether `node_modules` holds nothing but what a package manager fetched.

All the folders stay or none: a manager that finds its own record in place takes the rest on trust.
"""

import json
import os
import re
import shutil
from pathlib import Path

from taskcell_guest.sifting.tree import Tree

_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", ".pnpm/lock.yaml")
_MANAGERS_OWN = (".bin", ".pnpm", ".pnpm-store", ".store")
_TOOLS_CACHES = (".cache", ".tmp", ".vite", ".vite-temp")
_HOOKS = {"preinstall", "install", "postinstall", "prepare", "prepublish"}
_LOCAL_COPY = re.compile(rb"""["'@\s]file:|"injected\"""")
_CLEAN_INSTALL = re.compile(r"\bnpm\s+(ci|clean-install)\b")


def modules(tree: Tree, setup: str) -> list[Path]:
    """The folders to keep, with the caches of build tools taken out of them."""
    folders = [folder for folder in tree.node_modules if folder.is_relative_to(tree.workspace)]
    records = [folder / name for folder in folders for name in _RECORDS if (folder / name).is_file()]
    if not records or _CLEAN_INSTALL.search(setup):  # it would begin by deleting them
        return []
    manifests = [path for path in tree.tracked if path.rpartition("/")[2] == "package.json"]
    try:
        if any(_LOCAL_COPY.search(record.read_bytes()) for record in records):
            return []
        if any(_builds_on_install(tree.workspace, path) for path in manifests):
            return []
    except (OSError, ValueError, AttributeError, TypeError):
        return []
    installed = max(record.stat().st_ctime_ns for record in records)
    for folder in folders:
        for name in _TOOLS_CACHES:
            shutil.rmtree(folder / name, ignore_errors=True)
    return [] if any(_altered(folder, installed) for folder in folders) else folders


def _builds_on_install(workspace: Path, path: str) -> bool:
    """An install that has nothing to do runs the root's hooks, but not those of the other packages."""
    content = (workspace / path).read_bytes()
    hooks = _HOOKS.intersection(json.loads(content).get("scripts", ())) if "/" in path else ()
    return bool(hooks or _LOCAL_COPY.search(content))


def _altered(modules: Path, installed: int) -> bool:
    """Something was written after the install, or generated beside the packages, as `.prisma` is."""
    for folder, folders, files in os.walk(modules):
        hidden = (name for name in folders if name.startswith(".") and name not in _MANAGERS_OWN)
        if folder.endswith("/node_modules") and any(hidden):
            return True
        for name in (*folders, *files):
            if os.lstat(f"{folder}/{name}").st_ctime_ns > installed and not name.startswith(".pnpm"):
                return True
    return False
