"""The console's sessions. Each method is one blocking transaction.

A session starts as a link's code. Redeeming that swaps it for a cookie's secret, so a link works once. Both
are 256 random bits, and only their digests are stored. A session keeps no rights of its own: its token is
looked up at every request.
"""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from pydantic import SecretStr
from sqlalchemy import Engine, delete, or_, update
from sqlmodel import Session, col, select

from taskcell.core.errors import TaskcellError
from taskcell.core.ids import new_id
from taskcell.core.principal import Principal
from taskcell.fleet.access.callers import DEFAULT_PROJECT, Caller, Unauthenticated
from taskcell.fleet.access.tokens import Tokens
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.database import persist
from taskcell.fleet.environment import packed, separated
from taskcell.fleet.tables.access import BrowserSessionRow as Row
from taskcell.fleet.tables.access import TokenRow

LINK_SECONDS = 300
SESSION_SECONDS = 12 * 3600
KEYLESS_SECONDS = 7 * 86400  # for a sign-in with a token, which carries no keys
MAX_SESSIONS = 100  # of one token, links included; the oldest makes way

Proof = Literal["link", "cookie"]

_ERASE_EVERY = 60.0  # seconds
_ENDED: dict[Proof, str] = {
    "link": f"this link has been used, or is over {LINK_SECONDS // 60} minutes old; "
    "`taskcell console` makes a new one",
    "cookie": "this browser's session has ended; sign in again",
}


@dataclass(frozen=True)
class Place:
    """Where a session's pages are served."""

    origin: str  # as a browser writes it
    loopback: bool  # it is a local server's console port, and the session is good nowhere else


class BrowserSessions:
    def __init__(self, engine: Engine, vault: Vault) -> None:
        self._engine = engine
        self._vault = vault

    def invite(
        self,
        caller: Caller,
        place: Place,
        credentials: Mapping[str, SecretStr],
        settings: Mapping[str, str] | None,
    ) -> str:
        """A link's code."""
        assert caller.token is not None or place.loopback
        session, code, now = new_id(), secrets.token_urlsafe(32), time.time()
        row = Row(
            id=session,
            digest=_digest("link", code),
            token=caller.token,
            principal=caller.principal.model_dump(mode="json"),
            evidence=caller.evidence,
            origin=place.origin,
            loopback=place.loopback,
            ciphertext=self._vault.encrypt(_label(session), packed(credentials, settings)),
            created=now,
            expires=now + LINK_SECONDS,
        )
        own = select(Row.id).where(Row.token == caller.token).order_by(col(Row.created).desc())
        with Session(self._engine) as db, db.begin():
            db.exec(delete(Row).where(col(Row.id).in_(own.offset(MAX_SESSIONS - 1))))
            db.add(row)
        return code

    def redeem(self, code: str, seconds: float) -> str:
        """A cookie's secret. Of two who race for one link, one gets it."""
        secret, now = secrets.token_urlsafe(32), time.time()
        unused = update(Row).where(col(Row.digest) == _digest("link", code), col(Row.expires) > now)
        with Session(self._engine) as db, db.begin():
            if not db.exec(unused.values(digest=_digest("cookie", secret), expires=now + seconds)).rowcount:
                raise Unauthenticated(_ENDED["link"])
        return secret

    def authenticate(self, proof: Proof, secret: str) -> tuple[Caller, Place]:
        query = select(Row).where(Row.digest == _digest(proof, secret), Row.expires > time.time())
        with Session(self._engine) as db:
            row = db.exec(query).first()
        if row is None:
            raise Unauthenticated(_ENDED[proof])
        caller = self._behind(row)
        try:
            carried, settings = separated(self._vault.decrypt(_label(row.id), row.ciphertext))
        except TaskcellError:  # the home's key has been replaced
            raise Unauthenticated(_ENDED[proof]) from None
        evidence = f"browser session {row.id}, from {caller.evidence}"
        caller = replace(caller, evidence=evidence, session=row.id, carried=carried, settings=settings)
        return caller, Place(row.origin, row.loopback)

    def end(self, session: str) -> None:
        with self._engine.begin() as db:
            db.execute(delete(Row).where(col(Row.id) == session))

    def _behind(self, row: Row) -> Caller:
        if row.token is None:
            return Caller(Principal.model_validate(row.principal), DEFAULT_PROJECT, row.evidence)
        try:
            return Tokens(self._engine).holder(row.token)
        except Unauthenticated:
            raise Unauthenticated(
                f"token {row.token}, which this session stands on, has expired or been revoked; "
                "sign in with another"
            ) from None


@contextmanager
def erasing_ended_sessions(engine: Engine) -> Iterator[None]:
    """They open nothing, but still hold keys. It needs a running event loop."""

    async def for_ever() -> None:
        while True:
            await asyncio.sleep(_ERASE_EVERY)
            await persist(partial(erase_ended_sessions, engine))

    erasing = asyncio.create_task(for_ever())
    try:
        yield
    finally:
        erasing.cancel()


def erase_ended_sessions(engine: Engine) -> None:
    now = time.time()
    fallen = select(TokenRow.id).where(
        TokenRow.id == Row.token, or_(col(TokenRow.revoked).is_not(None), col(TokenRow.expires) <= now)
    )
    with engine.begin() as db:
        db.execute(delete(Row).where(or_(col(Row.expires) <= now, fallen.exists())))


def erase_loopback_sessions(engine: Engine) -> None:
    """Once their ports have closed, anyone may listen there and be sent their cookies."""
    with engine.begin() as db:
        db.execute(delete(Row).where(col(Row.loopback)))


def _digest(proof: Proof, secret: str) -> str:
    return hashlib.sha256(f"{proof} {secret}".encode(errors="replace")).hexdigest()


def _label(session: str) -> str:
    return f"browser session {session}"  # which no task's id can be
