"""Real records, on a temporary SQLite file or on PostgreSQL."""

from contextlib import contextmanager

from taskcell.core.ids import new_id, task_of
from taskcell.core.principal import Principal
from taskcell.core.reasons import Reason
from taskcell.core.result import Outcome, Result
from taskcell.core.task import Base, TaskSpec
from taskcell.fleet.database import migrate, postgres_engine, sqlite_engine
from taskcell.fleet.records import NewTask
from taskcell.fleet.scheduling.leases import Host
from taskcell.fleet.scheduling.rounds import note_handed_over, play_round
from taskcell.fleet.workers.sessions import Duty, Sessions
from taskcell.policy.document import Policy

HOST = Host(id="host-a", isolation="qemu-emulated", max_runs=2)
SOMEONE = Principal(name="someone", kind="machine")


@contextmanager
def database(folder, url=None):
    engine = postgres_engine(url) if url else sqlite_engine(folder / "records" / "tasks.db")
    try:
        migrate(engine)
        yield engine
    finally:
        engine.dispose()


def new_task(**changes):
    usual = {
        "id": new_id(),
        "project": "default",
        "principal": SOMEONE,
        "spec": TaskSpec(repo="/repo", command="true"),
        "policy": Policy(),
        "base": Base(repository="/repo", commit="0" * 40),
    }
    return NewTask(**usual | changes)


def placed(engine, reap=False):
    """Plays a round. Returns the host of each run that it placed."""
    tickets = play_round(engine, 30, reap=reap)
    note_handed_over(engine, tickets)
    return {ticket.run: ticket.host for ticket in tickets}


def start(engine, run):
    assert placed(engine)[run] == HOST.id
    assert Sessions(engine, HOST.id).take(run) is Duty.RUN


def result_of(run, outcome=Outcome.PR, code=None):
    reasons = (Reason(code=code, message="why"),) if code else ()
    fields = {"base": "0", "bundle": "/b", "isolation": "x", "enforcement": "partial"}
    return Result(task=task_of(run), run=run, outcome=outcome, reasons=reasons, **fields)


def execute(engine, statement):
    with engine.begin() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


def files_holding(folder, secret):
    return [path for path in folder.rglob("*") if path.is_file() and secret in path.read_bytes()]
