"""Attempts side by side, and the digest of each task's request."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("task", sa.Column("begun", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("task", sa.Column("request", sa.String))
    op.add_column("run", sa.Column("slot", sa.Integer))
    op.add_column("run", sa.Column("held", sa.Boolean, nullable=False, server_default=sa.false()))
