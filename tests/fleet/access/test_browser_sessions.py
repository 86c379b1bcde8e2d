"""How long a browser session lasts, whom it stands for, and what it leaves behind."""

import time

import pytest
from pydantic import SecretStr
from sqlmodel import Session, select

from taskcell.core.principal import Principal
from taskcell.fleet.access import browser_sessions
from taskcell.fleet.access.browser_sessions import BrowserSessions, Place, erase_ended_sessions
from taskcell.fleet.access.callers import Caller, Unauthenticated
from taskcell.fleet.access.tokens import Tokens
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.tables.access import BrowserSessionRow
from tests.support.records import database, files_holding

OWNER = Caller(Principal(name="ada", kind="machine"), "default", "local process 7 of uid 1000")
HERE = Place("http://127.0.0.1:8400", loopback=True)


@pytest.fixture
def engine(tmp_path):
    with database(tmp_path) as engine:
        yield engine


@pytest.fixture
def sessions(engine):
    return BrowserSessions(engine, Vault(bytes(32)))


def stored(engine):
    with Session(engine) as db:
        return len(db.exec(select(BrowserSessionRow)).all())


def test_a_session_is_what_its_maker_was_and_keeps_its_keys_hidden(sessions, tmp_path):
    code = sessions.invite(OWNER, HERE, {"A": SecretStr("made-up-key")}, {"HTTPS_PROXY": "http://p.test"})
    secret = sessions.redeem(code, 60)
    caller, place = sessions.authenticate("cookie", secret)
    assert (caller.principal, place) == (OWNER.principal, HERE)
    assert caller.at_prompt().evidence == f"browser session {caller.session}, from {OWNER.evidence}"
    assert caller.completing({"A": SecretStr("")}, None) == (caller.carried, {"HTTPS_PROXY": "http://p.test"})
    assert caller.completing({"A": SecretStr("own")}, {}) == ({"A": SecretStr("own")}, {})
    for hidden in (code, secret, "made-up-key", "p.test"):
        assert files_holding(tmp_path, hidden.encode()) == []
        assert hidden not in repr(caller)


def test_a_link_and_then_its_session_expire(sessions, engine, monkeypatch):
    code = sessions.invite(OWNER, HERE, {}, None)
    secret = sessions.redeem(sessions.invite(OWNER, HERE, {}, None), 1000)
    began = time.time()
    monkeypatch.setattr(time, "time", lambda: began + browser_sessions.LINK_SECONDS + 1)
    with pytest.raises(Unauthenticated, match="5 minutes old"):
        sessions.redeem(code, 60)
    erase_ended_sessions(engine)
    assert stored(engine) == 1
    sessions.authenticate("cookie", secret)
    monkeypatch.setattr(time, "time", lambda: began + 1001)
    with pytest.raises(Unauthenticated, match="has ended"):
        sessions.authenticate("cookie", secret)


def test_a_token_has_only_so_many_sessions_and_they_are_erased_when_it_falls(sessions, engine, monkeypatch):
    monkeypatch.setattr(browser_sessions, "MAX_SESSIONS", 2)
    tokens = Tokens(engine)
    holder = tokens.authenticate(tokens.bootstrap("ada", "a test").token)
    sessions.invite(OWNER, HERE, {}, None)
    oldest, _, newest = (sessions.invite(holder, HERE, {}, None) for _ in range(3))
    with pytest.raises(Unauthenticated):
        sessions.redeem(oldest, 60)
    secret = sessions.redeem(newest, 60)
    tokens.revoke(holder, holder.token)
    with pytest.raises(Unauthenticated, match="revoked"):
        sessions.authenticate("cookie", secret)
    assert stored(engine) == 3
    erase_ended_sessions(engine)
    assert stored(engine) == 1
