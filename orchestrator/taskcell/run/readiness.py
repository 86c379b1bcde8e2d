"""What the host must have before a run's first VM starts."""

from taskcell.core.errors import RunFailure, VmFailure
from taskcell.core.events.lifecycle import Notice
from taskcell.core.reasons import ReasonCode
from taskcell.delivery.git import GitError
from taskcell.run.agents import warmup_for
from taskcell.run.context import Context
from taskcell.run.scrutiny.missing import absences


async def get_ready(context: Context) -> None:
    """The base, images and snapshots. This is the host's own work, so the task's clock is not running."""
    order, launcher = context.order, context.site.launcher
    isolation = launcher.driver.isolation
    for message in (*order.base.notices, *context.network.registries.problems):
        await context.journal.append(Notice(message=message))
    if isolation.enforcement != "full":
        if order.policy.enforcement == "full":
            raise VmFailure(
                f"The policy requires full enforcement, and this host gives partial: {isolation.why} "
                "Run the task as root on a machine with KVM."
            )
        await context.journal.append(
            Notice(message=f"Isolation is {isolation.name} (partial): {isolation.why}")
        )
    try:
        await order.repository.fetch(context.workbench)
    except GitError as error:
        message = f"The base commit could not be read ({error}). Check that the repository still has it."
        raise RunFailure(ReasonCode.SETUP_FAILED, message) from None
    await context.parts.gather()
    for message in absences(context.parts.base):
        await context.journal.append(Notice(message=message))
    context.findings.images = await launcher.images(context.progress)
    if not (order.spec.reprove or order.entrants):
        await launcher.prepare(context.size, warmup_for(order), context.progress)
    if order.spec.check or order.spec.setup or order.spec.preparation:
        await launcher.prepare(context.size, None, context.progress)
