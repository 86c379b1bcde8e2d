"""The `network` and `secrets` parts of a policy file."""

import json
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from taskcell.core.actions import Phase
from taskcell.core.providers import PROVIDERS
from taskcell.core.shell import VARIABLE_NAME
from taskcell.core.task import OneOrMany
from taskcell.core.value import Value
from taskcell.policy.decision import Approver, Effect
from taskcell.policy.names import HostPattern, Target
from taskcell.policy.paths import PathPattern
from taskcell.policy.registries import PREFIX, registry_name

MAX_RULES = 200

_METHODS = (
    *("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY", "PURGE"),
    *("PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH"),
)
_GUEST_VARIABLES = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|PWD|OLDPWD|IFS|ENV|TERM|TMPDIR|TZ|LANG|LANGUAGE|CI|PS[0-4]|VIRTUAL_ENV"
    r"|(LD|LC|BASH|XDG|DSH|TASKCELL|SSL_CERT|GIT_CONFIG|GIT_SSL)_.*|PYTHON(PATH|HOME|STARTUP)|GIT_(DIR|WORK_TREE)"
    r"|NODE_(OPTIONS|PATH|EXTRA_CA_CERTS|USE_ENV_PROXY)|JAVA_(HOME|TOOL_OPTIONS)|.*_(CA_BUNDLE|CAINFO|CAFILE)"
    r"|(HTTPS?|ALL|NO)_PROXY|PIP_(CERT|CONFIG_FILE|(EXTRA_)?INDEX_URL)|NPM_CONFIG_REGISTRY|DEBIAN_FRONTEND"
)


def normalise_entry(text: str) -> str:
    name = registry_name(text)
    return PREFIX + name if name else str(HostPattern.parse(text))


def _method(text: str) -> str:
    if text.upper() not in _METHODS:  # a misspelt method in a deny rule would deny nothing
        raise ValueError(f"{text[:40]!r} is not an HTTP method; write a list like [GET, POST]")
    return text.upper()


def _some(items: tuple[object, ...] | None) -> tuple[object, ...] | None:
    if items == ():
        raise ValueError("an empty list would match nothing; name at least one")
    return items


def _secret_host(text: str) -> str:
    pattern = HostPattern.parse(text)
    if pattern.host.startswith("*") and pattern.host.count(".") < 2:
        raise ValueError("that would hand the secret to anyone's server; name its host, or *.example.com")
    return str(pattern)


def _secret_name(name: str) -> str:
    if not re.fullmatch(VARIABLE_NAME, name):  # not echoed: it may be the value
        raise ValueError("write the name of an environment variable, like SERVICE_TOKEN, with no '$'")
    if name.upper() in {provider.key_variable for provider in PROVIDERS.values()}:
        raise ValueError(f"{name} is kept for the model's key; export the secret under another name")
    if _GUEST_VARIABLES.fullmatch(name.upper()):
        raise ValueError(f"the guest needs {name} for itself; export the secret under another name")
    return name


Text = Annotated[str, Field(max_length=1024)]
Entry = Annotated[Text, AfterValidator(normalise_entry)]
Service = Annotated[Text, AfterValidator(lambda text: str(Target.from_authority(text)))]
Method = Annotated[str, AfterValidator(_method)]
PathText = Annotated[Text, AfterValidator(lambda text: PathPattern.parse(text).text)]
SecretHost = Annotated[Text, AfterValidator(_secret_host)]
Few = Field(max_length=32)
NotEmpty = AfterValidator(_some)


class Rule(Value):
    """What network and tool rules share: one effect, whose key holds the rule's subject."""

    allow: str | None = None
    ask: str | None = None
    deny: str | None = None
    approver: Approver = "any"

    @model_validator(mode="after")
    def _one_effect(self) -> Self:
        if [self.allow, self.ask, self.deny].count(None) != 2:
            raise ValueError("a rule has exactly one of allow, ask and deny; start each rule with '- '")
        if self.approver != "any" and self.ask is None:
            raise ValueError("only an ask rule has an approver; change it to ask, or remove 'approver'")
        return self

    @property
    def effect(self) -> Effect:
        return "deny" if self.deny else "ask" if self.ask else "allow"

    @property
    def subject(self) -> str:
        return self.deny or self.ask or self.allow or ""

    def __str__(self) -> str:
        """As a line of YAML."""
        fields = self.model_dump(mode="json", exclude_defaults=True)
        return "{" + ", ".join(f"{key}: {_yaml(value)}" for key, value in fields.items()) + "}"


def _yaml(value: str | list[str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    special = value.lower() in ("null", "true", "false", "yes", "no", "on", "off")
    return value if re.fullmatch(r"[A-Za-z][\w.-]*", value) and not special else json.dumps(value)


class NetworkRule(Rule):
    allow: Entry | None = None
    ask: Entry | None = None
    deny: Entry | None = None
    methods: Annotated[tuple[Method, ...], Few, OneOrMany, NotEmpty] | None = None
    paths: Annotated[tuple[PathText, ...], Few, OneOrMany, NotEmpty] | None = None
    phases: Annotated[tuple[Phase, ...], Few, OneOrMany, NotEmpty] | None = None
    to: Service | None = None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.registry and (self.methods or self.paths or self.to):
            raise ValueError("a preset brings its own methods, paths and hosts; give it only 'phases'")
        if self.deny and self.to:
            raise ValueError("a deny rule connects nowhere; remove 'to'")
        return self

    @property
    def registry(self) -> str | None:
        return registry_name(self.subject)


class Network(Value):
    default: Literal["deny", "ask"] = "deny"
    rules: Annotated[tuple[NetworkRule, ...], Field(max_length=MAX_RULES)] = ()


class Secret(Value):
    env: Annotated[str, AfterValidator(_secret_name)]
    hosts: Annotated[tuple[SecretHost, ...], Few, OneOrMany, NotEmpty]
    plaintext: bool = False
