"""A project's own images."""

from sqlalchemy import JSON, BigInteger, Double
from sqlmodel import Field, SQLModel


class ImageRow(SQLModel, table=True):
    """An archive. Written after its object, and deleted before it."""

    __tablename__ = "image"

    project: str = Field(primary_key=True)
    reference: str = Field(primary_key=True)
    digest: str
    key: str  # of its object; never used twice, so gc cannot delete a later copy of the same file
    size: int = Field(sa_type=BigInteger)
    used: float = Field(sa_type=Double)


class ImageNameRow(SQLModel, table=True):
    """Made when a build is submitted. It has a `reference` and a `task` once one has succeeded."""

    __tablename__ = "image_name"

    project: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    owner: str
    builds: list[str] = Field(sa_type=JSON)  # the tasks that may still set it, oldest first
    changed: float = Field(default=0, sa_type=Double)
    reference: str | None = None
    task: str | None = None
