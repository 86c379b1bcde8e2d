"""A project's stored secrets. Each method is one blocking transaction."""

import json
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import SecretStr
from sqlalchemy import Engine
from sqlmodel import Session, col, select

from taskcell.core.errors import Conflict, NotFound, TaskcellError
from taskcell.core.principal import Principal
from taskcell.fleet.access.destinations import Binding
from taskcell.fleet.access.named_rows import page_by_name, put_row
from taskcell.fleet.access.projects import project_row
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.access.views import SecretPage, SecretView
from taskcell.fleet.database import forget_deleted_rows
from taskcell.fleet.tables.access import LoanRow, SecretRow

MAX_SECRETS = 200  # in one project


@dataclass(frozen=True)
class StoredSecret:
    value: SecretStr
    binding: Binding


class Secrets:
    def __init__(self, engine: Engine, vault: Vault) -> None:
        self._engine = engine
        self._vault = vault

    def put(self, project: str, name: str, secret: StoredSecret, by: Principal) -> SecretView:
        """Hosts are only ever set together with a value, so nobody can redirect one that they do not know."""
        ciphertext = self._vault.encrypt(_label(project, name, secret.binding), {name: secret.value})
        assert ciphertext is not None
        row = SecretRow(
            project=project,
            name=name,
            ciphertext=ciphertext,
            hosts=list(secret.binding.hosts),
            plaintext=secret.binding.plaintext,
            stored_by=by.model_dump(mode="json"),
            stored=time.time(),
        )
        with Session(self._engine) as db, db.begin():
            view = _view(put_row(db, row, MAX_SECRETS, "secrets"))
        forget_deleted_rows(self._engine)
        return view

    def page(self, project: str, cursor: str | None, limit: int) -> SecretPage:
        with Session(self._engine) as db:
            rows, following = page_by_name(db, SecretRow, project, cursor, limit)
        return SecretPage(secrets=tuple(map(_view, rows)), next=following)

    def remove(self, project: str, name: str) -> SecretView:
        with Session(self._engine) as db, db.begin():
            project_row(db, project, lock=True)
            if (row := db.get(SecretRow, (project, name))) is None:
                raise NotFound(
                    f"project {project} has no such secret; `taskcell secret list` shows the names"
                )
            db.delete(row)
            view = _view(row)
        forget_deleted_rows(self._engine)
        return view

    def open(self, project: str, names: Collection[str]) -> dict[str, StoredSecret]:
        """Those of the names that are stored. For the host's own use: no route returns a value."""
        query = select(SecretRow).where(SecretRow.project == project, col(SecretRow.name).in_(names))
        with Session(self._engine) as db:
            return {row.name: self._decrypted(row) for row in db.exec(query)}

    def loans(self, task: str) -> dict[str, Binding]:
        with Session(self._engine) as db:
            rows: Sequence[LoanRow] = db.exec(select(LoanRow).where(LoanRow.task == task)).all()
        return {row.name: Binding(tuple(row.hosts), row.plaintext) for row in rows}

    def _decrypted(self, row: SecretRow) -> StoredSecret:
        binding = Binding(tuple(row.hosts), row.plaintext)
        try:
            values = self._vault.decrypt(_label(row.project, row.name, binding), row.ciphertext)
        except TaskcellError:
            raise Conflict(
                f"the stored secret {row.name} does not decrypt: its record was edited, or the server's key "
                "has changed; have an admin store it again"
            ) from None
        return StoredSecret(values[row.name], binding)


def _label(project: str, name: str, binding: Binding) -> str:
    """Authenticated with the value, so that editing the database cannot move or redirect a secret."""
    return json.dumps(["secret", project, name, binding.hosts, binding.plaintext])


def _view(row: SecretRow) -> SecretView:
    return SecretView(
        name=row.name,
        project=row.project,
        hosts=tuple(row.hosts),
        plaintext=row.plaintext,
        stored_by=Principal.model_validate(row.stored_by),
        stored=datetime.fromtimestamp(row.stored, UTC),
    )
