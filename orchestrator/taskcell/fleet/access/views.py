"""What the API shows of projects, tokens and what they store. Clients import this: it needs no database."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from taskcell.core.errors import BadInput
from taskcell.core.images import image_prefix
from taskcell.core.principal import Principal
from taskcell.core.remote import Remote
from taskcell.core.shell import VARIABLE_NAME
from taskcell.core.task import Line, OneOrMany, TaskSpec
from taskcell.core.units import MIB, TIB, Size
from taskcell.core.value import Value
from taskcell.fleet.access.callers import Scope
from taskcell.policy.document import Policy
from taskcell.policy.network import Service

NAME = r"^[a-z0-9][a-z0-9_-]{0,62}$"  # of a project or a stored policy
SECRET_NAME = f"^{VARIABLE_NAME}$"


def _repository_prefix(text: str) -> str:
    """In the form that a task's repository is compared in."""
    stem, below = text.strip().rstrip("/").removesuffix(".git"), "/owner/name"
    with suppress(BadInput):
        if (url := Remote.parse(stem + below).url).endswith(below) and "://" in stem:
            return url.removesuffix(below)
    raise ValueError("write https://HOST, https://HOST/OWNER or https://HOST/OWNER/NAME")


def _model_url(url: str) -> str:
    try:
        return str(TaskSpec(repo="/", command="true", model_url=url).model_url)
    except ValueError:
        raise ValueError("write an http or https URL with no login, query or fragment") from None


Name = Annotated[str, Field(pattern=NAME)]
Priority = Annotated[int, Field(ge=-100, le=100, strict=True)]
_Count = Annotated[int, Field(ge=1, le=1_000_000, strict=True)]
_Many = Field(max_length=200)


class ProjectSettings(Value):
    """A quota counts what the project's runs hold at one time. None sets no quota."""

    model_config = ConfigDict(defer_build=False)

    priority: Priority = 0  # higher first
    max_runs: _Count | None = None
    max_cpus: _Count | None = None
    max_memory: Annotated[Size, Field(ge=256 * MIB, le=1024 * TIB)] | None = None
    max_queued: _Count = 1000
    max_rate: _Count = 100  # requests a second, from one member to one API node
    separate_approver: bool = False
    stored_policies_only: bool = False
    repositories: Annotated[
        tuple[Annotated[Line, AfterValidator(_repository_prefix)], ...], _Many, OneOrMany
    ] = ()
    images: Annotated[tuple[Annotated[Line, AfterValidator(image_prefix)], ...], _Many, OneOrMany] = ()
    model_urls: Annotated[tuple[Annotated[Line, AfterValidator(_model_url)], ...], _Many, OneOrMany] = ()
    services: Annotated[tuple[Service, ...], _Many, OneOrMany] = ()


class ProjectView(Value):
    name: str
    settings: ProjectSettings


class ProjectPage(Value):
    """By name. `next` is the cursor of the following page, if there is one."""

    projects: tuple[ProjectView, ...]
    next: str | None = None


class SecretView(Value):
    """All that can be read of a stored secret."""

    name: str
    project: str
    hosts: tuple[str, ...]
    plaintext: bool  # it may also go to them over http
    stored_by: Principal
    stored: datetime


class SecretPage(Value):
    secrets: tuple[SecretView, ...]
    next: str | None = None


class StoredPolicy(Value):
    name: str
    project: str
    policy: Policy
    stored_by: Principal
    stored: datetime


class StoredPolicyPage(Value):
    policies: tuple[StoredPolicy, ...]
    next: str | None = None


class Maker(Value):
    principal: Principal
    evidence: str  # what the principal's kind rested on


class TokenView(Value):
    id: str  # names the token in logs, and is no secret
    project: str
    principal: Principal
    scopes: tuple[Scope, ...]
    made_by: Maker
    parent: str | None  # the token that it was made with
    created: datetime
    expires: datetime
    state: Literal["active", "expired", "revoked"]


class IssuedToken(TokenView):
    token: str = Field(repr=False)


class TokenList(Value):
    """Newest first."""

    tokens: tuple[TokenView, ...]
    next: str | None = None


class CallerView(Value):
    principal: Principal
    project: str
    scopes: tuple[Scope, ...]
    token: str | None  # its id
