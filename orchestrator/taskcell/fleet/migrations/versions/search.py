"""The search index. It starts empty, and the nodes fill it from the bundles."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import TSVECTOR

revision = "0008"
down_revision = "0007"

# The ascii tokenizer splits the words at their spaces, and changes none of them.
_FTS5 = (
    "CREATE VIRTUAL TABLE passage_words USING fts5(words, content=passage, content_rowid=id, tokenize=ascii)",
    """CREATE TRIGGER passage_added AFTER INSERT ON passage BEGIN
        INSERT INTO passage_words (rowid, words) VALUES (new.id, new.words);
    END""",
    """CREATE TRIGGER passage_removed AFTER DELETE ON passage BEGIN
        INSERT INTO passage_words (passage_words, rowid, words) VALUES ('delete', old.id, old.words);
    END""",
)


def upgrade() -> None:
    op.create_table("indexed_run", sa.Column("run", sa.String, sa.ForeignKey("run.id"), primary_key=True))
    op.create_table(
        "passage",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("run", sa.String, sa.ForeignKey("run.id"), nullable=False, index=True),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("seq", sa.Integer),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("words", sa.Text().with_variant(TSVECTOR(), "postgresql"), nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        for statement in _FTS5:
            op.execute(statement)
    else:
        op.create_index("passage_words", "passage", ["words"], postgresql_using="gin")
