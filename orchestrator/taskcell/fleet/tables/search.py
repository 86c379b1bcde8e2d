"""The text of finished runs.

The migration indexes `words` as `passage_words`: on PostgreSQL by GIN, and on SQLite by an FTS5 table.
"""

from sqlalchemy import BigInteger, Column, Integer, Text
from sqlalchemy.dialects.postgresql import TSVECTOR
from sqlmodel import Field, SQLModel


class IndexedRow(SQLModel, table=True):
    """A run whose passages are all there."""

    __tablename__ = "indexed_run"

    run: str = Field(primary_key=True, foreign_key="run.id")


class PassageRow(SQLModel, table=True):
    """Never changed. Within a run, a lower id makes a better snippet."""

    __tablename__ = "passage"

    id: int | None = Field(sa_column=Column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True))
    run: str = Field(foreign_key="run.id", index=True)
    kind: str
    seq: int | None
    text: str
    words: str = Field(sa_column=Column(Text().with_variant(TSVECTOR(), "postgresql"), nullable=False))
