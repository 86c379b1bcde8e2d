"""The keys whose signatures the fleet stands by. Each method is one blocking transaction."""

import hashlib
import time

from sqlalchemy import Engine, update
from sqlmodel import Session, col, select

from taskcell.core.errors import TaskcellError
from taskcell.fleet.database import take_turn
from taskcell.fleet.tables.runs import FactRow, SigningKeyRow
from taskcell.proof.keys import PublicKey


class TrustedKeys:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._known: set[PublicKey] = set()

    def add(self, node: str, key: PublicKey) -> None:
        """Before the key signs anything. One that was withdrawn never comes back."""
        if key in self._known:
            return
        with Session(self._engine) as db, db.begin():
            take_turn(db.connection(), "keys")
            if (row := db.get(SigningKeyRow, key.id)) is None:
                db.add(SigningKeyRow(id=key.id, node=node, pem=key.pem.decode(), added=time.time()))
            elif row.withdrawn:
                raise TaskcellError(
                    "the fleet has withdrawn its trust in this node's signing key; run `taskcell key rotate`"
                )
        self._known.add(key)

    def of(self, node: str | None = None) -> dict[PublicKey, str]:
        """One node's or all, oldest first, each with its node."""
        query = select(SigningKeyRow).where(col(SigningKeyRow.withdrawn).is_(None))
        if node is not None:
            query = query.where(SigningKeyRow.node == node)
        with Session(self._engine) as db:
            rows = db.exec(query.order_by(col(SigningKeyRow.added)))
            return {PublicKey.from_pem(row.pem.encode()): row.node for row in rows}

    def pem(self) -> bytes:
        return b"".join(f"# {node}\n".encode() + key.pem for key, node in self.of().items())

    def withdraw(self, node: str) -> None:
        its = update(SigningKeyRow).where(
            col(SigningKeyRow.node) == node, col(SigningKeyRow.withdrawn).is_(None)
        )
        with self._engine.begin() as db:
            db.execute(its.values(withdrawn=time.time()))


def require_same_key(engine: Engine, derived: bytes) -> None:
    """A node with another fleet key could read no credentials and reach no peer, so it does not start."""
    fingerprint = hashlib.sha256(derived).hexdigest()
    with Session(engine) as db, db.begin():
        take_turn(db.connection(), "keys")
        if (first := db.get(FactRow, "fleet key")) is None:
            db.add(FactRow(name="fleet key", value=fingerprint))
        elif first.value != fingerprint:
            raise TaskcellError(
                "keys/fleet.key is not the key that this database was set up with; "
                "copy that file from another node, or from your backup"
            )
