"""What a member may name. These are decisions only, so nothing here opens a socket."""

from contextlib import nullcontext

import pytest

from taskcell.core.task import TaskSpec
from taskcell.fleet.access.callers import Forbidden
from taskcell.fleet.access.naming import require_listed_services, require_listed_task
from taskcell.fleet.access.views import ProjectSettings, ProjectView
from taskcell.policy.document import Policy

PROJECT = ProjectView(
    name="shop",
    settings=ProjectSettings(
        repositories=["https://Forge.test:443/acme/", "https://other.test/team/app.git"],
        model_urls=["https://models.test/v1/"],
        services=["10.0.0.5:5432"],
    ),
)


def expecting(allowed):
    return nullcontext() if allowed else pytest.raises(Forbidden, match="only an admin")


def policy_with(*rules):
    return Policy.model_validate({"network": {"rules": rules}})


@pytest.mark.parametrize(
    ("fields", "allowed"),
    [
        ({"repo": "https://forge.test/acme/app"}, True),
        ({"repo": "git@forge.test:acme/app.git"}, True),
        ({"repo": "https://other.test/team/app"}, True),
        ({"repo": "upload:" + "0" * 64}, True),
        ({"sandbox": {}, "command": None}, True),
        ({"repo": "https://forge.test/acme-evil/app"}, False),
        ({"repo": "https://other.test/team/app2"}, False),
        ({"repo": "https://forge.test:8443/acme/app"}, False),
        ({"repo": "https://forge.test.evil.test/acme/app"}, False),
        ({"repo": "https://forge.test/acme/app@evil.test/acme/app"}, False),
        ({"repo": "/srv/app"}, False),
        ({"repo": "file:///srv/app"}, False),
        ({"repo": "app"}, False),
        ({"repo": "https://forge.test/acme/app", "model_url": "https://models.test/v1"}, True),
        ({"repo": "https://forge.test/acme/app", "model_url": "https://models.test/v1/../admin"}, False),
        ({"sandbox": {"model": True}, "command": None, "model_url": "http://10.0.0.5:5432"}, False),
    ],
)
def test_a_member_names_only_listed_repositories_and_model_urls(fields, allowed):
    with expecting(allowed):
        require_listed_task(PROJECT, TaskSpec(**{"command": "true"} | fields))


@pytest.mark.parametrize(
    ("rule", "allowed"),
    [
        ({"allow": "api.test:8443"}, True),
        ({"allow": "*:*"}, True),  # names no one service, so the gateway keeps it to public addresses
        ({"allow": "8.8.8.8:53"}, True),
        ({"allow": "registry:pip"}, True),
        ({"deny": "127.0.0.1:22"}, True),
        ({"allow": "10.0.0.5:5432"}, True),
        ({"allow": "db.test:1", "to": "10.0.0.5:5432"}, True),
        ({"allow": "10.0.0.5:5432", "to": "10.0.0.6:5432"}, False),
        ({"allow": "db.test", "to": "inside.test:443"}, False),
        ({"ask": "localhost:22"}, False),
        ({"allow": "10.0.0.5:22"}, False),
        ({"allow": "[::ffff:127.0.0.1]:22"}, False),
        ({"allow": "[fd00::1]:22"}, False),
        ({"allow": "169.254.0.1:80"}, False),
    ],
)
def test_a_member_names_only_listed_services(rule, allowed):
    with expecting(allowed):
        require_listed_services(PROJECT, policy_with(rule))


def test_a_service_that_was_cleared_may_stay_only_as_it_is():
    rule = {"allow": "db.test", "to": "10.0.0.9:80", "methods": ["GET"]}
    kept = policy_with(rule).network.rules
    require_listed_services(PROJECT, policy_with(rule, {"allow": "api.test"}), kept)
    with expecting(False):
        require_listed_services(PROJECT, policy_with(rule | {"methods": ["GET", "POST"]}), kept)


@pytest.mark.parametrize("prefix", ["", "https://", "/srv", "http://forge.test", "https://forge.test/a/.."])
def test_a_prefix_that_is_no_forge_is_refused(prefix):
    with pytest.raises(ValueError, match="repositories"):
        ProjectSettings(repositories=[prefix])
