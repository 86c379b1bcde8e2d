"""One walk over what setup wrote, which finds everything that might be worth keeping."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

# By how their path ends, since images and variables move the folders above them.
_CACHES = tuple(
    f"/{ending}"
    for ending in (
        ".cache/downloads",  # for a setup's own use
        *(".cache/pip", ".cache/uv", "share/uv/python", ".cache/pypoetry/artifacts", ".cache/pypoetry/cache"),
        *(".npm/_cacache", ".npm/_prebuilds", ".cache/node-gyp", ".cache/node/corepack"),
        *(".pnpm-store", "share/pnpm/store", ".cache/pnpm", ".cache/yarn", ".yarn/cache", ".yarn/berry"),
        *(".cache/ms-playwright", ".cache/Cypress", ".cache/puppeteer"),
        "pkg/mod",
        *("cargo/registry", "cargo/git", ".cargo/registry", ".cargo/git"),
        *(".gradle/caches/modules-2", ".gradle/wrapper", ".cache/composer"),
    )
)
# Go's build cache takes no notice of what cgo includes from outside a package's folder. A submodule's files
# are not listed, so any might be C.
_GO_BUILD = "/.cache/go-build"
_NATIVE = (".c", ".cc", ".cpp", ".cxx", ".m", ".s", ".sx", ".h", ".hh", ".hpp", ".hxx", ".inc", ".gitmodules")


@dataclass
class Tree:
    workspace: Path
    tracked: Mapping[str, str]
    caches: list[Path] = field(default_factory=list)
    node_modules: list[Path] = field(default_factory=list)  # the outermost ones
    site_packages: list[Path] = field(default_factory=list)
    environments: list[Path] = field(default_factory=list)  # Python's virtual ones
    archives: list[str] = field(default_factory=list)  # the names of wheels and source archives
    strays: bool = False  # some Python package is installed where it will not be kept


def survey(roots: Iterable[Path], workspace: Path, tracked: Mapping[str, str]) -> Tree:
    """A folder that git tracks anything in is the repository's, whatever its name."""
    tree, top = Tree(workspace, tracked), f"{workspace}/"
    holders = {path.rpartition("/")[0] for path in tracked}
    versioned = holders | {str(parent) for folder in holders for parent in Path(folder).parents}
    caches = _CACHES if any(path.lower().endswith(_NATIVE) for path in tracked) else (*_CACHES, _GO_BUILD)
    for root in roots:
        lasting = root.name != "tmp"
        for folder, folders, files in os.walk(root):
            inside = folder.removeprefix(top)
            if inside in tracked:  # a submodule
                folders.clear()
            elif lasting and inside not in versioned and (found := _kind(tree, folder, caches)) is not None:
                found.append(Path(folder))
                folders.clear()
            else:
                tree.archives += [name for name in files if name.endswith((".whl", ".tar.gz"))]
                if lasting and "pyvenv.cfg" in files and inside not in versioned:
                    tree.environments.append(Path(folder))
                tree.strays |= folder.endswith(".dist-info") and inside not in versioned
                if not lasting:
                    folders[:] = [name for name in folders if not name.startswith("pip-")]
    return tree


def _kind(tree: Tree, folder: str, caches: tuple[str, ...]) -> list[Path] | None:
    if folder.endswith(caches):
        return tree.caches
    if folder.endswith("/node_modules"):
        return tree.node_modules
    if folder.endswith(("/site-packages", "/dist-packages")):
        return tree.site_packages
    return None
