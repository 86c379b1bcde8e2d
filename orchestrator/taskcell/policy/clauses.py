"""Network rules and presets in the one form that is matched."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from taskcell.core.actions import Phase
from taskcell.policy.names import HostPattern, Target
from taskcell.policy.network import NetworkRule
from taskcell.policy.paths import PathPattern, Readings, literal_pattern
from taskcell.policy.registries import READ_METHODS, Endpoint, Registries


@dataclass(frozen=True)
class Request:
    method: str
    path: Readings


@dataclass(frozen=True)
class Clause:
    """What a rule leaves unsaid is read narrowly where it `opens`, and widely where it `touches`."""

    rule: NetworkRule
    why: str
    host: HostPattern
    methods: frozenset[str] | None
    paths: tuple[PathPattern, ...] | None
    endpoint: Endpoint | None = None

    @property
    def partial(self) -> bool:
        """It is about some requests only."""
        return self.methods is not None or self.paths is not None

    @cached_property
    def text(self) -> str:
        """Its rule, as one would write it in a policy file."""
        return str(self.rule)

    @cached_property
    def to(self) -> Target | None:
        if self.endpoint:
            return self.endpoint.to
        return Target.from_authority(self.rule.to) if self.rule.to else None

    @cached_property
    def named(self) -> bool:
        return self.endpoint.named if self.endpoint else bool(self.rule.to or self.host.service)

    def vagueness(self) -> tuple[bool, int, bool, bool]:
        """Where several rules have `to`, the least vague one routes."""
        host = self.host
        return host.host.startswith("*"), -len(host.host), not isinstance(host.port, int), not self.partial

    def opens(self, phase: Phase, target: Target) -> bool:
        phases = self.rule.phases or ("setup", "agent")
        return not self.rule.deny and phase in phases and self.host.opens(target)

    def touches(self, phase: Phase, target: Target) -> bool:
        return not self.rule.allow and phase in (self.rule.phases or (phase,)) and self.host.touches(target)

    def opens_request(self, request: Request | None) -> bool:
        """With no request, the question is about everything that a connection could carry."""
        if request is None:
            return not self.partial
        within = self.paths is None or any(path.opens(request.path) for path in self.paths)
        return within and (self.methods is None or request.method in self.methods)

    def touches_request(self, request: Request) -> bool:
        within = self.paths is None or any(path.touches(request.path) for path in self.paths)
        return within and (self.methods is None or request.method.upper() in self.methods)


def clauses_of(rule: NetworkRule, registries: Registries, why: str | None = None) -> Iterator[Clause]:
    why = why or f"the rule {rule} matches"
    if rule.registry is None:
        methods = frozenset(rule.methods) if rule.methods else None
        paths = tuple(map(PathPattern.parse, rule.paths)) if rule.paths else None
        yield Clause(rule, why, HostPattern.parse(rule.subject), methods, paths)
        return
    for endpoint in registries.endpoints.get(rule.registry, ()):
        below = tuple(PathPattern.parse(literal_pattern(prefix) + "**") for prefix in endpoint.prefixes)
        host = HostPattern(endpoint.target.host, endpoint.target.port)
        paths = None if "/" in endpoint.prefixes else below
        yield Clause(rule, why, host, None if rule.deny else READ_METHODS, paths, endpoint)
