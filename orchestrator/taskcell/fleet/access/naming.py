"""What makes the host itself connect somewhere or read a path. Only an admin names it. No I/O."""

from collections.abc import Collection, Mapping

from taskcell.core.images import LocalImage, Reference, RegistryImage, is_under
from taskcell.core.remote import Remote, is_upload, is_url
from taskcell.core.task import TaskSpec
from taskcell.fleet.access.callers import Forbidden
from taskcell.fleet.access.views import ProjectView
from taskcell.policy.addresses import address_allowed
from taskcell.policy.document import Policy
from taskcell.policy.names import HostPattern, is_address
from taskcell.policy.network import NetworkRule


def require_listed_task(project: ProjectView, spec: TaskSpec) -> None:
    if spec.model_url is not None and spec.model_url not in project.settings.model_urls:
        raise _unlisted(project, f"the model URL {spec.model_url}", "model URLs")
    if spec.repo is None or is_upload(spec.repo):
        return
    if not is_url(spec.repo):
        raise Forbidden(
            "only an admin names a path on the server; upload the repository, as `submit-task` does with "
            "TASKCELL_URL set, or give its URL"
        )
    url = Remote.parse(spec.repo).url
    if not any(f"{url}/".startswith(f"{prefix}/") for prefix in project.settings.repositories):
        raise _unlisted(project, f"the repository {url}", "repositories")


def require_listed_image(project: ProjectView, image: Reference) -> None:
    if isinstance(image, LocalImage):
        raise Forbidden(
            "only an admin names a path on the server; upload the image, as `submit-task` does with "
            "TASKCELL_URL set, or take it from a registry"
        )
    if isinstance(image, RegistryImage) and not any(is_under(image, at) for at in project.settings.images):
        raise _unlisted(project, f"the image {image}", "images")


def require_listed_services(project: ProjectView, policy: Policy, kept: Collection[NetworkRule] = ()) -> None:
    """The rules in `kept` were cleared before, and may stay exactly as they are."""
    for rule in policy.network.rules:
        if rule not in kept and (service := _service(rule)) and service not in project.settings.services:
            raise _unlisted(project, f"the service {service}", "services")


def unlisted_services(project: ProjectView, policy: Policy) -> list[str]:
    services = filter(None, map(_service, policy.network.rules))
    return [service for service in services if service not in project.settings.services]


def require_no_wider(submitted: Policy, new: Policy, privilege: str) -> None:
    """An admin fenced what they granted with the other rules, so those may change only by added denials."""
    before, after = submitted.network, new.network
    if (
        any(rule not in before.rules and not rule.deny for rule in after.rules)
        or any(rule not in after.rules and not rule.allow for rule in before.rules)
        or any(secret not in submitted.secrets for secret in new.secrets)
        or after.default not in (before.default, "deny")
    ):
        raise Forbidden(
            f"only an admin widens the network or the secrets of a task that has {privilege}; "
            "ask one, or take that out of the policy"
        )


def require_no_settings(settings: Mapping[str, str] | None) -> None:
    """Even none at all is a choice, since it takes the host's own proxy away."""
    if settings is not None:
        raise Forbidden(
            "only an admin sends network settings, which name the host's proxies, files and programs; "
            "leave `settings` out, and the server's own apply"
        )


def _service(rule: NetworkRule) -> str | None:
    """Where the rule would let a guest reach an address that is not public."""
    if rule.to or rule.deny or rule.registry:
        return rule.to
    service = HostPattern.parse(rule.subject).service
    if service is None or (is_address(service.host) and not address_allowed(service.host, named=False)):
        return None
    return str(service)


def _unlisted(project: ProjectView, what: str, listed: str) -> Forbidden:
    return Forbidden(
        f"only an admin names {what}; ask one to add it to the {listed} of project {project.name}, "
        f"which `taskcell project show {project.name}` lists"
    )
