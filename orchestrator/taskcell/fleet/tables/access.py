"""Who may do what."""

from sqlalchemy import JSON, BigInteger, Double, Index, UniqueConstraint
from sqlmodel import Field, SQLModel

from taskcell.fleet.tables import Document


class ProjectRow(SQLModel, table=True):
    """Its columns after the name are the fields of `ProjectSettings`."""

    __tablename__ = "project"

    name: str = Field(primary_key=True)
    priority: int = 0  # higher first
    max_runs: int | None = None
    max_cpus: int | None = None
    max_memory: int | None = Field(default=None, sa_type=BigInteger)
    max_queued: int = 1000
    max_rate: int = 100
    separate_approver: bool = False
    stored_policies_only: bool = False
    repositories: list[str] = Field(default_factory=list, sa_type=JSON)
    images: list[str] = Field(default_factory=list, sa_type=JSON)
    model_urls: list[str] = Field(default_factory=list, sa_type=JSON)
    services: list[str] = Field(default_factory=list, sa_type=JSON)


class TokenRow(SQLModel, table=True):
    """Outlives its revocation, so that a token that a log names can still be looked up."""

    __tablename__ = "token"
    __table_args__ = (
        UniqueConstraint("digest", name="token_digest"),
        Index("token_by_age", "project", "created", "id"),
        Index("token_by_parent", "parent"),
    )

    id: str = Field(primary_key=True)
    digest: str  # SHA-256 of the token, in hex
    project: str
    principal: Document = Field(sa_type=JSON)
    made_by: Document = Field(sa_type=JSON)
    created: float = Field(sa_type=Double)
    expires: float = Field(sa_type=Double)
    revoked: float | None = Field(default=None, sa_type=Double)
    scopes: list[str] = Field(sa_type=JSON)
    parent: str | None = None
    makers: list[str] = Field(sa_type=JSON)
    delegate_of: str | None = None


class BrowserSessionRow(SQLModel, table=True):
    __tablename__ = "browser_session"
    __table_args__ = (UniqueConstraint("digest", name="browser_session_digest"),)

    id: str = Field(primary_key=True)
    digest: str  # of its link's code, and then of its cookie's secret
    token: str | None = None  # the id of the one that it stands on; None for a local server's owner
    principal: Document = Field(sa_type=JSON)  # with the evidence, of whoever asked for it
    evidence: str
    origin: str
    loopback: bool
    ciphertext: bytes | None = None  # the credentials and settings that it carries
    created: float = Field(sa_type=Double)
    expires: float = Field(sa_type=Double)


class SecretRow(SQLModel, table=True):
    __tablename__ = "secret"

    project: str = Field(primary_key=True, foreign_key="project.name")
    name: str = Field(primary_key=True)
    ciphertext: bytes
    hosts: list[str] = Field(sa_type=JSON)
    plaintext: bool
    stored_by: Document = Field(sa_type=JSON)
    stored: float = Field(sa_type=Double)


class LoanRow(SQLModel, table=True):
    """Where a task's copy of a stored secret may go, whatever becomes of the secret or the task's policy.

    It is written with its task, so no task holds a copy without one.
    """

    __tablename__ = "secret_loan"

    task: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    hosts: list[str] = Field(sa_type=JSON)
    plaintext: bool


class StoredPolicyRow(SQLModel, table=True):
    __tablename__ = "stored_policy"

    project: str = Field(primary_key=True, foreign_key="project.name")
    name: str = Field(primary_key=True)
    policy: Document = Field(sa_type=JSON)
    stored_by: Document = Field(sa_type=JSON)
    stored: float = Field(sa_type=Double)
