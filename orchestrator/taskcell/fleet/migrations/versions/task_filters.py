"""What a list of tasks is narrowed by, copied out of each task's documents."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("task", sa.Column("repository", sa.String, nullable=False, server_default=""))
    op.add_column("task", sa.Column("submitter", sa.String, nullable=False, server_default=""))
    op.add_column("task", sa.Column("follows", sa.String))

    documents = sa.column("base", sa.JSON), sa.column("principal", sa.JSON)
    task = sa.table("task", *documents, *map(sa.column, ("repository", "submitter", "follows")))
    kind, parent = (task.c.base[("lineage", "parent", key)].as_string() for key in ("kind", "task"))
    op.execute(
        task.update().values(
            repository=sa.func.substr(task.c.base["repository"].as_string(), 1, 500),
            submitter=task.c.principal["name"].as_string(),
            follows=sa.case((kind != "replay", parent)),
        )
    )

    op.create_index("task_by_submitter", "task", ["project", "submitter", "created", "id"])
    op.create_index("task_by_repository", "task", ["project", "repository", "created", "id"])
    op.create_index("ix_task_follows", "task", ["follows"])
