"""What the server answers. `bodies` has what it is sent."""

from datetime import datetime

from pydantic import ConfigDict, Field

from taskcell.core.approvals import Approval
from taskcell.core.principal import Principal
from taskcell.core.value import Value
from taskcell.fleet.access.callers import Scope
from taskcell.fleet.access.views import (
    CallerView,
    IssuedToken,
    ProjectPage,
    ProjectSettings,
    ProjectView,
    SecretPage,
    SecretView,
    StoredPolicy,
    StoredPolicyPage,
    TokenList,
    TokenView,
)
from taskcell.fleet.views import Accepted, PolicyView, SandboxView, State, TaskPage, TaskView

__all__ = [
    "Accepted",
    "ApprovalList",
    "CallerView",
    "ConsoleLink",
    "IssuedToken",
    "PolicyView",
    "Problem",
    "ProjectPage",
    "ProjectSettings",
    "ProjectView",
    "SandboxList",
    "SandboxView",
    "Scope",
    "SecretPage",
    "SecretView",
    "ServerInfo",
    "State",
    "StoredPolicy",
    "StoredPolicyPage",
    "TaskPage",
    "TaskView",
    "TokenList",
    "TokenView",
]

TOKEN_LIFETIME = 30 * 86400.0
CONSOLE_PORTS = range(1024, 65536)


class ConsoleLink(Value):
    url: str = Field(repr=False)  # it works once
    expires: datetime
    principal: Principal  # whom its session counts as
    carries: tuple[str, ...]  # the names of the credentials that its session holds


class SandboxList(Value):
    sandboxes: tuple[SandboxView, ...]


class ApprovalList(Value):
    approvals: tuple[Approval, ...]


class Problem(Value):
    """An RFC 9457 error. `detail` names the cause and the fix."""

    model_config = ConfigDict(extra="ignore")

    type: str = "about:blank"
    title: str
    status: int
    detail: str


class ServerInfo(Value):
    """Every version must be able to read this one, because it is how versions tell each other apart."""

    model_config = ConfigDict(extra="ignore")

    pid: int
    isolation: str
    max_runs: int
    code: str  # changes whenever the installed code does
    settings: str  # changes with the variables that a server reads only when it starts
    network: str = ""  # changes with its proxies, CAs and package indexes
    replaceable: bool  # whether a client can start its equal
