"""Puts a commit into a guest's /workspace, and takes the guest's change back out as git objects."""

import asyncio
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

from taskcell.core.errors import RunFailure
from taskcell.core.reasons import ReasonCode
from taskcell.core.text import HeadAndTail
from taskcell.core.units import KIB, format_size
from taskcell.delivery.workbench import PACK_LIMIT, Change, Workbench
from taskcell.run.sending import send_files, words
from taskcell.vm.guest import Command, Guest
from taskcell_guest.wire.messages import User

_SCRIPTS = resources.files(__package__) / "scripts"
_SCRIPT = (_SCRIPTS / "workspace.sh").read_text()


class Workspace:
    def __init__(self, guest: Guest, workbench: Workbench, user: User) -> None:
        self._user = user
        self._guest = guest
        self._workbench = workbench
        self._received = workbench.base
        self._is_stocked = False

    async def stock(self, branch: str, since: Path | None = None) -> None:
        """The part of `receive` that is the same for every commit, ahead of time."""
        command = self._script("stock", self._workbench.object_format, branch)
        await send_files(self._guest, command, await self._history(since), "the repository")
        self._is_stocked = True

    async def receive(self, change: Change | None, branch: str, since: Path | None = None) -> None:
        """Check out the change's commit, or else the base, with its history.

        A guest that has some of the base's history already is sent the pack `since` in place of all of it.
        """
        bench = self._workbench
        self._received = change.commit if change else bench.base
        files: dict[str, bytes | Path] = _pack_files([change.pack] if change else [])
        if self._is_stocked:
            command = self._script("complete", self._received)
        else:
            command = self._script("receive", bench.object_format, branch, self._received)
            files |= await self._history(since)
        await send_files(self._guest, command, files, "the repository")

    async def mark(self) -> None:
        """The change is whatever differs from now on."""
        done = await self._guest.run(self._script("mark"), limit=2 * KIB)
        if done.exit.code:
            said = words(done.stderr)
            raise RunFailure(
                ReasonCode.SETUP_FAILED, f"Git cannot read the work tree that setup left: {said}"
            )

    async def take(self, pack: Path) -> tuple[str, str]:
        """Write the guest's pack. Returns the tree that the guest names, unchecked, and git's warnings."""
        head, complaints, size = b"", HeadAndTail(2 * KIB), 0
        head_size = len(self._workbench.base) + 1
        command = self._script("take", await self._workbench.tree_of(self._received))
        async with await self._guest.exec(command) as process:
            await process.close_stdin()
            with pack.open("wb") as file:
                async for name, chunk in process.output():
                    if name == "stderr":
                        complaints.add(chunk)
                        continue
                    if (size := size + len(chunk)) > PACK_LIMIT:
                        raise unusable_change(f"it is larger than {format_size(PACK_LIMIT)}")
                    room = head_size - len(head)
                    head += chunk[:room]
                    await asyncio.to_thread(file.write, chunk[room:])
            if (await process.wait()).code:
                raise unusable_change(words(bytes(complaints)))
        return head.decode(errors="replace").strip(), words(bytes(complaints))

    def _script(self, *args: str) -> Command:
        return Command(argv=("sh", "-c", _SCRIPT, "workspace.sh", *args), root="system", user=self._user)

    async def _history(self, since: Path | None) -> dict[str, bytes | Path]:
        bench = self._workbench
        files: dict[str, bytes | Path] = {
            "info/exclude": (_SCRIPTS / "exclude").read_bytes(),
            "packed-refs": await bench.tags(),
        }
        if (bench.folder / "shallow").exists():
            files["shallow"] = bench.folder / "shallow"
        return files | _pack_files([since] if since else bench.base_packs)


def _pack_files(packs: Iterable[Path]) -> dict[str, bytes | Path]:
    return {f"objects/pack/{path.name}": path for pack in packs for path in (pack, pack.with_suffix(".idx"))}


def unusable_change(why: str) -> RunFailure:
    return RunFailure(
        ReasonCode.AGENT_FAILED,
        f"The agent's change could not be taken: {why}. See in the log what the agent did, and submit again.",
    )
