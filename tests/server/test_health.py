"""Readiness and the count of requests: the real routes and middleware, with checks that a test controls."""

import asyncio
import logging
from types import SimpleNamespace

import httpx
import pytest
from fastapi import FastAPI

from taskcell_api.server.routes import health
from taskcell_api.server.traffic import watch_traffic

TROUBLE = "cannot reach db.internal:5432"


def node_with(ready):
    app = FastAPI()
    app.state.backing = SimpleNamespace(ready=ready)
    app.include_router(health.router, prefix="/v1")
    watch_traffic(app)
    transport = httpx.ASGITransport(app, raise_app_exceptions=False)
    return app, httpx.AsyncClient(transport=transport, base_url="http://node/v1")


async def test_a_failing_check_is_named_and_its_cause_is_only_logged_once(monkeypatch, caplog):
    monkeypatch.setattr(health, "_SHARED", 0)
    troubles = {"database": TROUBLE, "bucket": None}

    async def ready():
        return troubles

    _, http = node_with(ready)
    for _ in range(2):
        answer = await http.get("/health/ready")
        assert answer.status_code == 503
        assert answer.json() == {"ready": False, "checks": {"database": False, "bucket": True}}
    assert caplog.text.count(TROUBLE) == 1
    assert (await http.get("/health")).status_code == 200
    troubles["database"] = None
    assert (await http.get("/health/ready")).status_code == 200


async def test_a_flood_costs_one_look(monkeypatch):
    monkeypatch.setattr(health, "_SHARED", 600)
    looks = []

    async def ready():
        looks.append(await asyncio.sleep(0.01))
        return {"database": None}

    _, http = node_with(ready)
    for _ in range(2):
        answers = await asyncio.gather(*(http.get("/health/ready") for _ in range(50)))
        assert {answer.status_code for answer in answers} == {200}
    assert len(looks) == 1


async def test_checks_that_hang_or_raise_mean_not_ready_and_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(health, "_SHARED", 0)
    monkeypatch.setattr(health, "PATIENCE", 0.01)
    looks, gone = [], asyncio.Event()

    async def ready():
        looks.append(None)
        await gone.wait()
        raise OSError(TROUBLE)

    _, http = node_with(ready)
    answers = [await http.get("/health/ready") for _ in range(3)]
    assert len(looks) == 1
    gone.set()
    answers.append(await http.get("/health/ready"))
    assert {(answer.status_code, answer.text) for answer in answers} == {
        (503, '{"ready":false,"checks":{"checks":false}}')
    }


@pytest.mark.parametrize(
    ("method", "path", "labels"),
    [
        ("GET", "/things/{}?token={}", ("GET", "/v1/things/{thing}", "500")),
        ("GET", "/{}/{}", ("GET", "unmatched", "404")),
        ("BREW{}", "/things/{}", ("other", "/v1/things/{thing}", "405")),
    ],
)
async def test_nothing_that_a_caller_chose_becomes_a_label_or_a_log_line(method, path, labels, caplog):
    caplog.set_level(logging.INFO, "request")
    app, http = node_with(None)
    app.get("/v1/things/{thing}")(lambda thing: 1 / 0)
    for word in ("CHOSEN", "CHOSENTOO"):
        await http.request(method.format(word), path.format(word, word))
    named = dict(zip(("method", "route", "status"), labels, strict=True))
    assert app.state.node_metrics.get_sample_value("taskcell_http_requests_total", named) == 2
    assert [record.getMessage() for record in caplog.records] == [" ".join(labels)] * 2
    assert "CHOSEN" not in str([record.fields for record in caplog.records])
