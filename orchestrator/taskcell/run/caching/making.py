"""Runs setup on the base, in a VM that nothing else enters, and keeps that VM's disk."""

import json
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from taskcell.core.errors import VmFailure
from taskcell.core.text import one_line
from taskcell.core.units import KIB
from taskcell.core.value import Value
from taskcell.delivery.workbench import TreeEntry
from taskcell.run.context import Context
from taskcell.run.guests.run_vm import RunVm, open_vm
from taskcell.vm.guest import Command

DISK = "disk.ext4"

_LABEL = "label.json"
_SIFT = Command(("python3", "-I", "-m", "taskcell_guest.sifting"), cwd="/", root="system", user="root")
_WHILE_MAKING = {
    "PIP_NO_CLEAN": "1",  # pip then leaves behind what it built with
    # Or else pnpm's store has later VMs skip install scripts, which may read the repository, as Prisma's do.
    "npm_config_side_effects_cache": "false",
    "pnpm_config_side_effects_cache": "false",
}
_OFFLINE = {
    "npm": {"npm_config_prefer_offline": "true"},
    "pip": {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/home/agent/.taskcell/wheels"},
    "uv": {"UV_OFFLINE": "1"},
}


class Label(Value):
    run: str
    commit: str
    made: float  # seconds since the epoch
    environment: dict[str, str]

    @classmethod
    def read(cls, entry: Path) -> "Label | None":
        try:
            return cls.model_validate_json((entry / _LABEL).read_bytes())
        except (OSError, ValueError):
            return None


async def make_layer(context: Context, files: Mapping[str, TreeEntry], folder: Path) -> None:
    async with open_vm(context, "cache") as vm:
        await replace(vm, environment={**vm.environment, **_WHILE_MAKING}).run_setup()
        await vm.stop_watching()
        async with context.halt.scope():
            await vm.guest.kill_all()
            clients = await _sift(vm, context.order.spec.setup or "", files)
            await vm.launched.save_disk(folder / DISK)
    if context.switch.version != 1:
        raise VmFailure("the policy changed during setup")
    environment = {name: text for client in ("npm", *clients) for name, text in _OFFLINE[client].items()}
    if links := vm.environment.get("PIP_FIND_LINKS") if "pip" in clients else None:
        environment["PIP_FIND_LINKS"] += f" {links}"
    label = Label(
        run=context.order.run, commit=context.workbench.base, made=time.time(), environment=environment
    )
    (folder / _LABEL).write_text(label.model_dump_json())


async def _sift(vm: RunVm, setup: str, files: Mapping[str, TreeEntry]) -> set[str]:
    """Returns the clients that need no network from now on."""
    request = {"setup": setup, "tracked": {path: entry.object for path, entry in files.items()}}
    done = await vm.guest.run(_SIFT, json.dumps(request).encode(), limit=2 * KIB)
    if done.exit.code:
        words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise VmFailure(f"what setup left could not be sorted: {one_line(words)}")
    return set(done.stdout.decode(errors="replace").split()) & set(_OFFLINE)
