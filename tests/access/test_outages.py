"""The real drivers, pointed at a port that this test holds and on which nothing listens."""

import socket
from unittest.mock import AsyncMock, Mock

import httpx
import pytest

from taskcell.core.home import Home
from taskcell.fleet.access.callers import Caller
from taskcell.fleet.access.tokens import Tokens
from taskcell.fleet.database import postgres_engine
from taskcell.fleet.storage.objects import BucketObjects
from taskcell.policy.operator import Place
from taskcell_api.server.app import create_app
from taskcell_api.server.guards.peers import authenticate_token
from tests.support.projects import refusal
from tests.support.records import SOMEONE, database
from tests.support.repos import git_bytes, make_repo

KNOWN = AsyncMock(return_value=Caller(SOMEONE, "default", "a test"))


@pytest.fixture
def nowhere():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


async def detail_of_503(backing, method, path, **options):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app(backing))) as http:
        response = await http.request(method, f"http://taskcell/v1{path}", **options)
    assert response.headers["retry-after"] == "1"
    return refusal(response, 503)


async def test_a_database_that_is_away_is_a_503_at_the_gate_and_in_a_route(nowhere):
    engine = postgres_engine(f"postgresql://tester:made-up@{nowhere}/fleet")
    for authenticate in (lambda request: authenticate_token(request, Tokens(engine)), KNOWN):
        backing = Mock(engine=engine, authenticate=authenticate)
        detail = await detail_of_503(backing, "GET", "/projects", headers={"Authorization": "Bearer x"})
        assert "database" in detail
        assert nowhere not in detail


async def test_a_bucket_that_is_away_is_a_503(nowhere, tmp_path, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "made-up")
    monkeypatch.setenv("no_proxy", "*")
    objects = BucketObjects(Place(bucket="fleet", endpoint=f"http://{nowhere}", region="us-east-1"))
    bundle = git_bytes(make_repo(tmp_path / "repo"), "bundle", "create", "-", "main")
    with database(tmp_path) as engine:
        backing = Mock(engine=engine, objects=objects, home=Home(tmp_path, tmp_path), authenticate=KNOWN)
        assert "s3://fleet" in await detail_of_503(backing, "POST", "/uploads", content=bundle)
