"""Both clients in a real sandbox, through TLS."""

import asyncio
import random

import pytest
from pydantic import SecretStr

from taskcell.core.errors import TaskcellError
from taskcell.core.home import Home
from taskcell.core.units import MIB
from taskcell.core.visits import ExecVisit
from taskcell_api import spares
from taskcell_api.client import AsyncClient, Client
from taskcell_api.transport.connection import Connection

pytestmark = pytest.mark.fast

REVERSER = (
    "import socket; server = socket.create_server(('127.0.0.1', 8123)); print('up', flush=True); "
    "peer = server.accept()[0]; peer.sendall(peer.makefile('rb').read()[::-1])"
)


@pytest.fixture(scope="module")
def settings(front, tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"), Home.from_environment().cache)
    return {"home": home, "url": front.url, "token": SecretStr(front.token), "ca": front.ca}


@pytest.fixture(scope="module")
def box(settings):
    with Client(**settings) as client, client.sandboxes.create() as sandbox:
        yield sandbox.id


@pytest.fixture
def sandbox(connect, front, box):
    return connect(front.url, front.token, ca=front.ca).sandboxes.get(box)


@pytest.fixture
async def async_sandbox(settings, box):
    async with AsyncClient(**settings) as client:
        yield client.sandboxes.get(box)


def test_a_command_echoes_more_than_every_buffer_on_the_way_holds(sandbox):
    data = random.Random(1).randbytes(12 * MIB)
    done = sandbox.exec("cat; echo done >&2; exit 3", stdin=data)
    assert (done.exit_code, done.stderr, done.stdout == data) == (3, b"done\n", True)


def test_a_folder_goes_in_and_comes_back(sandbox, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "file").write_text(str(tmp_path))
    sandbox.put(tmp_path / "in", "/tmp")
    assert sandbox.get("/tmp/in", tmp_path / "out") == []
    assert (tmp_path / "out" / "file").read_text() == str(tmp_path)


def test_input_that_fails_is_not_taken_for_the_whole(sandbox):
    def chunks():
        yield b"half"
        raise ValueError("no more")

    with pytest.raises(ValueError, match="no more"):
        sandbox.exec("cat && touch /tmp/whole", stdin=chunks())
    assert sandbox.exec("test -e /tmp/whole").exit_code == 1


def test_nothing_is_sent_to_a_server_whose_certificate_is_not_trusted(connect, front, box):
    unknown_authority = connect(front.url, front.token)
    wrong_name = connect(front.url.replace("127.0.0.1", "localhost"), front.token, ca=front.ca)
    for client in (unknown_authority, wrong_name):
        with pytest.raises(TaskcellError, match=r"certificate .* is not trusted"):
            client.key()
        with pytest.raises(TaskcellError, match=r"certificate .* is not trusted"):
            client.visit(box, ExecVisit(command="true"))


def test_a_refused_handshake_gives_the_servers_reason(connect, front, box):
    with pytest.raises(TaskcellError, match="token"):
        connect(front.url, "taskcell_unknown", ca=front.ca).visit(box, ExecVisit(command="true"))


def test_a_command_whose_connection_breaks_is_not_run_again(sandbox, front, tmp_path):
    count = f"/tmp/{tmp_path.name}"

    def chunks():
        yield b"x" * 8 * MIB  # past the window, so the command is reading by now
        front.cut()

    with pytest.raises(TaskcellError, match="lost the server during the visit"):
        sandbox.exec(f"echo once >> {count}; cat > /dev/null", stdin=chunks())
    assert sandbox.exec(["cat", count]).stdout == b"once\n"


def test_commands_share_a_connection_until_it_breaks(sandbox, front, monkeypatch):
    dials, persist = [], Connection.persist
    monkeypatch.setattr(spares, "_KEPT", 600)
    monkeypatch.setattr(Connection, "persist", lambda *given: dials.append(1) or persist(*given))
    assert sandbox.exec("exit 3", stdin=b"unread").exit_code == 3
    assert sandbox.exec("cat", stdin=b"second").stdout == b"second"
    assert len(dials) == 1
    front.cut()
    sandbox.view()  # which lets an event loop see the break
    assert sandbox.exec("echo third").stdout == b"third\n"


def test_a_spare_connection_is_no_use_to_a_revoked_token(connect, front, box):
    admin = connect(front.url, front.token, ca=front.ca)
    issued = admin.create_token("brief", "machine")
    sandbox = connect(front.url, issued.token, ca=front.ca).sandboxes.get(box)
    assert sandbox.exec("true").exit_code == 0
    admin.revoke_token(issued.id)
    with pytest.raises(TaskcellError, match="is revoked"):
        sandbox.exec("touch /tmp/revoked")
    assert admin.sandboxes.get(box).exec("test -e /tmp/revoked").exit_code == 1


def test_a_log_is_followed_across_a_broken_connection(connect, front, sandbox):
    client = connect(front.url, front.token, ca=front.ca)
    entries = client.events(sandbox.id, follow=True)
    seen = [next(entries).seq]
    front.cut()
    sandbox.exec("true")
    logged = sandbox.view().logged
    seen += [next(entries).seq for _ in range(logged - 1)]
    assert seen == list(range(logged))


async def test_commands_share_one_loop(async_sandbox):
    """Neither can end until the other has started."""
    await async_sandbox.exec("mkfifo /tmp/meeting")
    reading, _ = await asyncio.gather(
        async_sandbox.exec("cat /tmp/meeting"), async_sandbox.exec("echo met > /tmp/meeting")
    )
    assert reading.stdout == b"met\n"


async def test_cancelling_a_commands_task_kills_the_command(async_sandbox):
    started = asyncio.Event()

    async def hold():
        async with async_sandbox.start("exec 9> /tmp/held; flock 9; echo; sleep 600") as process:
            await process.wait(lambda _: started.set(), print)

    holding = asyncio.create_task(hold())
    await started.wait()
    holding.cancel()
    assert (await async_sandbox.exec("flock -w 60 /tmp/held true")).exit_code == 0
    assert holding.cancelled()


async def test_a_signal_overtakes_input_that_nobody_reads(async_sandbox):
    async def endless():
        while True:
            yield b"x" * MIB

    started = asyncio.Event()
    async with async_sandbox.start("echo; exec sleep 600") as process:
        process.feed(endless())
        waiting = asyncio.create_task(process.wait(lambda _: started.set(), print))
        await started.wait()
        await process.signal(15)
        assert await waiting == 143


async def test_a_port_is_forwarded_and_each_direction_ends_by_itself(async_sandbox):
    up = asyncio.Event()
    async with (
        async_sandbox.start(["python3", "-c", REVERSER]) as server,
        async_sandbox.forward(8123) as port,
    ):
        serving = asyncio.create_task(server.wait(lambda _: up.set(), print))
        await up.wait()
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"forward")
        writer.write_eof()
        assert await reader.read() == b"drawrof"
        writer.close()
        assert await serving == 0


async def test_the_local_server_is_visited_over_its_socket(fast_server, settings, box):
    async with AsyncClient(fast_server.home, token=settings["token"]) as client:
        assert (await client.sandboxes.get(box).exec(["echo", "here"])).stdout == b"here\n"
