"""The host's side of `parts.sh`."""

import asyncio
import hashlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from taskcell.core.errors import RunFailure
from taskcell.core.reasons import ReasonCode
from taskcell.core.text import HeadAndTail
from taskcell.core.units import KIB, MIB, format_size
from taskcell.delivery.parts.content import NEW_LIMIT
from taskcell.delivery.parts.inventory import TOP, Inventory, Submodule
from taskcell.delivery.parts.store import Pointer, Store
from taskcell.delivery.workbench import PACK_LIMIT
from taskcell.run.guests.sending import send_files, words
from taskcell.run.guests.workspace import unusable_change
from taskcell.vm.guest import Command, Guest
from taskcell_guest.wire.messages import User

_SCRIPTS = resources.files("taskcell.run") / "scripts"
_SCRIPT = (_SCRIPTS / "parts.sh").read_text()
_EDIT = re.compile(rb"^([0-9a-f]{16}) ([0-9a-f]{40,64}) ([0-9a-f]{40,64})$", re.MULTILINE)

Files = dict[str, bytes | Path]


@dataclass(frozen=True)
class PartsScript:
    guest: Guest
    user: User

    async def receive(self, parts: Inventory, store: Store, object_format: str) -> None:
        files: Files = {name: (_SCRIPTS / name).read_bytes() for name in ("lfs.sh", "lfs.gitconfig")}
        files |= {f"git/lfs/{each.place}": store.path(each) for each in parts.pointers}
        if TOP in parts.lfs:
            files["plan/000/lfs"] = _listing(parts.lfs[TOP])
        for number, submodule in enumerate(parts.submodules, 1):
            files |= await _files(submodule, f"plan/{number:03}", parts.lfs.get(submodule.path))
        held = await self.guest.run(self._command("held"), limit=16 * MIB)
        for name in held.stdout.decode(errors="replace").split("\n"):
            if isinstance(files.get(name), Path):
                del files[name]
        command = self._command("receive", object_format)
        await send_files(self.guest, command, files, "the submodules and LFS files")

    async def mark(self) -> None:
        done = await self.guest.run(self._command("mark"), limit=2 * KIB)
        if done.exit.code:
            message = f"Git cannot read a submodule as setup left it: {words(done.stderr)}"
            raise RunFailure(ReasonCode.SETUP_FAILED, message)

    async def edits(self, commits: Mapping[str, str]) -> dict[str, tuple[str, str]]:
        """By path, the submodules that differ from their commits, each with an old and a new tree."""
        paths = {_id(path): path for path in commits}
        pairs = (word for name, path in paths.items() for word in (name, commits[path]))
        done = await self.guest.run(self._command("edits", *pairs))
        if done.exit.code:
            raise unusable_change(f"git cannot read a submodule ({words(done.stderr)})")
        rows = (map(bytes.decode, row) for row in _EDIT.findall(done.stdout))
        return {paths[name]: (old, new) for name, old, new in rows if name in paths}

    async def save_edit(self, path: str, pack: Path) -> None:
        await self._save(self._command("edit", _id(path)), b"", pack, PACK_LIMIT)

    async def save_content(self, pointers: Sequence[Pointer], archive: Path) -> None:
        names = "".join(f"{pointer.place}\n" for pointer in pointers).encode()
        await self._save(self._command("content"), names, archive, NEW_LIMIT)

    async def _save(self, command: Command, stdin: bytes, into: Path, limit: int) -> None:
        complaints = HeadAndTail(2 * KIB)
        async with await self.guest.exec(command) as process:
            await process.write(stdin)
            await process.close_stdin()
            with into.open("wb") as file:
                async for name, chunk in process.output():
                    if name == "stderr":
                        complaints.add(chunk)
                    elif file.tell() + len(chunk) > limit:
                        raise unusable_change(f"its LFS files or submodule edits pass {format_size(limit)}")
                    else:
                        await asyncio.to_thread(file.write, chunk)
            if (await process.wait()).code:
                raise unusable_change(words(bytes(complaints)))

    def _command(self, *args: str) -> Command:
        return Command(argv=("sh", "-c", _SCRIPT, "parts.sh", *args), root="system", user=self.user)


async def _files(submodule: Submodule, plan: str, lfs: Collection[str] | None) -> Files:
    bench, link, path = submodule.bench, submodule.link, submodule.path
    about = (_id(path), link.commit if bench else "", submodule.parent, link.name, submodule.url, path)
    files: Files = {f"{plan}/about": os.fsencode("".join(f"{line}\n" for line in about))}
    if bench is None:
        return files
    files[f"{plan}/git/packed-refs"] = await bench.tags()
    if (bench.folder / "shallow").exists():
        files[f"{plan}/git/shallow"] = (bench.folder / "shallow").read_bytes()
    if lfs is not None:
        files[f"{plan}/lfs"] = _listing(lfs)
    for pack in bench.base_packs:
        files |= {f"git/objects/pack/{file.name}": file for file in (pack, pack.with_suffix(".idx"))}
    return files


def _listing(paths: Collection[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def _id(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
