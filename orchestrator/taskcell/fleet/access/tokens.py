"""Bearer tokens. Each method is one blocking transaction.

A token is 256 random bits, so a plain hash keeps it as safe as a slow one would.
"""

import hashlib
import secrets
import time
from collections.abc import Collection
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Engine, func, tuple_, update
from sqlmodel import Session, col, select

from taskcell.core.errors import Conflict, NotFound
from taskcell.core.ids import new_id
from taskcell.core.principal import Principal
from taskcell.core.text import one_line
from taskcell.fleet.access.callers import DEFAULT_PROJECT, SCOPES, Caller, Forbidden, Scope, Unauthenticated
from taskcell.fleet.access.paging import page_of, unknown_cursor
from taskcell.fleet.access.projects import project_row
from taskcell.fleet.access.views import IssuedToken, Maker, TokenList, TokenView
from taskcell.fleet.batching import Shared
from taskcell.fleet.tables.access import ProjectRow, TokenRow

MAX_TOKENS = 1000  # in force, in one project
MAX_CHAIN = 16  # tokens, each made with the one before
LONGEST_LIFE = 366 * 86400.0

_PREFIX = "taskcell_"  # lets a secret scanner know one
_EVIDENCE_LIMIT = 500  # a token that was made with a token quotes that one's evidence
_FIX = "put another in TASKCELL_TOKEN, from `taskcell token create` or from an admin"


class Tokens:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.callers = Shared(self.authenticate)  # by token, for a request that is waiting

    def bootstrap(self, name: str, evidence: str) -> IssuedToken:
        """An admin's token, for whoever has the database itself. It has no parent to fall with."""
        person = Principal(name=name, kind="person")
        return self.create(Caller(person, DEFAULT_PROJECT, evidence), person, LONGEST_LIFE, SCOPES)

    def create(
        self,
        caller: Caller,
        principal: Principal,
        lifetime: float,
        scopes: Collection[Scope] | None = None,
        project: str | None = None,
    ) -> IssuedToken:
        """A token is never more than its maker: in kind, project, scopes or lifetime."""
        _require_entitled(caller, principal)
        secret, now = _PREFIX + secrets.token_urlsafe(32), time.time()
        row = TokenRow(
            id=new_id(),
            digest=_digest(secret),
            project=caller.project_named(project),
            principal=principal.model_dump(mode="json"),
            made_by=Maker(principal=caller.principal, evidence=caller.evidence).model_dump(mode="json"),
            created=now,
            expires=now + lifetime,
            scopes=list(_granted(caller, scopes, project)),
            parent=caller.token,
            makers=[*caller.makers, caller.principal.name],
            delegate_of=None if caller.is_admin else caller.member,
        )
        in_force = select(func.count()).where(
            TokenRow.project == row.project, col(TokenRow.revoked).is_(None), TokenRow.expires > now
        )
        with Session(self._engine) as db, db.begin():
            project_row(db, row.project)
            if db.exec(in_force).one() >= MAX_TOKENS:
                raise Conflict(f"{MAX_TOKENS} tokens are in force already; revoke some")
            if caller.token is not None:
                # A write, so that a revocation either comes before it or waits and then finds the child.
                db.exec(update(TokenRow).where(col(TokenRow.id) == caller.token).values(id=TokenRow.id))
                parent = db.get_one(TokenRow, caller.token)
                _require_active(_view(parent))
                row.expires = min(row.expires, parent.expires)
            db.add(row)
            return IssuedToken(**dict(_view(row)), token=secret)

    def page(self, project: str, cursor: str | None, limit: int) -> TokenList:
        query = select(TokenRow).where(TokenRow.project == project)
        with Session(self._engine) as db:
            project_row(db, project)
            if cursor is not None:
                last = db.get(TokenRow, cursor)
                if last is None or last.project != project:
                    raise unknown_cursor()
                query = query.where(tuple_(col(TokenRow.created), col(TokenRow.id)) < (last.created, last.id))
            query = query.order_by(col(TokenRow.created).desc(), col(TokenRow.id).desc())
            rows, following = page_of(db.exec(query.limit(limit + 1)).all(), limit, lambda row: row.id)
        return TokenList(tokens=tuple(map(_view, rows)), next=following)

    def revoke(self, caller: Caller, token: str) -> TokenView:
        """With every token that descends from it. A member revokes only its own, and those descendants."""
        with Session(self._engine) as db, db.begin():
            row = db.get(TokenRow, token)
            if row is None or not (caller.is_admin or row.project == caller.project):
                raise NotFound("there is no token with that id; `taskcell token list` shows the ids")
            if not (caller.is_admin or _descends(db, row, caller.token)):
                raise Forbidden(f"token {row.id} was not made with this one; ask an admin to revoke it")
            generation, now = [row.id], time.time()
            while generation:
                standing = update(TokenRow).where(col(TokenRow.revoked).is_(None))
                db.exec(standing.where(col(TokenRow.id).in_(generation)).values(revoked=now))
                children = select(TokenRow.id).where(
                    col(TokenRow.parent).in_(generation),
                    col(TokenRow.revoked).is_(None),
                    TokenRow.expires > now,
                )
                generation = [*db.exec(children)]
            db.refresh(row)
            return _view(row)

    def authenticate(self, secret: str) -> Caller:
        return self._caller(col(TokenRow.digest) == _digest(secret))

    def holder(self, token: str) -> Caller:
        """By its id, for a browser session that stands on it."""
        return self._caller(col(TokenRow.id) == token)

    def _caller(self, which: ColumnElement[bool]) -> Caller:
        query = select(TokenRow, ProjectRow.max_rate).where(which, TokenRow.project == ProjectRow.name)
        with Session(self._engine) as db:
            found = db.exec(query).first()
        if found is None:
            raise Unauthenticated(f"this server does not know that token; {_FIX}")
        row, max_rate = found
        view = _view(row)
        _require_active(view)
        maker = view.made_by.principal
        evidence = f"token {view.id}, made by {maker.name}, a {maker.kind}, with {view.made_by.evidence}"
        return Caller(
            view.principal,
            view.project,
            one_line(evidence, _EVIDENCE_LIMIT),
            token=view.id,
            scopes=view.scopes,
            makers=tuple(row.makers or [maker.name]),  # a token from before scopes knows only the last
            delegate_of=row.delegate_of,
            max_rate=max_rate,
        )

    def members_behind(self, project: str, name: str) -> set[str]:
        """That name, and each member who has ever made a token in it."""
        query = select(TokenRow.delegate_of).where(
            TokenRow.project == project, col(TokenRow.principal)["name"].as_string() == name
        )
        with Session(self._engine) as db:
            return {name, *filter(None, db.exec(query.distinct()))}


