"""Which installed Python packages came from elsewhere, and are still as they came."""

import base64
import csv
import hashlib
import os
import re
import stat
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from taskcell_guest.sifting.tree import Tree

_SKELETON = ("pyvenv.cfg", "lib64", "include", "bin/python*", "bin/[aA]ctivate*", "lib/*/*/_virtualenv.*")
_INSTALLERS_OWN = ("INSTALLER", "REQUESTED", "direct_url.json")


class Packages:
    """`files` are those to keep. They are `complete` if no dependency has to be installed again."""

    def __init__(self, tree: Tree) -> None:
        self.files: set[Path] = set()
        self.complete = not tree.strays
        self._archives = tuple(map(_plain, tree.archives))
        self._sources = {blob for path, blob in tree.tracked.items() if path.endswith(".py")}
        self._hash = "sha256" if any(len(blob) == 64 for blob in tree.tracked.values()) else "sha1"
        # uv refuses to make an environment twice, and fills one from its cache in moments.
        by_uv = [path for path in tree.environments if b"\nuv = " in (path / "pyvenv.cfg").read_bytes()]
        for environment in set(tree.environments) - set(by_uv):
            self.files.update(path for pattern in _SKELETON for path in environment.glob(pattern))
        for folder in tree.site_packages:
            if not any(map(folder.is_relative_to, by_uv)):
                self._sift(folder)

    def _sift(self, site: Path) -> None:
        dropped = []
        for info in filter(Path.is_dir, site.glob("*.dist-info")):
            try:
                files = self._files_of(info)
            except (OSError, ValueError):
                files, self.complete = None, False
            if files is None:
                dropped.append(_plain(info.name).partition("-")[0])
            self.files.update(files or ())
        self.complete &= not any(map(Path.is_dir, site.glob("*.egg-info")))
        # What hides the image's version of a package stays for as long as the new version does.
        self.files.update(
            path
            for path in site.iterdir()
            if stat.S_ISCHR(path.lstat().st_mode) and _plain(path.name).partition("-")[0] not in dropped
        )

    def _files_of(self, info: Path) -> list[Path] | None:
        """None if it was built from the repository. Raises `ValueError` if it may hold some of it."""
        origin, release = info / "direct_url.json", _plain(info.name.removesuffix(".dist-info"))
        if origin.exists() and b'"file:' in origin.read_bytes():
            return None
        if any(name.startswith((f"{release}-", f"{release}_tar")) for name in self._archives):
            return None
        files = []
        for name, digest in _record(info):
            path = Path(os.path.normpath(info.parent / name))
            if digest and path.suffix != ".pyc":
                content = path.read_bytes()
                if self._is_tracked(path, content) or _digest(digest.partition("=")[0], content) != digest:
                    raise ValueError(name)
            files.append(path)
        return files

    def _is_tracked(self, path: Path, content: bytes) -> bool:
        if path.suffix != ".py" or len(content) < (200 if path.name.startswith("__") else 2):
            return False  # many of those are alike by chance
        return hashlib.new(self._hash, b"blob %d\0%b" % (len(content), content)).hexdigest() in self._sources


def local_builds(tree: Tree) -> list[Path]:
    """What pip and uv built from local files, and would know again by nothing but a path."""
    found: list[Path] = []
    for cache in tree.caches:
        if cache.name == "pip":
            origins = cache.glob("wheels/**/origin.json")
            found += [origin.parent for origin in origins if b'"file:' in origin.read_bytes()]
        elif cache.name == "uv":
            found += [*cache.glob("*-v*/path"), *cache.glob("*-v*/editable")]
    return found


def repack_build_requirements(temporary: Path, wheels: Path) -> bool:
    """Make wheels of what pip installed in order to build with, which it fetches anew for every build.

    Its own cache is no help, because it always asks the index first. Returns whether there were any.
    """
    infos = list(temporary.glob("pip-build-env-*/*/**/*-packages/*.dist-info"))
    for info in infos:
        tags = re.findall(r"^Tag: (\S+)", (info / "WHEEL").read_text(), re.MULTILINE)
        parts = zip(*(tag.split("-") for tag in tags), strict=True)
        tag = "-".join(".".join(dict.fromkeys(part)) for part in parts)
        wheels.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(wheels / f"{info.stem}-{tag}.whl", "w", strict_timestamps=False) as wheel:
            for name, _ in _record(info):
                if not name.endswith(".pyc") and name.removeprefix(f"{info.name}/") not in _INSTALLERS_OWN:
                    outside = name.startswith("../")
                    member = f"{info.stem}.data/data/{name.replace('../', '')}" if outside else name
                    with suppress(FileNotFoundError):
                        wheel.write(info.parent / name, member)
    return bool(infos)


def _record(info: Path) -> Iterator[tuple[str, str]]:
    """Each file's path from the folder of packages, and its digest if it has one."""
    for name, digest, _ in filter(None, csv.reader((info / "RECORD").read_text().splitlines())):
        yield name, digest


def _digest(algorithm: str, content: bytes) -> str:
    encoded = base64.urlsafe_b64encode(hashlib.new(algorithm, content).digest())
    return f"{algorithm}={encoded.decode().rstrip('=')}"


def _plain(name: str) -> str:
    return name.lower().replace(".", "_")
