"""Takes a guest that waits, in the pool or for a change to check, once through the steps that will come next.

A first use is what costs: a clone has to fault in its memory and read the root image, and an emulator has to
translate the code. Nothing stays but the folders and the empty list of authorities that every run's `equip`
would make too. A resident is left alone, and what the witness saw is thrown away.
"""

import asyncio
from contextlib import closing
from typing import TYPE_CHECKING

from taskcell.core.errors import VmFailure
from taskcell.vm.replies import REPLY_SECONDS, next_record
from taskcell_guest.wire.messages import Command, Equipment, Tag
from taskcell_guest.witness.messages import Watch

if TYPE_CHECKING:
    from taskcell.vm.guest import Guest

_FOLDER = "/tmp/.taskcell-rehearsal"
_GIT = f"cd {_FOLDER}; git init -q --template=; git add .; git write-tree; git reset --hard; rm -r {_FOLDER}"


async def rehearse(guest: "Guest", *, shells: bool = False, equipped: bool = False) -> None:
    """`shells` runs the root image's. No log would tell of that, so it is never for a user's image."""
    try:
        async with asyncio.timeout(REPLY_SECONDS * guest.patience):
            if not equipped:
                await guest.equip(Equipment(authorities=[], files={}, lines={}))
            await guest.lay([_FOLDER], {f"{_FOLDER}/file": b"content"})
            await _run_witnessed(guest, shells)
    except TimeoutError:
        raise VmFailure("The guest stopped answering while it was made ready.") from None


async def _run_witnessed(guest: "Guest", shells: bool) -> None:
    with closing(guest.open(Watch())) as witness:
        await next_record(witness, Tag.STARTED)
        await guest.run(Command(["sh", "-c", _GIT], root="system"))
        for shell in ("/bin/sh", "/bin/bash") if shells else ():
            await guest.run(Command([shell, "-c", "env echo"]))
        witness.write_eof()
        while (await next_record(witness, Tag.STDOUT, Tag.RESULT))[0] is Tag.STDOUT:
            pass
