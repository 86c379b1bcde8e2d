"""Webhooks, metrics and health on the real local server and on a real fleet. Guests are in namespaces."""

import json
import re
from pathlib import Path

import httpx
import pytest

from taskcell.core.task import TaskSpec
from taskcell.fleet.webhooks.views import ApprovalWaiting, RunFinished
from taskcell.policy.document import Policy
from tests.support.origins import serving
from tests.support.receivers import receiving
from tests.support.repos import BUGGY, make_repo
from tests.support.scrapes import samples_of
from tests.support.servers import eventually

pytestmark = pytest.mark.fast

ALERTS = Path(__file__).parents[2] / "examples/alerts.yml"


@pytest.fixture(params=["local", "fleet"])
def client(request, namespace_driver):
    if request.param == "local":
        return request.getfixturevalue("fast_server").client
    return request.getfixturevalue("fleet").client()


def test_a_task_is_announced_while_it_waits_and_when_it_ends_and_is_counted(client, tmp_path):
    with receiving(500) as receiver, serving() as origin:
        webhook = client.webhooks.add(receiver.url)
        try:
            policy = Policy(network={"rules": [{"ask": "api.test", "to": origin.to, "paths": ["/**"]}]})
            repo = str(make_repo(tmp_path / "repo", BUGGY))
            spec = TaskSpec(repo=repo, command="curl -s http://api.test/held; echo done", report=True)
            task = client.submit(spec, policy).id

            [refused] = receiver.wait_for(1)
            waiting = ApprovalWaiting(**refused.verified(webhook.secret)["data"])
            assert (waiting.task, "/held" in waiting.summary) == (task, True)
            client.answer(waiting.approval, "once")
            result = client.wait(task, collect=False).result

            told = {each.id: each.verified(webhook.secret) for each in receiver.wait_for(3)}
            assert told.pop(refused.id)["type"] == "approval.waiting"
            [finished] = [RunFinished(**message["data"]) for message in told.values()]
            assert (finished.result, finished.retried, result.outcome) == (result, False, "report")
            eventually(
                lambda: {each.state for each in client.webhooks.deliveries(webhook.id)} == {"delivered"}
            )
            assert [each.tries for each in client.webhooks.deliveries(webhook.id)] == [1, 2]
            assert webhook.secret not in str([each.model_dump() for each in client.webhooks.list()])
        finally:
            client.webhooks.remove(webhook.id)

    text = client.metrics()
    samples = samples_of(text)
    assert samples["runs_finished_total", "report", ""] >= 1
    assert samples["start_latency_seconds", "1.0"] > 0
    assert samples["hosts", "ready"] >= 1
    assert samples["http_requests_total", "DELETE", "/v1/webhooks/{webhook}", "200"] >= 1
    assert task not in text
    assert set(re.findall(r"taskcell_(\w+)", ALERTS.read_text())) <= {name for name, *_ in samples}


def test_only_health_needs_no_token(fleet):
    with httpx.Client(base_url=f"{fleet.url}/v1", trust_env=False) as http:
        assert http.get("/health").json() == {"alive": True}
        assert http.get("/health/ready").json() == {
            "ready": True,
            "checks": {"database": True, "store": True},
        }
        assert http.get("/metrics").status_code == 401


def test_a_node_logs_json_and_names_a_token_only_by_its_id(fleet):
    token = fleet.client().create_token("scraper", "machine", scopes=["read"])
    with fleet.http(token.token) as http:
        assert http.get("/metrics", params={"token": token.token}).status_code == 200
        assert http.delete("/webhooks/abc").status_code == 403

    def requests():
        lines = [json.loads(line) for node in (*fleet.apis, *fleet.workers) for line in node.log.splitlines()]
        own = [line for line in lines if line.get("token_id") == token.id]
        return len(own) == 2 and own

    assert {(line["route"], line["status"], line["project"]) for line in eventually(requests)} == {
        ("/v1/metrics", 200, "default"),
        ("/v1/webhooks/{webhook}", 403, "default"),
    }
    assert token.token not in fleet.apis[0].log
