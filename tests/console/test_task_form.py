import pytest

from taskcell.core.errors import BadInput
from taskcell.core.task import TaskSpec
from taskcell.policy.document import Policy
from taskcell_api.console.task_form import LABELS, TaskForm, in_the_forms_words


def form(**typed):
    return TaskForm(**{"nonce": "0" * 32, "repo": "/repo", "prompt": "Fix it"} | typed)


def test_blank_fields_are_left_to_the_defaults_and_the_project_file():
    texts = [name for name in LABELS if TaskForm.model_fields[name].annotation is str]
    blank = dict.fromkeys(texts, " \r\n") | {
        "repo": " /repo ",
        "prompt": "Fix it\r\nsoon\r\n",
        "attempts": "1",
    }
    submission = form(**blank).submission(own_machine=True)
    assert submission.spec == TaskSpec(repo="/repo", prompt="Fix it\nsoon")
    assert (submission.policy, submission.stored_policy, submission.credentials) == (Policy(), None, {})


def test_lists_have_an_item_on_each_line():
    typed = form(
        check="make a b\r\n\r\n lint ", allow="a.test, b.test:8443\nregistry:pip", draft="on", attempts="3"
    )
    submission = typed.submission(own_machine=False)
    assert submission.spec.check == ("make a b", "lint")
    assert (submission.spec.draft, submission.spec.attempts) == (True, 3)
    assert submission.policy == Policy().allowing(["a.test", "b.test:8443", "registry:pip"])


def test_only_the_servers_owner_has_its_home_folder(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    assert form(repo="~/code").submission(own_machine=True).spec.repo == "/home/ada/code"
    assert form(repo="~/code").submission(own_machine=False).spec.repo == "~/code"


def test_a_typed_key_goes_only_to_its_own_provider():
    keys = {"deepseek_key": "one", "anthropic_key": " two ", "forge_token": "three"}
    sent = form(model="anthropic/some", **keys).submission(own_machine=False).credentials
    assert {name: key.get_secret_value() for name, key in sent.items()} == {"ANTHROPIC_API_KEY": "two"}
    sent = form(repo="https://git.test/a/b", forge="gitea", **keys).submission(own_machine=False).credentials
    assert list(sent) == ["DEEPSEEK_API_KEY", "GITEA_TOKEN"]


def test_the_same_form_is_one_task_and_its_key_tells_nothing_of_a_secret():
    assert form().idempotency_key == form(deepseek_key="secret").idempotency_key
    assert len({each.idempotency_key for each in (form(), form(ref="b"), form(nonce="1" * 32))}) == 3


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ({"timeout": "soon"}, "“Time limit”: 'soon' is not a duration"),
        ({"prompt": ""}, "The task says nothing to do; give a “Prompt”, or a “Command”"),
        ({"prompt": "x" * 200_001}, "“Prompt”: it is longer than"),
        ({"prompt": "\ud800"}, "“Prompt”: "),
        ({"repo": " "}, "The task names no repository"),
        ({"allow": "a.test:port"}, "“Allowed hosts”: "),
        ({"allow": "a.test", "stored_policy": "ci"}, "“Stored policy” is the whole policy"),
        ({"stored_policy": "No such"}, "“Stored policy”: "),
        ({"model_url": "ftp://x"}, "“Model URL”: it must be an http or https URL"),
    ],
)
def test_a_refusal_names_the_field_by_its_label(typed, words):
    assert form(**typed).idempotency_key
    with pytest.raises(BadInput) as refused:
        form(**typed).submission(own_machine=False)
    assert in_the_forms_words(str(refused.value)).startswith(words)
