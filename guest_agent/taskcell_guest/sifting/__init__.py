"""Reduces what setup left on a scratch disk to the parts that cannot hold the repository's own code.

Those are git objects, download caches and installed dependencies. Everything else goes, so a rule that is
missing here costs time and never tests stale code. It runs as a job of its own, once all others are gone.
"""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from taskcell_guest.seed import DISCARDED, KEPT
from taskcell_guest.sifting import node, python
from taskcell_guest.sifting.tree import survey

_WORKSPACE, _HOME, _UPPER = "workspace", "home/agent", "upper"
_OBJECTS = (".taskcell/git/objects/pack", ".taskcell/parts")
_WHEELS = ".taskcell/wheels"


def sift(scratch: Path, setup: str, tracked: Mapping[str, str]) -> list[str]:
    """`tracked` is the commit's objects, by path. Returns the clients that need no network from now on."""
    workspace, home = scratch / _WORKSPACE, scratch / _HOME
    tree = survey([workspace, home, scratch / _UPPER, scratch / "tmp"], workspace, tracked)
    packages = python.Packages(tree)
    kept = {*(home / name for name in _OBJECTS), *tree.caches, *node.modules(tree, setup), *packages.files}
    offline = ["uv"] if any(cache.name == "uv" for cache in tree.caches) else []
    if packages.complete and python.repack_build_requirements(scratch / "tmp", home / _WHEELS):
        kept.add(home / _WHEELS)
        offline.append("pip")
    parents = {parent for path in kept for parent in path.parents}
    others = (path for name in (_WORKSPACE, _HOME, _UPPER) for path in _beside(scratch / name, kept, parents))
    _discard(scratch, [*python.local_builds(tree), *others])
    for name in (_WORKSPACE, _HOME):
        (scratch / KEPT / name).mkdir(parents=True)
        for path in list((scratch / name).iterdir()):
            path.rename(scratch / KEPT / name / path.name)
    return offline


def _beside(folder: Path, kept: set[Path], parents: set[Path]) -> Iterator[Path]:
    for path in folder.iterdir():
        if path in kept:
            continue
        if path in parents and not path.is_symlink():
            yield from _beside(path, kept, parents)
        else:
            yield path


def _discard(scratch: Path, paths: list[Path]) -> None:
    (scratch / DISCARDED).mkdir()
    for number, path in enumerate(paths):
        if path.is_relative_to(scratch / _UPPER):
            path.rename(scratch / DISCARDED / str(number))
        elif path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
