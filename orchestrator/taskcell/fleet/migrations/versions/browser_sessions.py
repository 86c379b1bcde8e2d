"""The console's sessions."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "browser_session",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("digest", sa.String, nullable=False),
        sa.Column("token", sa.String),
        sa.Column("principal", sa.JSON, nullable=False),
        sa.Column("evidence", sa.String, nullable=False),
        sa.Column("origin", sa.String, nullable=False),
        sa.Column("loopback", sa.Boolean, nullable=False),
        sa.Column("ciphertext", sa.LargeBinary),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
        sa.UniqueConstraint("digest", name="browser_session_digest"),
    )
