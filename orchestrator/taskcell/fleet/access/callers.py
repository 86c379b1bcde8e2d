"""Who is asking, and what that belief rests on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import SecretStr

from taskcell.core.errors import NotFound, TaskcellError
from taskcell.core.principal import Principal

Scope = Literal["submit", "approve", "read", "admin"]

SCOPES: tuple[Scope, ...] = ("submit", "approve", "read", "admin")
DEFAULT_PROJECT = "default"


class Unauthenticated(TaskcellError):
    """The caller's token is unknown, expired or revoked."""


class Forbidden(TaskcellError):
    """The caller is known, and may not do this."""


@dataclass(frozen=True)
class Caller:
    """One with no token is the server's own user, on its socket or at its database."""

    principal: Principal
    project: str
    evidence: str  # for the log: only what the server saw by itself
    token: str | None = None  # the id of the token that it presented
    terminal: str | None = None  # the controlling terminal, if the calling process is in its foreground
    scopes: tuple[Scope, ...] = SCOPES  # admin comes with all the others
    makers: tuple[str, ...] = ()  # the names of whoever made its token, and that one's, and so on
    delegate_of: str | None = None  # the member whose token its own descends from
    max_rate: int | None = None  # requests a second
    session: str | None = None  # the id of the browser session that it came with
    carried: Mapping[str, SecretStr] = field(default_factory=dict, compare=False)  # that session's keys
    settings: Mapping[str, str] | None = field(default=None, repr=False, compare=False)  # and its network's

    @property
    def is_admin(self) -> bool:
        return "admin" in self.scopes

    @property
    def member(self) -> str:
        """The name that an admin gave, which no token that a member makes can shed."""
        return self.delegate_of or self.principal.name

    def project_named(self, project: str | None) -> str:
        """Its own, unless it is an admin and names another."""
        if project not in (None, self.project) and not self.is_admin:
            raise NotFound(f"this token knows no project {project}; it belongs to {self.project}")
        return project or self.project

    def completing(
        self, credentials: Mapping[str, SecretStr], settings: Mapping[str, str] | None
    ) -> tuple[Mapping[str, SecretStr], Mapping[str, str] | None]:
        """A request's own, with its session's where it has none."""
        own = {name: key for name, key in credentials.items() if key or name not in self.carried}
        return {**self.carried, **own}, self.settings if settings is None else settings

    def at_prompt(self, said: str = "it asked at a prompt") -> "Caller":
        """The same caller, once it says that a person is there. A token's kind is not open to claims."""
        if self.token is not None or self.session is not None:
            return self
        claim = f"{self.evidence}, which said that {said}"
        if self.terminal is None:
            return replace(self, evidence=f"{claim}, but was in the foreground of no terminal")
        return replace(
            self,
            principal=Principal(name=self.principal.name, kind="person"),
            evidence=f"{claim}, and was in the foreground of terminal {self.terminal}",
        )
