from pathlib import Path

import pytest

from taskcell.core.errors import BadInput
from taskcell.core.task import TaskSpec
from taskcell.policy.document import Policy
from taskcell_api.cli import grammar
from taskcell_api.cli.submitting.submission import credentials_for, read_submission

EXAMPLES = Path(__file__).parents[3] / "examples"


def submission(*argv):
    return read_submission(grammar.submit_task().parse([str(word) for word in argv]))


@pytest.fixture
def task_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks/policy.yaml").write_text("mode: read-only")
    (tmp_path / "policy.yaml").write_text("mode: danger-full-access")
    path = Path("tasks/task.yaml")
    path.write_text("prompt: fix\nrepo: ../app\nout: proof\npolicy: policy.yaml\ncheck: [a, b]\njson: true\n")
    return path


def test_paths_in_a_task_file_are_relative_to_the_file(task_file, tmp_path):
    read = submission("-f", task_file)
    assert (read.spec.repo, read.out) == (str(tmp_path / "app"), tmp_path / "tasks/proof")
    assert (read.policy.mode, read.as_json) == ("read-only", True)


def test_flags_win_and_their_paths_are_relative_to_the_current_folder(task_file, tmp_path):
    read = submission("other", "-f", task_file, "--repo", "lib", "--policy", "policy.yaml", "--check", "c")
    assert (read.spec.prompt, read.spec.repo, read.spec.check) == ("other", str(tmp_path / "lib"), ("c",))
    assert read.policy.mode == "danger-full-access"


def test_a_mistake_in_an_inline_policy_is_reported_once_with_its_line(task_file):
    task_file.write_text("prompt: fix\nrepo: .\npolicy:\n  limits:\n    cpus: 0\n")
    with pytest.raises(BadInput) as refusal:
        submission("-f", task_file)
    assert str(refusal.value) == "tasks/task.yaml, line 5: policy.limits.cpus: it must be at least 1"


@pytest.mark.parametrize("url", ["https://example.com/a.git", "git@example.com:a.git", "file:///a"])
def test_a_url_is_not_taken_for_a_relative_path(url):
    assert submission("fix", "--repo", url).spec.repo == url


def test_the_examples_mean_what_they_say():
    task, codemod, report = (
        submission("-f", EXAMPLES / name, "--repo", ".")
        for name in ("task.yaml", "codemod.yaml", "report.json")
    )
    assert (len(task.spec.check), task.spec.timeout, task.policy.credentials) == (2, 1200, ())
    assert [rule.allow for rule in task.policy.network.rules] == ["registry:pip"]
    assert codemod.spec.command.endswith(r"'s/\bassertEquals\b/assertEqual/g'")
    assert (report.spec.report, report.policy.mode) == (True, "read-only")


def test_only_the_key_that_the_task_needs_is_sent(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "one")
    monkeypatch.setenv("OPENAI_API_KEY", "two\r\n")
    sent = credentials_for(TaskSpec(prompt="fix", repo=".", model="openai/x"), Policy())
    assert {name: key.get_secret_value() for name, key in sent.items()} == {"OPENAI_API_KEY": "two"}
    assert credentials_for(TaskSpec(command="make", repo="."), Policy()) == {}


def test_allow_and_never_ask_are_merged_into_the_policy(task_file):
    task_file.write_text("prompt: fix\nrepo: .\nallow: a.test\nnever-ask: true\npolicy: policy.yaml\n")
    policy = submission("-f", task_file).policy
    assert ([rule.allow for rule in policy.network.rules], policy.approvals.ask) == (["a.test"], False)
    policy = submission("-f", task_file, "--allow", "b.test:22", "--allow", "registry:pip").policy
    assert [rule.allow for rule in policy.network.rules] == ["b.test:22", "registry:pip"]
    assert policy.mode == "read-only"


def test_the_values_of_the_policys_secrets_are_sent(monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "made-up")
    policy = Policy.model_validate({"secrets": [{"env": "SERVICE_TOKEN", "hosts": ["a.test"]}]})
    assert list(credentials_for(TaskSpec(command="make", repo="."), policy)) == ["SERVICE_TOKEN"]
