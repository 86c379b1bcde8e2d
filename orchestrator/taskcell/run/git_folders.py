"""A guest's two git directories, as gitrepository-layout(5) has them.

The host lays them out, because `git init` and its like would take an emulated guest a second. The store has
the objects, and is the one through which the change is taken. The work tree's own borrows from it.
"""

from collections.abc import Iterable
from importlib import resources
from pathlib import Path

from taskcell.delivery.workbench import Workbench

Files = dict[str, bytes | Path]

_STORE, _OWN = "/home/agent/.taskcell/git", "/workspace/.git"
_EXCLUDE = (resources.files(__package__) / "scripts/exclude").read_bytes()
_EMPTY_TREE = b"4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_OWN_SETTINGS = "\tlogallrefupdates = true\n[user]\n\tname = taskcell\n\temail = taskcell@localhost\n"

FOLDERS = (
    *("/home/agent/.taskcell", _STORE, _OWN),
    *(f"{top}/{name}" for top in (_STORE, _OWN) for name in ("info", "objects", "objects/pack", "refs")),
    *(f"{_OWN}/{name}" for name in ("objects/info", "refs/heads", "refs/tags")),
)


async def history(bench: Workbench, branch: str, since: Path | None) -> Files:
    """The base's, or the pack `since` in its place. HEAD is on the branch, which has no commit yet."""
    head = f"ref: refs/heads/{branch}\n".encode()
    shared: Files = {"HEAD": head, "info/exclude": _EXCLUDE}
    if (bench.folder / "shallow").exists():
        shared["shallow"] = bench.folder / "shallow"
    return {
        **{f"{top}/{name}": content for top in (_STORE, _OWN) for name, content in shared.items()},
        f"{_STORE}/config": _config(bench.object_format, "\tbare = true\n"),
        f"{_OWN}/config": _config(bench.object_format, f"\tbare = false\n{_OWN_SETTINGS}"),
        f"{_OWN}/packed-refs": await bench.tags(),
        f"{_OWN}/objects/info/alternates": f"{_STORE}/objects\n".encode(),
        **packs([since] if since else bench.base_packs),
    }


def packs(paths: Iterable[Path]) -> Files:
    both = (path for pack in paths for path in (pack, pack.with_suffix(".idx")))
    return {f"{_STORE}/objects/pack/{path.name}": path for path in both}


async def blank_checkout(bench: Workbench, branch: str) -> Files:
    """All that workspace.sh's `check_out` and `mark` would leave of a base that has no files."""
    refs = f"{bench.base} refs/heads/{branch}\n".encode() + await bench.tags()
    return {f"{_OWN}/packed-refs": refs, f"{_STORE}/before": _EMPTY_TREE + b"\n"}


def _config(object_format: str, core: str) -> bytes:
    version, extensions = 0, ""
    if object_format != "sha1":
        version, extensions = 1, f"[extensions]\n\tobjectformat = {object_format}\n"
    return f"{extensions}[core]\n\trepositoryformatversion = {version}\n\tfilemode = true\n{core}".encode()
