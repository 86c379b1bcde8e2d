"""The server's side of sandboxes: their cap, their place beside tasks, and who may open a WebSocket."""

import re

import httpx
import pytest
from websockets.exceptions import ConnectionClosedError, ConnectionClosedOK, InvalidStatus
from websockets.sync import client

from taskcell.core.errors import Conflict, TaskcellError
from taskcell.core.task import SandboxOptions, TaskSpec
from taskcell.core.visits import MAX_PAYLOAD, Error, Frame, Tag
from taskcell_api.spares import REUSABLE
from tests.support.commands import Commands
from tests.support.servers import running_server
from tests.support.tasks import Tasks

pytestmark = pytest.mark.fast


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {"TASKCELL_MAX_RUNS": "1", "TASKCELL_MAX_SANDBOXES": "1"}
    with running_server(tmp_path_factory.mktemp("small"), TESTS_LISTEN="1", **limits) as server:
        yield server


@pytest.fixture
def sandbox(server):
    open_now = server.client.sandboxes.list()
    return server.client.sandboxes.get(open_now[0].id) if open_now else server.client.sandboxes.create()


def connect(server, task, **settings):
    return client.unix_connect(server.place.address, f"ws://taskcell/v1/tasks/{task}/visit", **settings)


def test_a_sandbox_that_cannot_start_says_why(server, tmp_path):
    for view in server.client.sandboxes.list():
        server.client.sandboxes.get(view.id).remove()
    ran = Tasks(server, tmp_path).taskcell("sandbox", "create", "--setup", "echo no compiler; exit 5")
    assert ran.code == 1
    assert "never became ready" in ran.err
    assert "| no compiler" in ran.out


def test_sandboxes_have_a_cap_of_their_own_and_leave_tasks_their_turn(server, sandbox, tmp_path):
    with pytest.raises(TaskcellError, match="TASKCELL_MAX_SANDBOXES"):
        server.client.submit(TaskSpec(repo=None, sandbox=SandboxOptions()))
    task = server.client.submit(TaskSpec(repo=str(Tasks(server, tmp_path).repo()), command="true"))
    assert server.client.wait(task.id).result
    assert [(view.id, view.state) for view in server.client.sandboxes.list()] == [(sandbox.id, "ready")]
    with pytest.raises(Conflict, match="not a sandbox"):
        server.client.sandboxes.get(task.id).pause()


def test_an_open_sandbox_keeps_the_server_from_counting_as_idle(server, sandbox):
    with server.http() as http:
        assert http.post("/server/shutdown", params={"if_idle": 1}).status_code == 409


@pytest.mark.parametrize(
    ("headers", "status"), [({"Origin": "http://localhost"}, 403), ({"Authorization": "Bearer wrong"}, 401)]
)
def test_a_websocket_is_refused_to_a_page_and_to_a_bad_token(server, sandbox, headers, status):
    with pytest.raises(InvalidStatus) as refusal, connect(server, sandbox.id, additional_headers=headers):
        pass
    assert refusal.value.response.status_code == status


def test_a_malformed_visit_is_told_so_and_nothing_is_compressed(server, sandbox):
    with connect(server, sandbox.id) as websocket:
        assert websocket.protocol.extensions == []
        websocket.send('{"kind": "port", "port": 0}')
        assert "malformed" in Frame.decode(websocket.recv()).read(Error).message


def test_a_message_over_the_limit_ends_the_visit(server, sandbox):
    with connect(server, sandbox.id) as websocket:
        websocket.send('{"kind": "exec", "argv": ["cat"]}')
        assert Frame.decode(websocket.recv()).tag is Tag.READY
        with pytest.raises(ConnectionClosedError):  # noqa: PT012  (it may be seen at either step)
            websocket.send(bytes(MAX_PAYLOAD + 2))
            websocket.recv()
    assert sandbox.exec("echo fine").stdout == b"fine\n"
    assert "Traceback" not in server.log


def test_on_the_port_every_route_but_health_needs_a_token(server, sandbox):
    with server.http() as http:
        paths = http.get("/openapi.json").json()["paths"]
    routes = [("get", "/v1/openapi.json"), *((method, path) for path in paths for method in paths[path])]
    routes = [route for route in routes if route[1] not in ("/v1/health", "/v1/health/ready")]
    assert len(routes) > 20
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        statuses = {
            http.request(method, re.sub(r"{\w+}", sandbox.id, path)).status_code for method, path in routes
        }
    assert statuses == {401}
    for route in ("visit", "ssh"):
        address = f"ws{server.url.removeprefix('http')}/v1/tasks/{sandbox.id}/{route}"
        with pytest.raises(InvalidStatus, match="401"), client.connect(address, proxy=None):
            pass


def test_a_client_with_a_url_and_a_token_needs_no_server_of_its_own(server, sandbox, tmp_path):
    token = server.client.create_token("laptop", "machine")
    variables = {
        "TASKCELL_URL": server.url,
        "TASKCELL_TOKEN": token.token,
        "TASKCELL_HOME": str(tmp_path / "h"),
    }
    taskcell = Commands(server.env | variables, tmp_path)
    assert taskcell("sandbox", "exec", sandbox.id, "--", "cat", stdin=b"from afar").out == "from afar"
    assert sandbox.id in taskcell("sandbox", "list").out
    assert not (tmp_path / "h").exists()
    server.client.revoke_token(token.id)
    refused = taskcell("sandbox", "exec", sandbox.id, "--", "true")
    assert (refused.code, "revoked" in refused.err) == (1, True)


def last_frames(socket):
    frames = [Frame.decode(socket.recv())]
    while frames[-1].tag not in (Tag.EXIT, Tag.ERROR):
        frames.append(Frame.decode(socket.recv()))
    return frames


def test_a_late_frame_is_no_input_of_the_next_visit_on_its_socket(server, sandbox):
    with connect(server, sandbox.id, subprotocols=[REUSABLE]) as socket:
        socket.send('{"kind": "exec", "command": "true"}')
        last_frames(socket)
        socket.send(Frame(Tag.DATA, b"late").encode())
        socket.send('{"kind": "exec", "command": "cat"}')
        for frame in (Frame(Tag.DATA, b"its own"), Frame(Tag.EOF)):
            socket.send(frame.encode())
        assert [frame.payload for frame in last_frames(socket) if frame.tag is Tag.DATA] == [b"its own"]
        socket.send("{}")
        assert last_frames(socket)[-1].tag is Tag.ERROR
        with pytest.raises(ConnectionClosedOK):
            socket.recv()


def test_a_socket_that_did_not_ask_to_be_reusable_ends_with_its_command(server, sandbox):
    with connect(server, sandbox.id) as socket:
        socket.send('{"kind": "exec", "command": "true"}')
        last_frames(socket)
        with pytest.raises(ConnectionClosedOK):
            socket.recv()
