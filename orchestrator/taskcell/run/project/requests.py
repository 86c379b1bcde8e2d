"""A repository only asks for hosts. This decides which of them someone with the right has granted. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from shlex import quote

from taskcell.core.errors import BadInput
from taskcell.core.images import RegistryImage, parse_image
from taskcell.policy.document import Policy
from taskcell.policy.names import WEB_PORTS, HostPattern, is_address
from taskcell.policy.network import NetworkRule, normalise_entry
from taskcell.policy.operator import OperatorConfig
from taskcell.policy.registries import registry_name

_FLAG = "--allow-project-hosts"


@dataclass(frozen=True)
class Grantors:
    policy: Policy
    config: OperatorConfig
    by_flag: bool
    stored_policy: bool  # an admin wrote it whole, so nothing is added to it

    def open_hosts(self, hosts: Sequence[str], file: str) -> tuple[Policy, list[str]]:
        """The policy with a rule for each granted host, and a notice for each kind of refusal."""
        granted: list[str] = []
        refused: dict[str, list[str]] = {}
        for entry in dict.fromkeys(hosts):
            if why := self._barred(entry):
                refused.setdefault(why, []).append(entry)
            elif any(_settles(rule, entry) for rule in self.policy.network.rules):
                continue  # the submitter's own rule stands, however narrow it is
            elif self.stored_policy:
                refused.setdefault("the stored policy lacks. Ask an admin to add it", []).append(entry)
            elif self._grants(entry):
                granted.append(entry)
            else:
                refused.setdefault("", []).append(entry)
        notices = [
            f"{file} asks for {', '.join(entries)}, which {why or _ungranted(entries)}."
            for why, entries in refused.items()
        ]
        return self.policy.allowing(granted), notices

    def require_image(self, reference: str, file: str) -> None:
        """The host would dial its registry, and could pull what only the submitter's login may."""
        image = parse_image(reference)
        assert isinstance(image, RegistryImage), "a project file names no path"
        opening = f"{file} asks for the image {reference}"
        own_choice = f"--image {quote(reference)}"
        if image.registry is None:
            if "/" in image.path and not self.by_flag:  # with no owner, it is official or the project's own
                raise BadInput(f"{opening}, which nobody has granted. Add {_FLAG} or {own_choice}.")
            return
        if image.plain_http:
            raise BadInput(f"{opening}, but only a submitter may choose plain http. Add {own_choice}.")
        try:
            entry = normalise_entry(image.registry)
        except ValueError as error:
            raise BadInput(f"{opening}: {error}.") from None
        if why := self._barred(entry):
            raise BadInput(f"{opening}, from {entry}, which {why}. Choose one with --image.")
        # A name may lead to a private address, which no gateway refuses here. So no wildcard counts.
        allowed = [rule.allow for rule in self.policy.network.rules if rule.allow and _is_whole(rule)]
        if not any(_names(listed, entry) for listed in (*allowed, *self.config.project_hosts)):
            raise BadInput(
                f"{opening}, and nobody has granted its registry by name. Add {own_choice}, or list {entry} "
                "under `project-hosts` in the operator's config.yaml. --ignore-project-file skips the file."
            )

    def _barred(self, entry: str) -> str | None:
        if (name := registry_name(entry)) and name not in self.config.presets:
            return "is no preset here. The operator defines those under `registries` in config.yaml"
        if not self.config.ceiling.permits_rule(NetworkRule(allow=entry)):
            return "the operator's ceiling does not allow"
        whole = (rule for rule in self.policy.network.rules if rule.deny and _is_whole(rule))
        return "the policy denies" if any(_settles(rule, entry) for rule in whole) else None

    def _grants(self, entry: str) -> bool:
        if _is_inward(entry):
            return entry in self.config.project_hosts
        return self.by_flag or any(_covers(listed, entry) for listed in self.config.project_hosts)


def _ungranted(entries: list[str]) -> str:
    each = " ".join(f"--allow {quote(entry)}" for entry in entries)
    flags = each if any(map(_is_inward, entries)) else f"{_FLAG}, or {each}"
    return f"nobody has granted. If you trust it, add {flags}"


def _is_inward(entry: str) -> bool:
    """A rule that spells out an address opens it even if it is private, so only its very name grants it."""
    if registry_name(entry):
        return False
    host = HostPattern.parse(entry).host
    return is_address(host) or f".{host}".endswith(".localhost")


def _covers(wide: str, entry: str) -> bool:
    if registry_name(wide) or registry_name(entry) or _is_inward(entry):
        return wide == entry
    outer, inner = HostPattern.parse(wide), HostPattern.parse(entry)
    on_the_web = outer.port is None and inner.port in WEB_PORTS.values()
    return outer.covers_host(inner.host) and (outer.port in ("*", inner.port) or on_the_web)


def _settles(rule: NetworkRule, entry: str) -> bool:
    if rule.registry or registry_name(entry):
        return rule.subject == entry
    own, asked = HostPattern.parse(rule.subject), HostPattern.parse(entry)
    if rule.deny and own.port is None:  # it holds for every port
        return own.covers_host(asked.host)
    return _covers(rule.subject, entry) or (asked.port is None and _covers(rule.subject, f"{entry}:443"))


def _is_whole(rule: NetworkRule) -> bool:
    return not (rule.methods or rule.paths or rule.phases or rule.to)


def _names(listed: str, registry: str) -> bool:
    with_port = registry if HostPattern.parse(registry).port else f"{registry}:443"
    return not listed.startswith("*") and (listed == registry or _covers(listed, with_port))
