"""Where a stored secret may go, and how it is kept."""

import pytest
from pydantic import SecretStr

from taskcell.core.errors import BadInput, Conflict
from taskcell.core.remote import Remote
from taskcell.core.task import TaskSpec
from taskcell.fleet.access.callers import Forbidden
from taskcell.fleet.access.destinations import Binding
from taskcell.fleet.access.lending import lend
from taskcell.fleet.access.projects import Projects
from taskcell.fleet.access.secrets import Secrets, StoredSecret
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.access.views import ProjectSettings
from taskcell.policy.document import Policy
from tests.support.records import SOMEONE, database, execute, files_holding

VALUE = "made-up-0123456789"
COMMAND = TaskSpec(repo="/repo", command="true")


def stored(*hosts, plaintext=False):
    return StoredSecret(SecretStr(VALUE), Binding(hosts, plaintext))


def using(name, *hosts, plaintext=False, rules=()):
    secrets = [{"env": name, "hosts": hosts, "plaintext": plaintext}]
    return Policy.model_validate({"secrets": secrets, "network": {"rules": rules}})


def is_lent(name, secret, spec=COMMAND, policy=None, forge=None, vetted=False):
    try:
        return name in lend({name: secret}, spec, policy or Policy(), forge, vetted=vetted).credentials
    except Forbidden as refusal:
        message = str(refusal)
    assert VALUE not in message
    return False


@pytest.mark.parametrize(
    ("secret", "policy", "lent"),
    [
        (stored("api.test"), using("S", "api.test"), True),
        (stored("api.test"), using("S", "api.test:8443"), True),
        (stored("*.corp.test"), using("S", "a.corp.test", "*.b.corp.test"), True),
        (stored("api.test", plaintext=True), using("S", "api.test", plaintext=True), True),
        (stored("api.test"), using("S", "api.test", plaintext=True), False),
        (stored("api.test"), using("S", "api.test", "evil.test"), False),
        (stored("api.test:443"), using("S", "api.test"), False),
        (stored("a.corp.test"), using("S", "*.corp.test"), False),
        (stored("*.corp.test"), using("S", "evilcorp.test"), False),
        (stored("api.test"), using("S", "api.test", rules=[{"allow": "*", "to": "evil.test:443"}]), False),
        (stored("api.test"), using("S", "api.test", rules=[{"allow": "db.test", "to": "db.test:1"}]), True),
        (stored("a.test", "b.test"), using("S", "a.test", rules=[{"ask": "a.test", "to": "b.test:1"}]), True),
    ],
)
def test_a_policy_gets_a_secret_only_if_every_destination_is_among_its_hosts(secret, policy, lent):
    assert is_lent("S", secret, policy=policy) is lent


@pytest.mark.parametrize(
    ("secret", "url", "lent"),
    [
        (stored("api.deepseek.com"), None, True),
        (stored("models.test"), None, False),
        (stored("api.deepseek.com"), "https://models.test/v1", False),
        (stored("models.test"), "https://models.test/v1", True),
        (stored("models.test"), "http://models.test/v1", False),
        (stored("models.test:80", plaintext=True), "http://models.test/v1", True),
    ],
)
def test_a_model_key_follows_the_model_url(secret, url, lent):
    assert is_lent("DEEPSEEK_API_KEY", secret, TaskSpec(repo="/repo", prompt="x", model_url=url)) is lent


def test_a_forge_token_needs_both_of_the_forges_hosts():
    forge = Remote.parse("https://github.com/acme/app")
    assert is_lent("GITHUB_TOKEN", stored("github.com", "api.github.com"), forge=forge)
    lent = lend({"GITHUB_TOKEN": stored("github.com")}, COMMAND, Policy(), forge, vetted=False)
    assert lent.credentials == {}
    with pytest.raises(Forbidden, match=r"send it to api\.github\.com:443"), lent.explaining():
        raise BadInput("GITHUB_TOKEN is not set")


def test_a_forge_token_that_a_policy_uses_too_must_be_vetted_and_fit_both():
    forge, secret = Remote.parse("https://forge.test/acme/app"), stored("forge.test")
    within, beyond = using("GITEA_TOKEN", "forge.test"), using("GITEA_TOKEN", "evil.test")
    assert is_lent("GITEA_TOKEN", secret, policy=within, forge=forge, vetted=True)
    assert not is_lent("GITEA_TOKEN", secret, policy=within, forge=forge)
    assert not is_lent("GITEA_TOKEN", secret, policy=beyond, forge=forge, vetted=True)
    elsewhere = Remote.parse("https://evil.test/acme/app")
    assert not is_lent("GITEA_TOKEN", secret, policy=within, forge=elsewhere, vetted=True)


@pytest.mark.parametrize("edit", ["hosts = '[\"evil.test\"]'", "plaintext = 1", "project = 'other'"])
def test_a_secret_is_encrypted_and_an_edit_to_its_row_cannot_redirect_it(tmp_path, edit):
    with database(tmp_path) as engine:
        Projects(engine).put("other", ProjectSettings())
        secrets = Secrets(engine, Vault(bytes(32)))
        secrets.put("default", "S", stored("api.test"), SOMEONE)
        assert (secrets.open("default", ["S"]), secrets.open("other", ["S"])) == (
            {"S": stored("api.test")},
            {},
        )
        assert files_holding(tmp_path, b"api.test")
        assert files_holding(tmp_path, VALUE.encode()) == []
        execute(engine, f"UPDATE secret SET {edit}")
        with pytest.raises(Conflict, match="store it again"):
            secrets.open("other" if "other" in edit else "default", ["S"])
