"""DBOS: a queue for each host, and a workflow for each run that is placed there.

A workflow's one step is the run's whole life, because DBOS resumes a workflow after its last finished step,
and no VM is there to resume with. Only ids pass through, as JSON: DBOS's default, pickle, would let whoever
can write to the database run code on every host.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer
from sqlalchemy import Engine

_APPLICATION = "taskcell"
_WORKFLOW = "run"
# DBOS leaves another version's workflows waiting for ever, and by default any edit makes a new version.
# Change this only with the workflow's steps or arguments.
_VERSION = "1"
_POLL = 1.0  # seconds; only a fallback, since a host is told of each run
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
_KEPT = timedelta(hours=1)


def migrate_queue(engine: Engine) -> None:
    DBOS.migrate(engine.url.render_as_string(hide_password=False))


class Sender:
    """Its calls block."""

    def __init__(self, engine: Engine) -> None:
        self._client = DBOSClient(
            system_database_engine=engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION,
            retry_connection_errors=False,
        )

    def declare(self, host: str) -> None:
        self._client.register_queue(_queue_of(host), polling_interval_sec=_POLL)

    def forget(self, host: str) -> None:
        self._client.delete_queue(_queue_of(host))

    def send(self, ticket: str, run: str, host: str) -> None:
        """Sending a ticket again changes nothing."""
        self._client.enqueue(
            {
                "queue_name": _queue_of(host),
                "workflow_name": _WORKFLOW,
                "workflow_id": ticket,
                "app_version": _VERSION,
            },
            run,
        )

    def collect(self) -> None:
        """The records say all that an ended workflow could."""
        before = (datetime.now(UTC) - _KEPT).isoformat()
        while ended := self._client.list_workflows(
            status=_ENDED, end_time=before, limit=500, load_input=False, load_output=False
        ):
            self._client.delete_workflows([each.workflow_id for each in ended])

    def close(self) -> None:
        self._client.destroy()


def wake(host: str) -> None:
    """Only within `consuming`."""
    DBOS.wake_queue(_queue_of(host))


@asynccontextmanager
async def consuming(
    engine: Engine, host: str, carry_out: Callable[[str], Awaitable[None]]
) -> AsyncIterator[None]:
    """Call `carry_out` on this event loop for each run that is sent to the host. Declare its queue first.

    DBOS is one per process, and takes over the loop's thread pool: use no thread after leaving this.
    """
    DBOS(
        config={
            "name": _APPLICATION,
            "system_database_engine": engine,
            "serializer": DBOSPortableJSONSerializer(),
            "executor_id": host,
            "application_version": _VERSION,
            "enable_otlp": False,
            "use_listen_notify": False,
            "log_level": "WARNING",
        }
    )

    # Not preemptible, which would poll for each run: a host hears from its lease that it has lost one.
    @DBOS.step(name="carry_out")
    async def step(run: str) -> None:
        await carry_out(run)

    @DBOS.workflow(name=_WORKFLOW)
    async def workflow(run: str) -> None:
        await step(run)

    DBOS.listen_queues([_queue_of(host)])
    DBOS.launch()
    try:
        await DBOS.retrieve_queue_async(_queue_of(host))  # the first async call gives DBOS this loop
        yield
    finally:
        DBOS.destroy(destroy_registry=True)


def _queue_of(host: str) -> str:
    return f"host-{host}"
