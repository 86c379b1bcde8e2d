"""The files of a repository that decide what its setup installs."""

import fnmatch
import re
from collections.abc import Mapping

from taskcell.delivery.workbench import GITLINK, Change, TreeEntry

_NAMES = (
    *("*.lock", "*.lockb", "*.lockfile", "*-lock.json", "*-lock.yaml", ".tool-versions"),
    *("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "pylock*.toml", "uv.toml", "poetry.toml"),
    *("pip.conf", ".python-version"),
    *("package.json", "npm-shrinkwrap.json", "pnpm-workspace.yaml", ".pnpmfile.cjs", ".npmrc", ".yarnrc*"),
    *(".nvmrc", ".node-version"),
    *("go.mod", "go.sum", "go.work", "go.work.sum", "Cargo.toml", "rust-toolchain*"),
    *("*.gradle", "*.gradle.kts", "libs.versions.toml", "gradle-wrapper.properties", "composer.json"),
)
_NAME = re.compile("|".join(map(fnmatch.translate, _NAMES)))
_PATH = re.compile(r"(requirements|constraints).*\.(txt|in)$|(^|/)patches/.*\.patch$")
_READ_BY = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
}


class Inputs:
    """Manifests and lock files at any depth, submodules, and each file whose name the command spells."""

    def __init__(self, setup: str | None) -> None:
        self._installs = setup is not None
        words = set(re.findall(r"[\w.@+-]+", setup or ""))
        self._named = words.union(*(_READ_BY.get(word, ()) for word in words))

    def among(self, files: Mapping[str, TreeEntry]) -> dict[str, str]:
        return {path: entry.object for path, entry in files.items() if self._counts(path, entry.mode)}

    def touched_by(self, change: Change) -> str | None:
        """The first that it touches."""
        paths = (each.path for each in change.paths if self._counts(each.path, each.old_mode, each.new_mode))
        return next(paths, None)

    def _counts(self, path: str, *modes: str) -> bool:
        name = path.rpartition("/")[2]
        known = GITLINK in modes or name in self._named or _NAME.match(name) or _PATH.search(path)
        return self._installs and bool(known)
