"""Makes a change the run's own: read for what must not leave, stored in the bundle, and logged."""

from taskcell.core.checks import CheckOutcome, Examination, Listing, Standing
from taskcell.core.errors import RunFailure
from taskcell.core.events.lifecycle import ChangeTaken, Notice
from taskcell.delivery.workbench import Change
from taskcell.run.context import Context
from taskcell.run.scrutiny import leaks, scrutinise


async def keep_change(context: Context, change: Change, tries: int = 1) -> None:
    """It replaces any earlier change, and all that was found about that one.

    Raises `RunFailure`, and keeps nothing of it, if it holds a real secret.
    """
    bench, findings = context.workbench, context.findings
    for leak in await leaks(context, change):
        raise RunFailure(leak.code, leak.message)
    scrutiny = await scrutinise(context, change)
    # No repository has the base of a sandbox that started empty.
    bundled = await bench.write_bundle(
        change, context.order.branch, with_base=not context.order.base.repository
    )
    if not context.order.spec.reprove:  # whose content the repository has
        await context.parts.keep((await context.parts.new_content(change)).values())
    await context.bundle.add("change.bundle", bundled)
    await context.bundle.add("change.patch", await bench.write_patch(change))
    await context.journal.append(
        ChangeTaken(
            commit=change.commit,
            tree=change.tree,
            files=len(change.paths),
            insertions=change.insertions,
            deletions=change.deletions,
        )
    )
    findings.change = change
    if context.order.spec.report:  # it is about the base, and its change goes nowhere
        return
    findings.objections, findings.allowed = scrutiny.reasons, scrutiny.allowed
    findings.examination = Examination(
        checks=tuple(
            CheckOutcome(
                command=was.command, standing=Standing.UNFINISHED, why="did not finish", before=was.before
            )
            for was in findings.examination.checks
        ),
        on_purpose=Listing.of(scrutiny.allowed),
        dependencies=scrutiny.dependencies,
        tries=tries,
    )
    for message in scrutiny.notices:
        await context.journal.append(Notice(message=message))
