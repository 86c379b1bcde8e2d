"""Repositories with submodules and LFS files, made by real git and git-lfs."""

import hashlib
import shutil

import pytest

from taskcell.delivery.parts.store import Pointer
from tests.support.repos import commit, git, make_repo

TRACKED = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}


def pointer(content):
    return Pointer(hashlib.sha256(content).hexdigest(), len(content))


def pointer_text(content):
    oid, size = pointer(content).oid, len(content)
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n"


def lfs_repo(path, files):
    if shutil.which("git-lfs") is None:
        pytest.skip("needs git-lfs, which `make test-packages` installs")
    make_repo(path, {})
    git(path, "lfs", "install", "--local")
    commit(path, TRACKED | files)
    return path


def add_submodule(repo, source, path, url=None):
    """Checked out from `source`, and committed with `url` if there is one."""
    filters = ("-c", "filter.lfs.process=git-lfs filter-process", "-c", "protocol.file.allow=always")
    git(repo, *filters, "submodule", "add", "-q", source, path)
    git(repo, *filters, "submodule", "update", "-q", "--init", "--recursive")
    if url:
        git(repo, "config", "-f", ".gitmodules", f"submodule.{path}.url", url)
    git(repo, "add", ".gitmodules")
    git(repo, "commit", "-q", "-m", f"Add {path}")


def pin(repo, path, to, url=None, **settings):
    """Commits a submodule that is not checked out."""
    for key, value in {"path": path, "url": url, **settings}.items() if url else ():
        git(repo, "config", "-f", ".gitmodules", f"submodule.{path}.{key}", value)
        git(repo, "add", ".gitmodules")
    (repo / path).mkdir(parents=True, exist_ok=True)
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{to},{path}")
    git(repo, "commit", "-q", "-m", f"Pin {path}")


def head(repo):
    return git(repo, "rev-parse", "HEAD")


def nested_project(folder):
    """`app` has the submodule `vendor/lib`, which has `inner`. The first two have LFS files."""
    inner = make_repo(folder / "inner", {"deep.txt": "deep\n"})
    lib = lfs_repo(folder / "lib", {"lib.txt": "one\n", "lib.bin": b"lib\0art"})
    add_submodule(lib, inner, "inner")
    git(lib, "tag", "v1")
    commit(lib, {"lib.txt": "two\n"})
    app = lfs_repo(folder / "app", {"art.bin": b"old\0art", "same file.bin": b"same\0art"})
    add_submodule(app, lib, "vendor/lib")
    return app
