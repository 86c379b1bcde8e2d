"""Uploads that build on earlier ones."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("upload", sa.Column("made", sa.Double, nullable=False, server_default="0"))
    op.add_column("upload", sa.Column("parent", sa.String))
    op.add_column("upload", sa.Column("commits", sa.JSON))
