"""Turns a task on a local repository into one that a fleet can run."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from taskcell.core.errors import BadInput, NotFound
from taskcell.core.task import Base, TaskSpec
from taskcell.core.units import MIB, format_size
from taskcell.core.upload import TooLarge, require_small, upload_name
from taskcell.delivery.git import GitError
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.packing import Packing, packing
from taskcell.delivery.parts.sources import ENCLOSED
from taskcell.fleet.views import TaskView
from taskcell_api.courier.fleet import Fleet
from taskcell_api.courier.receipt import Receipt
from taskcell_api.spelling import as_native, as_text

_NOTICEABLE = 32 * MIB


async def prepare(
    fleet: Fleet, spec: TaskSpec, clone: Path, notify: Callable[[str], None]
) -> tuple[TaskSpec, Receipt]:
    """A pull request is made from what the forge has, so only other tasks upload anything."""
    local = LocalRepository(clone)
    try:
        start = await _pin(local, spec.ref)
        if spec.deliver == "pr" and not spec.report:
            changes = {"repo": (await local.origin()).url}
            if not spec.reprove:  # by its commit, so that the fleet refuses one that is not pushed
                changes["ref"] = start.commit
                changes |= {"target": start.branch} if start.branch and not spec.target else {}
        else:
            starts = [start, await _pin(local, spec.target)] if spec.reprove else [start]
            changes = {"repo": await _upload(fleet, clone, starts, notify)}
            changes |= {
                key: at.branch or at.commit for key, at in zip(("ref", "target"), starts, strict=False)
            }
    except GitError as error:
        raise BadInput(
            f"Git cannot pack {clone}: {error}. Check it with `git fsck`; a partial clone lacks its history."
        ) from None
    return spec.model_copy(update=changes), Receipt(start=start)


def compared(receipt: Receipt, task: TaskView) -> Receipt:
    """With a warning, if the fleet is to reprove the forge's branch and that is not the user's."""
    start, tip = receipt.start, task.base.tip
    if tip is None or tip.commit == start.commit:
        return receipt
    notice = (
        f"The forge has {tip.branch} at {tip.commit[:12]}, and that is what is checked, "
        f"not your {start.commit[:12]}. Push it first if you meant yours."
    )
    return Receipt(start=start.model_copy(update={"notices": (*start.notices, notice)}))


async def _pin(local: LocalRepository, ref: str | None) -> Base:
    pinned = await local.pin(ref and as_native(ref))
    repository, branch = as_text(pinned.repository), pinned.branch and as_text(pinned.branch)
    try:
        f"{repository}{branch}".encode()
    except UnicodeEncodeError:
        raise BadInput("The repository's path or its branch's name is not UTF-8. Rename it.") from None
    return pinned.model_copy(update={"repository": repository, "branch": branch})


async def _upload(fleet: Fleet, clone: Path, starts: Sequence[Base], notify: Callable[[str], None]) -> str:
    tips = [(at.branch and as_native(at.branch), at.commit) for at in starts]
    async with packing(clone, tips) as packed:
        own = {ref: target for ref, target in packed.refs.items() if not ref.startswith(ENCLOSED)}
        if own != packed.refs:
            with suppress(TooLarge):
                return await _offer(fleet, packed, notify)
            notify("The upload is too large with its submodules and LFS content, so they are left out of it.")
        return await _offer(fleet, Packing(own, packed.git), notify)


async def _offer(fleet: Fleet, packed: Packing, notify: Callable[[str], None]) -> str:
    if upload := fleet.find_upload(upload_name(packed.refs)):
        return upload.repo
    recent = [upload for upload in fleet.recent_uploads() if upload.commits]
    here = await packed.having([commit for upload in recent for commit in upload.commits])
    if earlier := next((upload for upload in recent if upload.commits[0] in here), None):
        # It may have gone meanwhile, or be of a shallower clone.
        with suppress(BadInput, NotFound):
            bundle = await packed.write([commit for commit in earlier.commits if commit in here])
            return _send(fleet, bundle, earlier.repo, notify)
    return _send(fleet, await packed.write(), None, notify)


def _send(fleet: Fleet, bundle: Path, after: str | None, notify: Callable[[str], None]) -> str:
    require_small(size := bundle.stat().st_size)
    if size > _NOTICEABLE:
        notify(f"Uploading {format_size(size // MIB * MIB)} of history. Later tasks send only what is new.")
    return fleet.upload(bundle, after).repo
