import pytest

from taskcell.core.actions import ToolAction
from taskcell.core.errors import BadInput
from taskcell.core.text import printable
from taskcell.policy.document import Policy
from taskcell.policy.grants import grant
from taskcell.policy.network import NetworkRule
from taskcell_api.policy_text import read_policy, suggested_rule, write_policy
from tests.support.browser import HOSTILE


def test_a_policy_comes_back_from_the_editor_as_it_went_in():
    policy = Policy(
        network={"rules": [{"ask": "*.example.org", "approver": "human"}, {"allow": "no", "methods": "GET"}]},
        tools=[{"deny": "bash", "match": f"{HOSTILE}\r\n é: *"}],
        limits={"memory": "1025MiB", "egress": 1_000_001, "time": 0.04},
    )
    policy = grant(policy, ToolAction(tool="bash", arguments={"command": "x " * 300}))
    text = write_policy(policy)
    assert printable(text) == text
    assert read_policy(text) == policy
    assert "disk: 10GiB" in text
    assert "timeout: 10m" in text


@pytest.mark.parametrize(
    ("text", "said"),
    [(" \n", "empty"), ("mode: read-only\nuser: x", "policy, line 2: user"), ("mode: \ud800", "UTF-8")],
)
def test_text_that_is_no_policy_is_refused_with_its_cause(text, said):
    with pytest.raises(BadInput, match=said):
        read_policy(text)


def test_each_form_of_a_suggestion_becomes_its_rule():
    narrow = NetworkRule(allow="a.test", methods=["POST"], paths=["/a b"], phases=["check"])
    assert suggested_rule(str(narrow)) == narrow
    assert suggested_rule("--allow a.test:8080") == NetworkRule(allow="a.test:8080")
    assert suggested_rule("--allow '[2001:db8::1]:22'") == NetworkRule(allow="[2001:db8::1]:22")
    assert [suggested_rule(each) for each in (None, "--allow '", "{allow: <x>}")] == [None] * 3
