"""`taskcell gc`."""

import re
from argparse import Namespace

from taskcell.core.documents import from_flags
from taskcell.core.errors import BadInput
from taskcell.core.units import format_size
from taskcell.fleet.views import Collected, GcReport, GcRequest
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.listings import counted, print_one
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal


def gc(arguments: Namespace, terminal: Terminal) -> Exit:
    age = arguments.bundles_older_than or ""
    # Whoever means days or months by these would lose nearly every bundle.
    if re.fullmatch(r"[0-9.]*[1-9][0-9.]*m?", age.replace(" ", ""), re.IGNORECASE):
        raise BadInput(
            f"--bundles-older-than: {age} could mean several things; write it like 90d, 12h or 300s"
        )
    wanted = from_flags(GcRequest, {"bundles_older_than": arguments.bundles_older_than})
    removed: list[Collected] = []
    with connect(terminal) as client:
        while True:
            report = client.gc(wanted.bundles_older_than, dry_run=arguments.dry_run)
            removed += report.removed
            # At once, and under --json too: a later call may fail, and these must still have been named.
            name = terminal.note if terminal.as_json else terminal.say
            for item in report.removed:
                verb = "would remove" if report.dry_run else "removed"
                name(f"{verb} {item.kind} {item.name} ({format_size(item.size)})")
            if report.dry_run or not (report.more and report.removed):
                break
    whole = GcReport(dry_run=report.dry_run, removed=tuple(removed), more=report.more)
    return print_one(terminal, whole, _summary(whole))


def _summary(report: GcReport) -> str:
    if not report.removed:
        return "There is nothing to remove."
    size = format_size(sum(item.size for item in report.removed))
    bundles = counted(sum(item.kind == "bundle" for item in report.removed), "bundle")
    more = " There is more than these." if report.more else ""
    return f"{'It would free' if report.dry_run else 'Freed'} {size}, with {bundles}.{more}"
