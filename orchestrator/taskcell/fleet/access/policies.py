"""A project's named policies. Each method is one blocking transaction."""

import time
from datetime import UTC, datetime

from sqlalchemy import Engine
from sqlmodel import Session

from taskcell.core.errors import NotFound
from taskcell.core.principal import Principal
from taskcell.fleet.access.named_rows import page_by_name, put_row
from taskcell.fleet.access.projects import project_row
from taskcell.fleet.access.views import StoredPolicy, StoredPolicyPage
from taskcell.fleet.tables.access import StoredPolicyRow
from taskcell.policy.document import Policy

MAX_POLICIES = 200  # in one project


class StoredPolicies:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def put(self, project: str, name: str, policy: Policy, by: Principal) -> StoredPolicy:
        """Tasks that were submitted with an earlier one keep that."""
        row = StoredPolicyRow(
            project=project,
            name=name,
            policy=policy.model_dump(mode="json"),
            stored_by=by.model_dump(mode="json"),
            stored=time.time(),
        )
        with Session(self._engine) as db, db.begin():
            return _view(put_row(db, row, MAX_POLICIES, "stored policies"))

    def get(self, project: str, name: str) -> StoredPolicy:
        with Session(self._engine) as db:
            return _view(_row(db, project, name))

    def page(self, project: str, cursor: str | None, limit: int) -> StoredPolicyPage:
        with Session(self._engine) as db:
            rows, following = page_by_name(db, StoredPolicyRow, project, cursor, limit)
        return StoredPolicyPage(policies=tuple(map(_view, rows)), next=following)

    def remove(self, project: str, name: str) -> StoredPolicy:
        with Session(self._engine) as db, db.begin():
            project_row(db, project, lock=True)
            db.delete(row := _row(db, project, name))
            return _view(row)


def _row(db: Session, project: str, name: str) -> StoredPolicyRow:
    if row := db.get(StoredPolicyRow, (project, name)):
        return row
    raise NotFound(f"project {project} has no stored policy {name}; `taskcell policy list` shows the names")


def _view(row: StoredPolicyRow) -> StoredPolicy:
    return StoredPolicy(
        name=row.name,
        project=row.project,
        policy=Policy.model_validate(row.policy),
        stored_by=Principal.model_validate(row.stored_by),
        stored=datetime.fromtimestamp(row.stored, UTC),
    )
