"""One version of a policy, compiled into decisions. The order of its rules never changes an effect."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from pydantic import JsonValue

from taskcell.core.actions import Action, ConnectAction, EscalateAction, Phase, RequestAction, ToolAction
from taskcell.policy.ceiling import Ceiling
from taskcell.policy.clauses import Clause, Request, clauses_of
from taskcell.policy.decision import Decision, Inspect
from taskcell.policy.document import Policy
from taskcell.policy.grants import grant_for
from taskcell.policy.names import WEB_PORTS, HostPattern, Target
from taskcell.policy.network import NetworkRule
from taskcell.policy.paths import Readings
from taskcell.policy.registries import PREFIX, Registries, registry_name
from taskcell.policy.suggestions import suggest
from taskcell.policy.tools import decide_tool

__all__ = ["Decision", "Inspect", "Rules"]

_BY_CEILING = "the operator's ceiling does not allow it"
_REMEMBERED_TARGETS = 256


class Rules:
    def __init__(
        self, policy: Policy, registries: Registries | None = None, ceiling: Ceiling | None = None
    ) -> None:
        self.policy = policy
        self._ceiling = ceiling = ceiling or Ceiling()
        registries = registries or Registries()
        rules: list[tuple[NetworkRule, str | None]] = [(rule, None) for rule in policy.network.rules]
        rules += [(NetworkRule(deny=entry), _BY_CEILING) for entry in ceiling.deny if registry_name(entry)]
        rules += [
            (NetworkRule(allow=PREFIX + name, phases=("setup",)), f"{PREFIX}{name} is open during setup")
            for name in registries.endpoints
        ]
        self._clauses = [clause for rule, why in rules for clause in clauses_of(rule, registries, why)]
        self._secrets = [(secret, [*map(HostPattern.parse, secret.hosts)]) for secret in policy.secrets]
        self._grants = frozenset(grant.sha256 for grant in policy.grants)
        self._clauses_for = lru_cache(_REMEMBERED_TARGETS)(self._select)  # asked again for each request

    def connection(self, phase: Phase, target: Target) -> Decision | Inspect:
        """Inspect only where a request could be decided differently, or needs a secret or login."""
        opening, touching = self._clauses_for(phase, target)
        whole = self._decide(phase, target, None)
        if any(clause.rule.deny and not clause.partial for clause in touching):
            return whole
        if whole.effect == "deny" and not opening:
            return whole
        if guard := next((clause for clause in touching if clause.partial), None):
            why = f"the rule {guard.text} needs to see each request"
            return Inspect(why, Decision("deny", f"{why}, and this is not HTTP", guard.text))
        covered = any(not clause.partial for clause in opening)
        for clause in opening:
            if clause.partial and (not covered or clause.to or (clause.endpoint and clause.endpoint.login)):
                return Inspect(f"the rule {clause.text} needs to see each request", whole)
        if secrets := self.secrets_for(target, tls=True):
            return Inspect(f"the secret {secrets[0]} is bound to it", whole)
        return whole

    def request(self, phase: Phase, target: Target, method: str, path: str) -> Decision:
        """The path may be raw, and have a query. What is forwarded must be its normal form."""
        try:
            request = Request(method, Readings.of(path))
        except ValueError as error:
            return Decision("deny", str(error))
        return self._decide(phase, target, request)

    def secrets_for(self, target: Target, *, tls: bool) -> tuple[str, ...]:
        usable = ((secret, hosts) for secret, hosts in self._secrets if tls or secret.plaintext)
        bound = (secret.env for secret, hosts in usable if any(host.touches(target) for host in hosts))
        return tuple(dict.fromkeys(bound))

    def tool(self, name: str, arguments: Mapping[str, JsonValue]) -> Decision:
        decision = decide_tool(self.policy.tools, name, arguments)
        if decision.effect != "ask":
            return decision
        return self._settle(decision, ToolAction(tool=name, arguments=dict(arguments)))

    def escalation(self, action: EscalateAction) -> Decision:
        by_rule = decide_tool(self.policy.tools, action.tool, action.arguments)
        if by_rule.effect == "deny":
            return by_rule
        if action.mode == self.policy.mode and by_rule.effect == "allow":
            return Decision("allow", f"the file mode is already {action.mode}")
        if not self._ceiling.permits_mode(action.mode):
            return Decision("deny", f"the operator's ceiling allows no file mode above {self._ceiling.mode}")
        why = f"the call needs more than the file mode {self.policy.mode}"
        return self._settle(Decision("ask", why, approver=by_rule.approver), action)

    def decide(self, action: Action) -> Decision | Inspect:
        if isinstance(action, ToolAction):
            return self.tool(action.tool, action.arguments)
        if isinstance(action, EscalateAction):
            return self.escalation(action)
        target = Target.parse(action.host, action.port)
        if isinstance(action, RequestAction):
            return self.request(action.phase, target, action.method, action.path)
        return self.connection(action.phase, target)

    def _select(self, phase: Phase, target: Target) -> tuple[Sequence[Clause], Sequence[Clause]]:
        opening = [each for each in self._clauses if each.opens(phase, target) and self._within(each, target)]
        return opening, [clause for clause in self._clauses if clause.touches(phase, target)]

    def _within(self, clause: Clause, target: Target) -> bool:
        if name := clause.rule.registry:
            listed = self._ceiling.permits_registry(name) or self._ceiling.permits(target)
            return listed and not self._ceiling.denies(target)
        return self._ceiling.permits(target) and (
            not clause.named or self._ceiling.permits_service(clause.to or target)
        )

    def _decide(self, phase: Phase, target: Target, request: Request | None) -> Decision:
        opening, touching = self._clauses_for(phase, target)
        named = any(clause.named and not clause.to for clause in opening)  # whichever rule then decides
        opening = [clause for clause in opening if clause.opens_request(request)]
        touching = [
            each for each in touching if (each.touches_request(request) if request else not each.partial)
        ]
        if denial := next((clause for clause in touching if clause.rule.deny), None):
            return Decision("deny", denial.why, denial.text)
        if not opening and not self._ceiling.permits(target):
            return Decision("deny", _BY_CEILING)
        if not opening and (self.policy.network.default == "deny" or phase == "check"):
            return self._unmatched(phase, target, request)

        routes = sorted((clause for clause in opening if clause.to), key=Clause.vagueness)
        route = routes[0] if routes else None
        serving = [route] if route else opening  # a preset's login must not follow a task's own `to`
        decision = Decision(
            "ask",
            "no rule matches, and the policy's default is to ask",
            to=route.to if route else None,
            named=named or route is not None,
            registry=next(filter(None, (each.rule.registry for each in serving)), None),
        )
        if deciding := sorted(touching, key=lambda clause: clause.rule.approver != "human") or opening:
            rule, why, text = deciding[0].rule, deciding[0].why, deciding[0].text
            decision = replace(decision, effect=rule.effect, why=why, rule=text, approver=rule.approver)
        if decision.effect == "allow":
            return decision

        host, port = target.host, target.port
        if not touching:
            decision = replace(decision, suggestion=suggest(self._clauses, phase, target, request))
        # A grant for the whole connection does not answer a rule that asks about particular requests.
        answers: list[Action] = []
        if not any(clause.partial for clause in touching):
            answers.append(ConnectAction(host=host, port=port, phase=phase))
        if request:
            method, path = request.method, request.path.path
            answers.append(RequestAction(host=host, port=port, phase=phase, method=method, path=path))
        return self._settle(decision, *answers)

    def _unmatched(self, phase: Phase, target: Target, request: Request | None) -> Decision:
        near = [each for each in self._clauses if not each.rule.deny and each.host.covers_host(target.host)]
        near.sort(key=lambda clause: not clause.opens(phase, target))
        if near and near[0].opens(phase, target) and not self._within(near[0], target):
            return Decision("deny", _BY_CEILING)
        if near and near[0].opens(phase, target):
            what = f"{request.method[:20]} {request.path.path[:200]}" if request else "anything but HTTP"
            only = ", which only reads" if near[0].endpoint else ""
            why = f"{what} is outside the rule {near[0].rule}{only}"
        elif phase == "check":
            why = "checks have no network unless a rule names the check phase"
        else:
            why = f"no rule allows {target} in the {phase} phase"
            if target.port not in WEB_PORTS.values() and any(each.host.port is None for each in near):
                why += "; a rule with no port opens only 80 and 443"
        return Decision("deny", why, suggestion=suggest(self._clauses, phase, target, request))

    def _settle(self, ask: Decision, *answers: Action) -> Decision:
        if self._grants and any(grant_for(action).sha256 in self._grants for action in answers):
            return replace(ask, effect="allow", why="it was allowed for this task", suggestion=None)
        return replace(ask, approver="human") if self._ceiling.approver == "human" else ask
