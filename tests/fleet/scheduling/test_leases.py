import threading

import pytest

from tests.support.records import execute, new_task, start
from tests.support.servers import eventually


@pytest.fixture
def session(engine, records, leases):
    task = records.add(new_task())
    start(engine, task.run)
    execute(engine, "UPDATE session SET lease_expires = 0")
    return task.run


async def test_leases_are_renewed_while_the_event_loop_is_blocked(engine, leases, session):
    [(before,)] = execute(engine, "SELECT lease_expires FROM host")
    lost = threading.Event()
    with leases.holding(session, lost.set):
        for table in ("host", "session"):
            query = f"SELECT 1 FROM {table} WHERE lease_expires > {before + 0.5}"
            eventually(lambda query=query: execute(engine, query))  # never yields to the loop
    assert not lost.is_set()


@pytest.mark.parametrize("fault", ["DELETE FROM session", "ALTER TABLE host RENAME TO unreachable"])
def test_a_holder_is_told_when_its_lease_is_revoked_or_cannot_be_renewed(engine, leases, session, fault):
    lost = threading.Event()
    with leases.holding(session, lost.set):
        execute(engine, fault)
        assert lost.wait(60)
