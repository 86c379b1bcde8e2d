"""Makes the copy of a lost host's run into a folder that this host can seal with its own key.

What the lost host signed is checked against the fleet's trusted keys, and stays in the bundle as
`lost.checkpoint` and `lost.verdict.json`. Its verdict is signed again, unchanged.
"""

import asyncio
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from taskcell.core.events.lifecycle import Notice
from taskcell.fleet.database import persist
from taskcell.fleet.storage import copies
from taskcell.fleet.storage.objects import Objects
from taskcell.proof import BundleWriter, Log, Verdict, verify_verdict
from taskcell.proof.keys import PublicKey
from taskcell.proof.layout import CHECKPOINT, VERDICT, Fault
from taskcell.proof.logfile import LogFile
from taskcell.run.order import Order, Site


async def adopt(objects: Objects, site: Site, order: Order, lost: str, keys: Collection[PublicKey]) -> None:
    """`keys` are those of the host `lost`."""
    folder = site.home.bundle(order.run)
    try:
        verdict = await persist(lambda: _restore(objects, order.run, folder, keys))
        account = "Whatever it did after its last entry here is not known."
    except Fault as fault:
        await asyncio.to_thread(shutil.rmtree, folder)
        verdict, account = None, f"The copy of its log was left out, because {fault}."
    log = await Log.reopen(folder, order.origin, site.signer)
    try:
        copied = log.size
        if verdict:
            await BundleWriter(folder, log, site.signer).sign_verdict(verdict)
        elif not copied:
            await log.append(order.started(site))
        message = f"Host {lost} was lost, and {copied} entries of its log were copied off it. {account}"
        await log.append(Notice(message=message))
    finally:
        await log.close()


def _restore(objects: Objects, run: str, folder: Path, keys: Collection[PublicKey]) -> Verdict | None:
    shutil.rmtree(folder, ignore_errors=True)
    copies.restore(objects, run, folder)
    if not (folder / CHECKPOINT).exists():
        return None
    key, verdict = _signer_of(folder, keys), None
    if (folder / VERDICT).exists():
        verdict = verify_verdict((folder / VERDICT).read_bytes(), key.pem).verdict
        if verdict is None or verdict.run != run:
            raise Fault("its verdict does not verify")
        (folder / VERDICT).rename(folder / f"lost.{VERDICT}")
    (folder / CHECKPOINT).rename(folder / f"lost.{CHECKPOINT}")
    return verdict


def _signer_of(folder: Path, keys: Collection[PublicKey]) -> PublicKey:
    for key in keys:
        with suppress(Fault):
            LogFile(folder, key, fresh=False).close()  # opening it holds the log against its checkpoint
            return key
    raise Fault("it does not match a checkpoint by a trusted key of that host")
