import json
from base64 import b64decode

import pytest
from pydantic import SecretStr

from taskcell.core.errors import BadInput
from taskcell.core.images import parse_image
from taskcell.run.images.logins import find_login, login_in, logins_for

AUTHS = {
    "one.test": {"auth": "T05F"},
    "one.test/team": {"auth": "VEVBTQ=="},
    "https://two.test:5000": {"username": "u", "password": "p:w"},
    "https://index.usual.test/v1/": {"auth": "VVNVQUw="},
}


@pytest.fixture
def home(tmp_path):
    (tmp_path / ".docker").mkdir()
    (tmp_path / ".docker/config.json").write_text(json.dumps({"auths": AUTHS, "psFormat": "x"}))
    return {"HOME": str(tmp_path), "PATH": str(tmp_path)}


def found(image, environment):
    login = find_login(parse_image(image), environment)
    return login and b64decode(login.user_and_password).decode()


def test_the_narrowest_entry_for_the_images_own_registry_is_used(home):
    expected = {
        "one.test/a": "ONE",
        "one.test/team/a": "TEAM",
        "one.test/teams": "ONE",
        "two.test:5000/a": "u:p:w",
        "node:22": None,
        "usual.test/library/node": "USUAL",
        "two.test/a": None,
        "one.test.evil/a": None,
    }
    assert {image: found(image, home) for image in expected} == expected


def test_only_that_entry_leaves_the_submitter(home):
    [sent] = logins_for("one.test/a", home).values()
    assert json.loads(sent.get_secret_value()) == {"auths": {"one.test": {"auth": "T05F"}}}
    assert logins_for(None, home) == logins_for("./image.tar", home) == {}


def test_the_variable_comes_before_the_files(home):
    variable = json.dumps({"auths": {"one.test": {"auth": "VkFS"}}})
    assert found("one.test/a", {**home, "DOCKER_AUTH_CONFIG": variable}) == "VAR"


def test_a_helper_is_run_for_the_submitters_own_file_and_never_for_a_credential(home, tmp_path):
    helper = tmp_path / "docker-credential-vault"
    helper.write_text("""#!/bin/sh\nread -r host; echo '{"Username": "'$host'", "Secret": "s"}'\n""")
    helper.chmod(0o755)
    text = json.dumps({"credHelpers": {"one.test": "vault", "two.test": "absent"}})
    (tmp_path / ".docker/config.json").write_text(text)

    assert (found("one.test/a", home), found("two.test/a", home)) == ("one.test:s", None)
    assert login_in(SecretStr(text), parse_image("one.test/a")) is None


def test_a_malformed_login_is_refused_and_not_quoted():
    with pytest.raises(BadInput, match="DOCKER_AUTH_CONFIG does not hold") as refusal:
        found("one.test/a", {"DOCKER_AUTH_CONFIG": "ada:hunter2"})
    assert "hunter2" not in str(refusal.value)
