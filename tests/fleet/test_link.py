"""Both ends of a link, over real TLS. Behind the worker's end is a control that only remembers."""

import socket

import pytest

from taskcell.core.errors import Conflict
from taskcell.fleet.errors import Unavailable
from taskcell.fleet.link.remote import RemoteControl
from taskcell.fleet.link.server import answering
from taskcell.fleet.link.tls import dialling_context, listening_context
from taskcell.fleet.nodes.settings import FleetKey
from tests.support.records import HOST, SOMEONE, execute, new_task, start

KEY, OTHER_KEY = FleetKey(b"1" * 32), FleetKey(b"2" * 32)


class Remembering:
    def __init__(self):
        self.paused = []

    async def pause(self, run, by):
        self.paused.append((run, by))

    async def resume(self, run, by):
        raise Conflict("it is not paused")


@pytest.fixture
def listener(engine, leases):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        execute(engine, f"UPDATE host SET address = '127.0.0.1:{listener.getsockname()[1]}'")
        yield listener


@pytest.fixture
def run(engine, records, listener):
    start(engine, run := records.add(new_task()).run)
    return run


async def test_arguments_arrive_as_values_and_a_refusal_keeps_its_kind(records, listener, run):
    worker, remote = Remembering(), RemoteControl(records, None, dialling_context(KEY))
    async with answering(worker, listener, listening_context(KEY, HOST.id)):
        await remote.pause(run, SOMEONE)
        with pytest.raises(Conflict, match="it is not paused"):
            await remote.resume(run, SOMEONE)
    assert worker.paused == [(run, SOMEONE)]


def careless(context):
    """A stranger checks nothing of the worker, so only the worker's own check can stop it."""
    context.check_hostname, context.verify_mode = False, 0
    return context


@pytest.mark.parametrize(
    ("caller", "worker_key", "worker_id"),
    [
        pytest.param(careless(dialling_context(OTHER_KEY)), KEY, HOST.id, id="a caller of another fleet"),
        pytest.param(dialling_context(KEY), OTHER_KEY, HOST.id, id="a worker of another fleet"),
        pytest.param(dialling_context(KEY), KEY, "host-b", id="another host at that address"),
    ],
)
async def test_no_call_passes_between_strangers(records, listener, run, caller, worker_key, worker_id):
    worker = Remembering()
    async with answering(worker, listener, listening_context(worker_key, worker_id)):
        with pytest.raises(Unavailable, match="does not answer"):
            await RemoteControl(records, None, caller).pause(run, SOMEONE)
    assert worker.paused == []
