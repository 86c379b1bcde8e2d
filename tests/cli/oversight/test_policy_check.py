from pathlib import Path

import pytest

from tests.support.commands import Commands

EXAMPLE = str(Path(__file__).parents[3] / "examples/policy.yaml")


@pytest.fixture
def check(tmp_path):
    presets = "{pip: {urls: 'https://index.test/simple', downloads: 'https://files.test'}"
    (tmp_path / "config.yaml").write_text(
        f"registries: {presets}, npm: {{enabled: no}}, apt: {{enabled: no}}}}"
    )
    commands = Commands({"TASKCELL_HOME": str(tmp_path)}, tmp_path)
    return lambda *argv: commands("policy", "check", *argv)


def test_it_tells_each_phase_s_decision_and_starts_no_server(check, tmp_path):
    subjects = ("https://api.example.com/v1/a", "files.test/a.whl", "10.0.0.1:80")
    ran = check(EXAMPLE, *subjects, "--allow", "10.0.0.1", "--tool", "bash", "make && git push", "--json")
    effects = [decision["effect"] for decision in ran.json["decisions"]]
    assert effects == [*["allow", "allow", "deny"] * 2, "deny", "deny", "deny", "ask"]
    assert ran.json["decisions"][0]["secrets"] == ["SERVICE_TOKEN"]
    assert [path.name for path in tmp_path.iterdir()] == ["config.yaml"]


def test_it_says_what_would_allow_a_host_and_what_looks_mistaken(check, tmp_path):
    (tmp_path / "p.yaml").write_text("network: {rules: [{allow: a.b.test}, {deny: '*.b.test'}]}")
    ran = check("p.yaml", "other.test:22")
    assert "to allow it: --allow other.test:22" in ran.out
    assert "{allow: a.b.test} never decides" in ran.err


def test_a_bad_subject_is_bad_input(check):
    ran = check("ftp://a.test/x")
    assert (ran.code, "http or https" in ran.err) == (2, True)
