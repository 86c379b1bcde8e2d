"""Repositories that clients have sent."""

from sqlalchemy import JSON, BigInteger, Double
from sqlmodel import Field, SQLModel


class UploadRow(SQLModel, table=True):
    """Written after its object, and deleted before it."""

    __tablename__ = "upload"

    project: str = Field(primary_key=True)
    repo: str = Field(primary_key=True)
    key: str  # of its object; never used twice, so gc cannot delete a later upload of the same repository
    size: int = Field(sa_type=BigInteger)
    used: float = Field(sa_type=Double)
    made: float = Field(default=0, sa_type=Double, sa_column_kwargs={"server_default": "0"})
    parent: str | None = None  # the `repo` of the upload whose objects its bundle leaves out
    commits: list[str] | None = Field(default=None, sa_type=JSON)
