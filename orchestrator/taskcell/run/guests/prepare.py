"""Runs `--prepare` as root in a VM that never sees the repository, and caches that VM's disk as a layer."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from taskcell.core.errors import VmFailure
from taskcell.core.events.lifecycle import LayerUsed, PhaseStarted
from taskcell.run.context import Context
from taskcell.run.guests.run_vm import open_vm
from taskcell_images.shelf import Hold, Shelf

_KEEP = 8
_DISK, _MAKER = "disk.ext4", "run"


@asynccontextmanager
async def prepared(context: Context) -> AsyncIterator[None]:
    """Inside it, the run's VMs start from the layer."""
    order = context.order
    command = order.spec.preparation
    if command is None:
        yield
        return
    # A project's own, since the command may have fetched what only that project may read.
    parts = (order.project, context.images.root.digest, order.policy.limits.disk, command)
    key = hashlib.sha256(repr((*parts, *sorted(order.spec.variables.items()))).encode()).hexdigest()[:24]
    shelf = Shelf(context.site.home.cache / "layers", _KEEP)
    if order.spec.cache == "refresh" and (old := shelf.hold(key)):
        shelf.drop(old)
        old.release()
    layer = shelf.hold(key) or await _make(context, command, shelf, key)
    try:
        await context.journal.append(LayerUsed(key=key, made_by=(layer.path / _MAKER).read_text()))
        context.seed = layer.path / _DISK
        yield
    finally:
        layer.release()


async def _make(context: Context, command: str, shelf: Shelf, key: str) -> Hold:
    await context.journal.append(PhaseStarted(phase="prepare"))
    async with open_vm(context, "prepare") as vm:
        await vm.require("prepare", command)

        async def save(draft: Path) -> None:
            await vm.launched.save_disk(draft / _DISK)
            (draft / _MAKER).write_text(context.order.run)

        try:
            shelf.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            async with context.halt.scope():
                return await shelf.obtain(key, save, lambda: None)
        except OSError as error:
            raise VmFailure(f"The prepared layer could not be cached: {error}. Free some space.") from None
