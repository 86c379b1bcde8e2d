"""Which changes a running task's policy can take."""

from collections.abc import Iterator

from taskcell.core.errors import BadInput, Conflict
from taskcell.core.principal import Principal
from taskcell.core.units import MIB
from taskcell.policy.ceiling import Ceiling
from taskcell.policy.document import Policy
from taskcell.policy.network import Rule
from taskcell.policy.registries import PREFIX, Registries

_AS_A_PERSON = "This request counts as a machine's: leave that as it is, or use a person's token."


def require_version(current: int, replaces: int | None) -> None:
    """An edit of an older version would undo whatever came after it."""
    if replaces not in (None, current):
        raise Conflict(
            f"This change was made to policy version {replaces}, and version {current} is in force. "
            "Read that one, and make the change again."
        )


def require_same_vm(submitted: Policy, new: Policy) -> None:
    """Refuse what a VM was given when it started."""
    kept, wanted = _fixed(submitted), _fixed(new)
    fixes = [f"keep {name} at {value}" for name, value in kept.items() if wanted[name] != value]
    fixes += [f"remove the secret {name}" for name in new.credentials if name not in submitted.credentials]
    if fixes:
        raise BadInput(
            "A task's size, user, enforcement and secrets are fixed when it is submitted: "
            f"{'; '.join(fixes)}. Start from `taskcell policy show`, or submit a new task."
        )


def require_discovered(current: Policy, new: Policy, registries: Registries) -> None:
    """A guest's package clients are pointed at their indexes when it starts."""
    known = {name for name, endpoints in registries.endpoints.items() if endpoints}
    if missing := sorted(new.registries - current.registries - known):
        raise BadInput(
            f"This task started without {PREFIX}{missing[0]}, so the rule would do nothing. "
            "Name the registry's hosts instead, or submit a new task with that rule."
        )


def require_entitled(by: Principal, current: Policy, new: Policy, ceiling: Ceiling) -> None:
    """A machine that may not answer a question may not do away with it either."""
    if by.kind == "person":
        return
    guarded, kept = list(_human_rules(current)), set(_human_rules(new))
    if dropped := [rule for rule in guarded if rule not in kept]:
        raise BadInput(f"Only a person may drop or change the rule {dropped[0]}. {_AS_A_PERSON}")
    if (guarded or ceiling.approver == "human") and not set(new.grants) <= set(current.grants):
        raise BadInput(f"Only a person may add grants where approvals need one. {_AS_A_PERSON}")


def _fixed(policy: Policy) -> dict[str, str]:
    return {
        "limits.cpus": str(policy.limits.cpus),
        "limits.memory": f"{policy.limits.memory // MIB}MiB",
        "limits.disk": f"{policy.limits.disk // MIB}MiB",
        "user": policy.user,
        "enforcement": policy.enforcement,
        "paths": policy.paths.model_dump_json(),
    }


def _human_rules(policy: Policy) -> Iterator[Rule]:
    return (rule for rule in (*policy.network.rules, *policy.tools) if rule.approver == "human")
