"""The servers, such as a database, that a task has running in each of its VMs."""

import difflib
import re
from collections.abc import Iterable
from importlib import resources
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from taskcell.core.shell import ShellCommand, Variables
from taskcell.core.units import Duration
from taskcell.core.value import Value


class _Preset(NamedTuple):
    ready: str
    env: dict[str, str]


_PRESETS = {
    "postgres": _Preset(
        "psql -Atqc 'select 1'",
        {
            "PGHOST": "127.0.0.1",
            "PGUSER": "postgres",
            "DATABASE_URL": "postgresql://postgres@127.0.0.1:5432/postgres",
        },
    ),
    "redis": _Preset("redis-cli -e ping", {"REDIS_URL": "redis://127.0.0.1:6379"}),
}


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
        raise ValueError("write it with up to 40 letters, digits, - and _")
    return name


class Service(Value):
    """With no `run`, it is the preset of that name."""

    name: Annotated[str, AfterValidator(_plain_name)]
    run: ShellCommand | None = None
    ready: ShellCommand | None = None  # tried until it passes
    port: Annotated[int, Field(ge=1, le=65535, strict=True)] | None = None  # or until this one answers
    env: Variables = Field(default_factory=dict)  # for every command in the VM
    timeout: Annotated[Duration, Field(gt=0, le=3600)] = 60.0  # to get ready, at native speed

    @model_validator(mode="before")
    @classmethod
    def _by_name(cls, fields: object) -> object:
        return {"name": fields} if isinstance(fields, str) else fields

    @model_validator(mode="after")
    def _can_start(self) -> Self:
        if self.run is None and self.name not in _PRESETS:
            near = difflib.get_close_matches(self.name, _PRESETS, n=1)
            fix = f"did you mean {near[0]}?" if near else f"give `run`, or use {' or '.join(_PRESETS)}"
            raise ValueError(f"{self.name} is not a preset and has no command; {fix}")
        if self.run is None and self.port:
            raise ValueError(f"the {self.name} preset has its usual port; for another, give `run`")
        if self.run and not (self.ready or self.port):
            raise ValueError(f"nothing says when {self.name} is up; give `port`, or a `ready` command")
        return self

    @property
    def command(self) -> str:
        return self.run or _script(f"{self.name}.sh")

    @property
    def probe(self) -> str | None:
        return self.ready if self.run else self.ready or _PRESETS[self.name].ready

    @property
    def variables(self) -> dict[str, str]:
        return self.env if self.run else _PRESETS[self.name].env | self.env


def log_of(service: Service) -> str:
    """In the guest. Without `.log`, it is the service's folder."""
    return f"/tmp/service-{service.name}.log"


def introduction(service: Service) -> str:
    """What an agent is told of it."""
    variables = f" See ${', $'.join(service.variables)}." if service.variables else ""
    return f"The service {service.name} is running, with its output in {log_of(service)}.{variables}"


def installation(services: Iterable[Service]) -> str | None:
    """The command, for root, that installs the presets which the image lacks."""
    names = sorted(service.name for service in services if service.run is None)
    return f"(set -- {' '.join(names)}\n{_script('install.sh')})" if names else None


def _script(name: str) -> str:
    return (resources.files(__package__) / "presets" / name).read_text()


def _listed(value: object) -> object:
    return (value,) if isinstance(value, str) else value


def _distinct(services: tuple[Service, ...]) -> tuple[Service, ...]:
    names = [service.name for service in services]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two services are named {repeated}; rename one")
    return services


Services = Annotated[
    tuple[Service, ...], Field(max_length=8), BeforeValidator(_listed), AfterValidator(_distinct)
]
