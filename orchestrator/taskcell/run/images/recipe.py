"""Builds an image: root follows the recipe in a VM, and all of that VM's root comes out as one layer.

The whole root, and not what changed, because each host makes its own default image, and no two are the same.
"""

import asyncio
import shlex
from collections.abc import AsyncGenerator
from contextlib import aclosing, nullcontext
from importlib import resources
from pathlib import Path

from taskcell.core.errors import BadInput, RunFailure
from taskcell.core.events.lifecycle import Notice, PhaseStarted
from taskcell.core.events.recipes import ImageBuilt
from taskcell.core.images import PinnedImage
from taskcell.core.reasons import ReasonCode
from taskcell.core.recipes import Build
from taskcell.core.text import HeadAndTail, one_line
from taskcell.core.units import KIB
from taskcell.core.variables import over_image
from taskcell.proof.files import file_digest
from taskcell.run.context import Context
from taskcell.run.guests.run_vm import RunVm, open_vm
from taskcell.run.images.apt_sources import for_image
from taskcell.run.images.archive import write_archive, write_layer
from taskcell.run.images.root import pin_image, root_image
from taskcell.vm.guest import Command, Guest
from taskcell_guest.wire.messages import Equipment
from taskcell_images.oci import Limits

_EXPORT = (resources.files(__package__) / "export.sh").read_text()
_IDENTITY = ("/etc/hostname", "/etc/hosts", "/etc/machine-id", "/etc/resolv.conf", "/etc/gitconfig.taskcell")
_NOT_FOUND = 127


async def build_image(context: Context, build: Build) -> None:
    """Its report names the image's digest, so the signed verdict binds that."""
    store, folder = context.order.image_store, context.workbench.folder
    assert store, "a build is carried out by a worker"
    layer, archive = folder / "layer.tar.gz", folder / "image.tar"
    await context.journal.append(PhaseStarted(phase="prepare"))
    try:
        async with open_vm(context, "prepare") as vm:
            await _follow(context, vm, build)
            await context.journal.append(Notice(message="taking the image out of the VM"))
            async with context.halt.scope(), aclosing(_root(context, vm.guest)) as tar:
                plain_digest = await write_layer(tar, layer, Limits())
        async with context.halt.scope():
            image = await _finish(context, build.name, layer, plain_digest, archive)
            await store.keep(image, archive)
    except (BadInput, OSError) as error:
        cause = one_line(str(error).replace(str(archive), build.name), 600).rstrip(".")
        raise RunFailure(ReasonCode.SETUP_FAILED, f"The image could not be made: {cause}.") from None
    await context.journal.append(
        ImageBuilt(name=build.name, digest=image.digest, size=archive.stat().st_size)
    )
    context.halt.check()
    await store.name(image)
    context.findings.statement = f"Image {build.name} is {image.digest}, stored as {image.content}.\n"


async def _follow(context: Context, vm: RunVm, build: Build) -> None:
    install = f"apt-get -q update && apt-get -qy install --no-install-recommends {shlex.join(build.packages)}"
    steps = (
        [("packages", f"{install} && apt-get clean && rm -rf /var/lib/apt/lists/*")] if build.packages else []
    )
    steps += [(f"commands[{index}]", command) for index, command in enumerate(build.commands)]
    for key, command in steps:
        if (result := await vm.shell("prepare", command)).passed:
            continue
        advice = "Read its output in the log, then correct the recipe."
        if key == "packages" and result.exit_code == _NOT_FOUND:
            advice = "The base has no apt-get, so install them with its own tool, under `commands`."
        ending = f"The recipe's {key} ended with exit code {result.exit_code}."
        problems = context.network.registries.problems
        raise RunFailure(ReasonCode.SETUP_FAILED, " ".join((ending, advice, *problems)))


async def _root(context: Context, guest: Guest) -> AsyncGenerator[bytes, None]:
    """Without this run's authorities and settings."""
    await guest.kill_all()
    await guest.equip(Equipment(authorities=[], files={}, lines={}))
    settings = for_image(context.network.registries.guest_files, context.images.root)
    argv = ("sh", "-c", _EXPORT, "export.sh", *_IDENTITY, *settings)
    complaints = HeadAndTail(2 * KIB)
    async with await guest.exec(Command(argv, root="system", user="root")) as process:
        await process.close_stdin()
        async for name, chunk in process.output():
            if name == "stdout":
                yield chunk
            else:
                complaints.add(chunk)
        if (await process.wait()).code:
            raise BadInput(
                f"the guest could not pack its files ({bytes(complaints).decode(errors='replace')})"
            )


async def _finish(context: Context, name: str, layer: Path, plain_digest: str, archive: Path) -> PinnedImage:
    """It is unpacked as any other hostile image is, so one that cannot work is never stored."""
    order = context.order
    env = over_image(context.images.root.env, order.spec.env)
    await asyncio.to_thread(write_archive, archive, layer, plain_digest, env)
    layer.unlink()
    digest = (await pin_image(str(archive), archive.parent)).digest
    content = f"upload:{await asyncio.to_thread(file_digest, archive)}"
    image = PinnedImage(reference=name, digest=digest, content=content)
    cache = context.site.home.cache
    async with root_image(cache, order.project, image, context.progress, lambda _: nullcontext(archive)):
        return image
