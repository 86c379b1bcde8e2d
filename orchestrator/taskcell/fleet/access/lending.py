"""Fills in, from a project's stored secrets, the credentials that a request lacks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import SecretStr

from taskcell.core.errors import BadInput
from taskcell.core.remote import TOKEN_VARIABLES, Remote
from taskcell.core.task import TaskSpec
from taskcell.fleet.access.callers import Forbidden
from taskcell.fleet.access.destinations import Binding, Destination, of_forge, of_model, of_policy
from taskcell.fleet.access.secrets import StoredSecret
from taskcell.policy.document import Policy

OWN_OR_STORED = "bring your own, or have an admin store it for that host"


@dataclass
class Lent:
    credentials: dict[str, SecretStr] = field(default_factory=dict)
    to_guests: dict[str, Binding] = field(default_factory=dict)  # a later policy must keep within these
    withheld: dict[str, str] = field(default_factory=dict)  # forge tokens, each with why

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Which forge's token a task needs is known only once the forge has answered."""
        try:
            yield
        except BadInput as error:
            if why := next((why for name, why in self.withheld.items() if name in str(error)), None):
                raise Forbidden(f"{why}; {OWN_OR_STORED}") from None
            raise


def lend(
    stored: Mapping[str, StoredSecret], spec: TaskSpec, policy: Policy, forge: Remote | None, *, vetted: bool
) -> Lent:
    """`vetted` says that an admin wrote the policy."""
    lent = Lent()
    for name, secret in stored.items():
        if name in policy.credentials and name in TOKEN_VARIABLES.values() and not vetted:
            raise Forbidden(
                f"only an admin's policy lends the stored {name} to a guest, which could then push "
                "unchecked work; use a stored policy, or bring a token of your own"
            )
        destinations = [*_destinations(name, spec, policy, forge)]
        if why := secret.binding.refusal(name, destinations):
            if name in (*spec.model_keys, *policy.credentials):
                raise Forbidden(f"{why}; {OWN_OR_STORED}")
            lent.withheld[name] = why
        elif destinations:
            lent.credentials[name] = secret.value
            if name in policy.credentials:
                lent.to_guests[name] = secret.binding
    return lent


def _destinations(name: str, spec: TaskSpec, policy: Policy, forge: Remote | None) -> Iterator[Destination]:
    """All of them, since one name can be both a forge's token and a policy's secret."""
    if name in spec.model_keys:
        yield from of_model(spec)
    if forge is not None and name in TOKEN_VARIABLES.values():
        yield from of_forge(forge)
    yield from of_policy(policy, name)