def _require_entitled(caller: Caller, principal: Principal) -> None:
    if principal.kind == "person" and caller.principal.kind != "person":
        raise Forbidden(
            f"only a person can make a person's token, and this request came from {caller.evidence}; "
            "run the command on a terminal with no machine's token in TASKCELL_TOKEN"
        )
    if principal.kind == "person" and principal != caller.principal and not caller.is_admin:
        raise Forbidden(
            f"only an admin can make a token for another person; name it {caller.principal.name}, "
            "or make a machine's"
        )
    if len(caller.makers) >= MAX_CHAIN:
        raise Conflict(f"this token is the last of a chain of {MAX_CHAIN}; use one nearer its start")


def _granted(caller: Caller, wanted: Collection[Scope] | None, project: str | None) -> tuple[Scope, ...]:
    """Admin is given only when asked for, except by a local server's owner, whom the token stands for."""
    if wanted is None:
        stand_in = caller.token is None and project is None
        wanted = [scope for scope in caller.scopes if stand_in or scope != "admin"]
    if lacking := [scope for scope in wanted if scope not in caller.scopes]:
        raise Forbidden(f"this token lacks the scope {lacking[0]}, so it cannot give it; ask an admin")
    return tuple(scope for scope in SCOPES if scope in wanted or "admin" in wanted)


def _descends(db: Session, row: TokenRow, ancestor: str | None) -> bool:
    while row.id != ancestor and row.parent is not None:
        row = db.get_one(TokenRow, row.parent)
    return row.id == ancestor


def _require_active(view: TokenView) -> None:
    if view.state != "active":
        raise Unauthenticated(f"token {view.id} is {view.state}; {_FIX}")


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _view(row: TokenRow) -> TokenView:
    return TokenView(
        id=row.id,
        project=row.project,
        principal=Principal.model_validate(row.principal),
        scopes=tuple(scope for scope in SCOPES if scope in row.scopes),
        made_by=Maker.model_validate(row.made_by),
        parent=row.parent,
        created=datetime.fromtimestamp(row.created, UTC),
        expires=datetime.fromtimestamp(row.expires, UTC),
        state="revoked" if row.revoked else "expired" if row.expires <= time.time() else "active",
    )
