"""Puts a commit into a guest's /workspace, and takes the guest's change back out as git objects."""

import asyncio
from importlib import resources
from pathlib import Path

from taskcell.core.errors import RunFailure, VmFailure
from taskcell.core.reasons import ReasonCode
from taskcell.core.text import HeadAndTail
from taskcell.core.units import KIB, format_size
from taskcell.delivery.empty import EMPTY_COMMIT
from taskcell.delivery.workbench import PACK_LIMIT, Change, Workbench
from taskcell.run import git_folders
from taskcell.run.guests.sending import words
from taskcell.vm.guest import Command, Guest, GuestRefusal
from taskcell_guest.wire.messages import User

_SCRIPT = (resources.files("taskcell.run") / "scripts/workspace.sh").read_text()


class Workspace:
    def __init__(self, guest: Guest, workbench: Workbench, user: User) -> None:
        self._user = user
        self._guest = guest
        self._workbench = workbench
        self._received = workbench.base
        self._is_stocked = False
        self._is_marked = False

    async def stock(self, branch: str, since: Path | None = None) -> None:
        """The part of `receive` that is the same for every commit, ahead of time."""
        await self._lay(await git_folders.history(self._workbench, branch, since))
        self._is_stocked = True

    async def receive(
        self, change: Change | None, branch: str, since: Path | None = None, *, marked: bool = False
    ) -> None:
        """Check out the change's commit, or else the base, with its history.

        A guest that has some of the base's history already is sent the pack `since` in place of all of it.
        `marked` does `mark` too, for a work tree that nothing will touch in between.
        """
        bench = self._workbench
        self._received = change.commit if change else bench.base
        files = {} if self._is_stocked else await git_folders.history(bench, branch, since)
        files |= git_folders.packs([change.pack] if change else [])
        if self._received == EMPTY_COMMIT and self._user == "agent":  # root has /workspace to take over
            await self._lay(files | await git_folders.blank_checkout(bench, branch))
        else:
            await self._lay(files)
            script = self._script("check_out", self._received, *["mark"] * marked)
            if (done := await self._guest.run(script, limit=2 * KIB)).exit.code:
                raise _not_received(words(done.stderr))
        self._is_marked = marked

    async def mark(self) -> None:
        """The change is whatever differs from now on."""
        if self._is_marked:
            self._is_marked = False
            return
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

    async def _lay(self, files: git_folders.Files) -> None:
        try:
            await self._guest.lay(git_folders.FOLDERS, files, self._user)
        except GuestRefusal as refusal:
            raise _not_received(str(refusal)) from None


def _not_received(why: str) -> VmFailure:
    return VmFailure(f"The guest could not check out the repository: {why}")


def unusable_change(why: str) -> RunFailure:
    return RunFailure(
        ReasonCode.AGENT_FAILED,
        f"The agent's change could not be taken: {why}. See in the log what the agent did, and submit again.",
    )
