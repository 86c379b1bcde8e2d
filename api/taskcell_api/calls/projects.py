"""Projects, and the secrets and policies that they store. Only an admin names a `project` but its own."""

from collections.abc import Sequence

from pydantic import SecretStr

from taskcell.core.errors import BadInput
from taskcell.fleet.access.views import NAME, SECRET_NAME
from taskcell.policy.document import Policy
from taskcell_api.calls.binding import Calls, call
from taskcell_api.transport.connection import C
from taskcell_api.transport.messages import Request, named
from taskcell_api.wire import (
    ProjectPage,
    ProjectSettings,
    ProjectView,
    SecretPage,
    SecretView,
    StoredPolicy,
    StoredPolicyPage,
)

_RULE = "write up to 63 small letters, digits, - and _, and begin with a letter or a digit"


class Projects(Calls[C]):
    @call
    async def list(self) -> Sequence[ProjectView]:
        """All of them for an admin, and otherwise the caller's."""
        request = Request("GET", "/projects", {"limit": 200})
        return await self._connection.every(ProjectPage, request, lambda page: page.projects)

    @call
    async def get(self, name: str) -> ProjectView:
        return await self._connection.ask(ProjectView, Request("GET", named("projects", name, NAME, _RULE)))

    @call
    async def set(self, name: str, settings: ProjectSettings | None = None) -> ProjectView:
        """Make the project, or replace all of its settings."""
        fields = (settings or ProjectSettings()).model_dump(mode="json")
        request = Request("PUT", named("projects", name, NAME, _RULE), fields=fields)
        return await self._connection.ask(ProjectView, request)


class Secrets(Calls[C]):
    """A secret's name is the variable that it stands in for. No call gives a value back."""

    @call
    async def list(self, *, project: str | None = None) -> Sequence[SecretView]:
        request = Request("GET", "/secrets", {"project": project, "limit": 200})
        return await self._connection.every(SecretPage, request, lambda page: page.secrets)

    @call
    async def set(
        self,
        name: str,
        value: SecretStr,
        hosts: Sequence[str],
        *,
        plaintext: bool = False,
        project: str | None = None,
    ) -> SecretView:
        """It is only ever sent to `hosts`, and with `plaintext` over http too."""
        listed = [hosts] if isinstance(hosts, str) else [*hosts]
        fields = {"value": value.get_secret_value(), "hosts": listed, "plaintext": plaintext}
        request = Request("PUT", secret_path(name), {"project": project}, fields)
        return await self._connection.ask(SecretView, request)

    @call
    async def remove(self, name: str, *, project: str | None = None) -> SecretView:
        request = Request("DELETE", secret_path(name), {"project": project}, shown_by="secret list")
        return await self._connection.ask(SecretView, request)


class Policies(Calls[C]):
    """Those that a submission can name."""

    @call
    async def list(self, *, project: str | None = None) -> Sequence[StoredPolicy]:
        request = Request("GET", "/policies", {"project": project})
        return await self._connection.every(StoredPolicyPage, request, lambda page: page.policies)

    @call
    async def get(self, name: str, *, project: str | None = None) -> StoredPolicy:
        return await self._connection.ask(
            StoredPolicy, Request("GET", _policy_path(name), {"project": project})
        )

    @call
    async def set(self, name: str, policy: Policy, *, project: str | None = None) -> StoredPolicy:
        fields = {"policy": policy.model_dump(mode="json", exclude_unset=True)}
        return await self._connection.ask(
            StoredPolicy, Request("PUT", _policy_path(name), {"project": project}, fields)
        )

    @call
    async def remove(self, name: str, *, project: str | None = None) -> StoredPolicy:
        request = Request("DELETE", _policy_path(name), {"project": project}, shown_by="policy list")
        return await self._connection.ask(StoredPolicy, request)


def secret_path(name: str) -> str:
    try:
        return named("secrets", name, SECRET_NAME, "")
    except BadInput:  # it is not quoted, since it may be the secret itself
        raise BadInput(
            "a secret's name is a variable's, such as GITHUB_TOKEN, and its value is given apart from it"
        ) from None


def _policy_path(name: str) -> str:
    return named("policies", name, NAME, _RULE)
