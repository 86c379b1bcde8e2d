"""Tasks that one API node accepts a second, from concurrent clients, on PostgreSQL.

Each names the same uploaded repository, whose project file gives its check, and brings a prompt, a policy, a
model key and an idempotency key. No worker runs, since it would take the cores from what is measured.
"""

import asyncio
import json
import re
import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import SecretStr

from bench.api_node import api_node
from bench.rows import Figure
from bench.trial import Trial
from taskcell.core.task import TaskSpec
from taskcell.policy.document import Policy
from taskcell_api.calls.tasks import submission_body
from tests.support.repos import BUGGY, PYTEST, git, make_repo

_CLIENTS = 32
_POLICY = Policy.model_validate({"network": {"rules": [{"allow": "registry:pip"}, {"ask": "*.example.org"}]}})


def measure(trial: Trial) -> Iterator[Figure]:
    seconds = trial.size(10, 1)
    with api_node(trial.folder) as (fleet, token):
        member = fleet.client(token)
        spec = TaskSpec(repo=member.upload(_bundle(trial.folder)).repo, prompt="Make add() add.")
        body = submission_body(spec, _POLICY, {"DEEPSEEK_API_KEY": SecretStr("sk-made-up")}, None, 0)
        flood = _Flood(fleet.apis[0].port, token, json.dumps(body).encode())
        asyncio.run(flood.last(1))  # not counted
        before, began = len(flood.answers), time.perf_counter()
        asyncio.run(flood.last(seconds))
        rate = (len(flood.answers) - before) / (time.perf_counter() - began)

        stored = {task.id: task for task in member.list()}
    assert sorted(stored) == sorted(json.loads(answer)["id"] for answer in flood.answers)
    assert all(task.spec.check == (PYTEST,) and task.state == "queued" for task in stored.values())
    yield Figure("submit", rate, remark=f"PostgreSQL, {_CLIENTS} clients, one uploaded repository")


def _bundle(folder: Path) -> Path:
    repo = make_repo(folder / "repo", BUGGY | {"taskcell.yaml": f"check: {PYTEST}\n"})
    git(repo, "bundle", "create", "-q", folder / "repo.bundle", "HEAD", "main")
    return folder / "repo.bundle"


class _Flood:
    """It writes HTTP by hand: a library's client would need as much of the machine as the server."""

    def __init__(self, port: int, token: str, body: bytes) -> None:
        self.answers: list[bytes] = []
        self._port = port
        self._sent = 0
        self._head = (
            f"POST /v1/tasks HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        ).encode()
        self._body = body

    async def last(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        await asyncio.gather(*(self._client(deadline) for _ in range(_CLIENTS)))

    async def _client(self, deadline: float) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        while time.perf_counter() < deadline:
            self._sent += 1
            writer.write(b"%bIdempotency-Key: %d\r\n\r\n%b" % (self._head, self._sent, self._body))
            head = await reader.readuntil(b"\r\n\r\n")
            [length] = re.findall(rb"(?i)content-length: (\d+)", head)
            answer = await reader.readexactly(int(length))
            assert head.startswith(b"HTTP/1.1 201"), answer
            self.answers.append(answer)
        writer.close()
