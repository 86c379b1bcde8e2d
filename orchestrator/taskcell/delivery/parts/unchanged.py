"""With no filter to run, `git status` takes an LFS file that was only touched for one that has changed."""

import asyncio
import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from taskcell.delivery.git import Git
from taskcell.proof.files import file_digest


async def unchanged_lfs(git: Git, paths: Sequence[bytes]) -> set[bytes]:
    """Those of a work tree's paths that hold just what their pointers in the index name."""
    if not paths:
        return set()
    top = Path(await git.text("rev-parse", "--show-toplevel"))
    names = b"".join(path + b"\0" for path in paths if b"\n" not in path)
    fields = (await git.run("-C", str(top), "check-attr", "-z", "--stdin", "filter", stdin=names)).split(
        b"\0"
    )
    tracked = [path for path, value in zip(fields[::3], fields[2::3], strict=False) if value == b"lfs"]
    staged = b"".join(b":0:" + path + b"\n" for path in tracked)
    blobs = (await git.text("cat-file", "--batch-check=%(objectname)", stdin=staged)).split("\n")
    pairs = zip(tracked, blobs, strict=False)
    return await asyncio.to_thread(
        lambda: {path for path, blob in pairs if _is(top / os.fsdecode(path), blob)}
    )


def _is(file: Path, blob: str) -> bool:
    with suppress(OSError):
        if file.is_file() and not file.is_symlink():
            lines = f"oid sha256:{file_digest(file)}\nsize {file.stat().st_size}\n"
            pointer = f"version https://git-lfs.github.com/spec/v1\n{lines}"
            stored = f"blob {len(pointer)}\0{pointer}".encode()
            return hashlib.new("sha256" if len(blob) == 64 else "sha1", stored).hexdigest() == blob
    return False
