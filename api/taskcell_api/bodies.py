"""The bodies of requests. Their models are built at import, so a command that checks none leaves this out."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, SecretStr, model_validator

from taskcell.core.approvals import Channel, Choice
from taskcell.core.principal import plain_name
from taskcell.core.shell import VARIABLE_NAME
from taskcell.core.task import Line, OneOrMany, TaskSpec
from taskcell.core.units import Duration
from taskcell.core.value import Value
from taskcell.fleet.access.callers import Caller, Scope
from taskcell.fleet.access.views import Name, Priority
from taskcell.policy.document import Policy
from taskcell.policy.network import SecretHost
from taskcell_api.wire import CONSOLE_PORTS, TOKEN_LIFETIME

Variable = Annotated[str, Field(pattern=f"^{VARIABLE_NAME}$")]
Credential = Annotated[SecretStr, Field(max_length=8192)]
SettingName = Annotated[str, Field(pattern=r"^[^=\x00]{1,512}$")]
SettingValue = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=32_768)]
Credentials = Annotated[dict[Variable, Credential], Field(max_length=64)]
Settings = Annotated[dict[SettingName, SettingValue], Field(max_length=256)]

ORIGIN = r"^https?://([a-z0-9_.-]{1,253}|\[[0-9a-f:.]{2,45}\])(:[0-9]{1,5})?$"


def _within_a_year(seconds: float) -> float:
    if seconds > 366 * 86400:
        raise ValueError("a token lasts 366d at most")
    return seconds


def _header_value(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[ -~]+", value := secret.get_secret_value().strip()):
        raise ValueError("a secret travels in an HTTP header, so it must be one line of ASCII")
    return SecretStr(value)


class Submission(Value):
    # FastAPI warns of a body whose model is built late.
    model_config = ConfigDict(hide_input_in_errors=True, defer_build=False)

    spec: TaskSpec
    policy: Policy = Policy()
    stored_policy: Name | None = None  # one of the project's, in place of `policy`
    priority: Priority = 0  # among the project's queued tasks, higher first
    credentials: Credentials = Field(default_factory=dict)
    settings: Settings | None = Field(None, repr=False)

    @model_validator(mode="after")
    def _one_policy(self) -> Self:
        if self.stored_policy is not None and self.policy != Policy():
            raise ValueError("a stored policy takes no additions; give either it or a policy of your own")
        return self


class _Claim(Value):
    """A request that a person may have confirmed."""

    model_config = ConfigDict(defer_build=False)

    prompted: bool = False  # the client's word that it asked at an interactive prompt

    def claimed_by(self, caller: Caller) -> Caller:
        return caller.at_prompt() if self.prompted else caller


class AnswerRequest(_Claim):
    choice: Choice
    channel: Channel = "api"


class AcceptRequest(_Claim):
    model_config = ConfigDict(hide_input_in_errors=True)

    note: Line | None = None
    credentials: Credentials = Field(default_factory=dict)
    settings: Settings | None = Field(None, repr=False)


class PolicyRequest(_Claim):
    policy: Policy
    replaces: Annotated[int, Field(ge=1)] | None = None  # refused unless this version is in force


class TokenRequest(_Claim):
    name: Annotated[str, Field(max_length=64), AfterValidator(plain_name)]
    kind: Literal["person", "machine"]
    expires: Annotated[Duration, Field(gt=0), AfterValidator(_within_a_year)] = (
        TOKEN_LIFETIME  # seconds from now
    )
    scopes: Annotated[tuple[Scope, ...], Field(min_length=1, max_length=8), OneOrMany] | None = None
    project: Name | None = None  # only an admin names another than its own


class ConsoleLinkRequest(Value):
    model_config = ConfigDict(hide_input_in_errors=True, defer_build=False)

    origin: Annotated[str, Field(pattern=ORIGIN)] | None = None  # None has a local server open a port
    attended: bool = False  # the client's word that a person is at its terminal
    port: Annotated[int, Field(ge=CONSOLE_PORTS[0], le=CONSOLE_PORTS[-1])] | None = None
    credentials: Credentials = Field(default_factory=dict)
    settings: Settings | None = Field(None, repr=False)


class SecretRequest(Value):
    model_config = ConfigDict(hide_input_in_errors=True, defer_build=False)

    value: Annotated[Credential, AfterValidator(_header_value)]
    hosts: Annotated[tuple[SecretHost, ...], Field(min_length=1, max_length=32), OneOrMany]
    plaintext: bool = False  # it may also go to them over http


class StoredPolicyRequest(Value):
    model_config = ConfigDict(defer_build=False)

    policy: Policy


class CloseRequest(Value):
    model_config = ConfigDict(defer_build=False)

    deliver: bool
