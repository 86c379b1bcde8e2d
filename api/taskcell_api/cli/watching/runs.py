"""`taskcell runs`."""

from argparse import Namespace

from taskcell.core.result import Outcome
from taskcell.fleet.views import RunView
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.listings import moment, print_list
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal
from taskcell_api.cli.watching.scoreboard import status_of


def list_runs(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        runs = client.runs(arguments.id)
    return print_list(terminal, runs, ("RUN", "HOST", "STARTED", "STATUS"), _row, "The task has no runs.")


def _row(run: RunView) -> tuple[str, ...]:
    status = status_of(run.result) if run.result else run.state
    if run.slot:
        status = f"attempt {run.slot}: {'proven' if status == Outcome.PR else status}"
    if run.sealed_by not in (None, run.host):
        status += f"\nsealed by {run.sealed_by}"
    for host in run.late:
        status += f"\n{host} came back with a fuller log, which `taskcell bundle --run --host` gives"
    if run.removal:
        status += f"\nits bundle was removed on {moment(run.removal.time)} by {run.removal.by}"
    return run.id, run.host or "-", moment(run.started), status
