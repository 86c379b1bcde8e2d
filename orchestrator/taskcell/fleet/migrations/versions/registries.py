"""The registries that a project's members may take images from."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("project", sa.Column("images", sa.JSON, nullable=False, server_default="[]"))
