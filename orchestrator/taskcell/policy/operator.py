"""The operator's file, `config.yaml` in the home. No task can change what it says."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from taskcell.core.documents import read_document
from taskcell.core.errors import BadInput
from taskcell.core.home import Home
from taskcell.core.shell import VARIABLE_NAME
from taskcell.core.task import OneOrMany, TaskSpec
from taskcell.core.units import Duration
from taskcell.core.value import Value
from taskcell.policy.ceiling import Ceiling, require_within
from taskcell.policy.document import Policy
from taskcell.policy.names import Target
from taskcell.policy.network import MAX_RULES, Entry, Few, Text
from taskcell.policy.paths import normalise_path
from taskcell.policy.registries import BUILT_IN, PREFIX, registry_name

__all__ = ["Anchor", "Ceiling", "Login", "OperatorConfig", "Place", "Preset", "load_config", "require_within"]


def _url(url: str) -> str:
    Target.from_url(url)
    parts = urlsplit(url)
    if "@" in parts.netloc or parts.query or parts.fragment or re.search(r"\s", url):
        raise ValueError("it must have no login, query, fragment or space; a login goes under 'login'")
    normalise_path(parts.path or "/")
    return url


def _variable(name: str) -> str:
    if not re.fullmatch(VARIABLE_NAME, name):
        raise ValueError("write the name of an environment variable, like MIRROR_TOKEN, with no '$'")
    return name


def _preset_name(name: str) -> str:
    if registry_name(PREFIX + name) != name:
        raise ValueError("a preset's name is a lower-case word, like cargo")
    return name


def _guest_path(path: str) -> str:
    if not re.fullmatch(r"(/[\w.+@-]+)+", path) or "/../" in f"{path}/":
        raise ValueError("write a file's absolute path in the guest, like /etc/maven/settings.xml")
    return path


Urls = Annotated[tuple[Annotated[Text, AfterValidator(_url)], ...], Few, OneOrMany]
Variable = Annotated[str, AfterValidator(_variable)]


class Login(Value):
    env: Variable  # the host's variable that holds the token or password
    user: Text | None = None  # with a user it is sent as Basic, and without as Bearer


class Preset(Value):
    """For pip, npm and apt, `urls` replaces what the host's client says, and the other keys add to it."""

    urls: Urls = ()
    downloads: Urls = ()  # instead of those that the index would tell; they never get the login
    login: Login | None = None
    environment: dict[Variable, Text] = Field(default_factory=dict, max_length=32)
    files: dict[Annotated[Text, AfterValidator(_guest_path)], Annotated[str, Field(max_length=65536)]] = (
        Field(default_factory=dict, max_length=32)
    )
    enabled: bool = True

    @model_validator(mode="after")
    def _login_has_a_place(self) -> Self:
        if self.login and not self.urls:
            raise ValueError("a login needs the 'urls' that it is for; add them")
        return self


def _bucket(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", name):
        raise ValueError("write a bucket's name alone, like acme-evidence")
    return name


def _prefix(prefix: str) -> str:
    prefix = prefix.strip("/")
    if len(prefix) > 512 or not re.fullmatch(r"(\w[\w.=-]*(/\w[\w.=-]*)*)?", prefix, re.ASCII):
        raise ValueError("write a prefix as plain words with slashes between them, like taskcell/prod")
    return prefix


def _endpoint(url: str) -> str:
    if "@" in urlsplit(url).netloc:
        raise ValueError("it must have no login; boto3 finds that in its usual places")
    return _url(url)


def _retention(seconds: float) -> float:
    if not 60 <= seconds <= 36500 * 86400:
        raise ValueError("it must be from 1m to 36500d; write it like 365d")
    return seconds


class Place(Value):
    """Where in S3 a home's evidence is. What is None comes from boto3's own settings."""

    bucket: Annotated[str, AfterValidator(_bucket)]
    prefix: Annotated[str, AfterValidator(_prefix)] = ""
    endpoint: Annotated[Text, AfterValidator(_endpoint)] | None = None
    region: Annotated[str, Field(pattern=r"^[a-z0-9-]{1,40}$")] | None = None

    @property
    def url(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")


class Anchor(Place):
    retention: Annotated[Duration, AfterValidator(_retention)]  # no default, since a lock cannot be undone
    mode: Literal["compliance", "governance"] = "compliance"


class OperatorConfig(Value):
    anchor: Anchor | None = None
    ceiling: Ceiling = Ceiling()
    retention: Annotated[Duration, AfterValidator(_retention)] | None = None  # of bundles; None is for ever
    # What a repository's own file is granted if it asks.
    project_hosts: Annotated[tuple[Entry, ...], Field(max_length=MAX_RULES), OneOrMany] = ()
    registries: dict[Annotated[str, AfterValidator(_preset_name)], Preset] = Field(
        default_factory=dict, max_length=32
    )

    @property
    def presets(self) -> dict[str, Preset]:
        """All that are enabled, the built-in ones included."""
        presets = dict.fromkeys(BUILT_IN, Preset()) | self.registries
        return {name: preset for name, preset in presets.items() if preset.enabled}

    def admit(self, policy: Policy, spec: TaskSpec | None) -> Policy:
        """The policy to run under, with the ceiling's budgets where it sets none. Raises BadInput."""
        if unknown := sorted(policy.registries - self.presets.keys()):
            raise BadInput(
                f"{PREFIX}{unknown[0]} is not a preset here; use one of {', '.join(self.presets) or 'none'}, "
                "or define it under 'registries' in the operator's config.yaml"
            )
        unset = [name for name in ("tokens", "egress") if getattr(policy.limits, name) is None]
        budgets = {name: getattr(self.ceiling.limits, name) for name in unset}
        policy = policy.model_copy(update={"limits": policy.limits.model_copy(update=budgets)})
        require_within(policy, spec, self.ceiling)
        return policy


def load_config(home: Home) -> OperatorConfig:
    path = home.root / "config.yaml"
    # A dangling link is an error, not a licence to run with no ceiling.
    return read_document(OperatorConfig, path) if path.exists() or path.is_symlink() else OperatorConfig()
