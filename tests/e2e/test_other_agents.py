"""`--command` as an agent that calls the model, which is scripted."""

from pathlib import Path

import pytest

from taskcell_api.scripted_model import Call, Say, ScriptedModel
from tests.support.dsh import KEY
from tests.support.tasks import holders_of

MINI = Path(__file__).parents[2] / "examples" / "mini-swe-agent.yaml"
ASKING = """\
import json, os, urllib.request
prompt = {"role": "user", "content": open(os.environ["TASKCELL_PROMPT_FILE"]).read()}
body = json.dumps({"model": os.environ["OPENAI_MODEL"], "messages": [prompt]}).encode()
reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
open("answer", "w").write(reply["choices"][0]["message"]["content"])
"""

pytestmark = pytest.mark.fast


def test_a_command_gets_the_prompt_and_the_model_but_never_the_key(fast_tasks):
    prompt = "say $(nothing) 'else'"
    with ScriptedModel([Say("forty-two")]) as model:
        ended = fast_tasks.run(
            fast_tasks.repo({"ask.py": ASKING}),
            *(prompt, "--command", "python3 ask.py && env", "--check", "grep -x forty-two answer"),
            *("--model", "openai/m", "--model-url", model.url("openai")),
            env={"OPENAI_API_KEY": KEY},
        )

    assert ended.verdict == "pr"
    [request] = model.requests
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert request.body["messages"][0]["content"].startswith(prompt)
    assert "grep -x forty-two answer" in request.body["messages"][0]["content"]
    assert {f"TASKCELL_PROMPT={prompt}", "OPENAI_API_KEY=the-gateway-adds-the-key"} <= set(
        ended.output("agent").splitlines()
    )
    assert len(ended.logged("model.response")) == 1
    assert ended.result["tokens"]["output"] > 0
    assert holders_of(KEY, ended.bundle) == []


def test_a_command_that_names_a_model_needs_its_key(fast_tasks):
    flags = ("--repo", fast_tasks.repo(), "--command", "true", "--model", "anthropic/m")
    ran = fast_tasks.taskcell("submit", *flags)
    assert ran.code == 2
    assert "ANTHROPIC_API_KEY is not set" in ran.err


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_mini_swe_agent_fixes_a_bug(fast_tasks, provider):
    steps = ["echo new >note", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    with ScriptedModel([Call("bash", command=step) for step in steps]) as model:
        ended = fast_tasks.run(
            fast_tasks.repo({"note": "old\n"}),
            *("renew the note", "-f", MINI, "--check", "grep -x new note"),
            *("--model", f"{provider}/m", "--model-url", model.url(provider)),
            env={f"{provider.upper()}_API_KEY": KEY},
        )

    assert ended.verdict == "pr", ended.output("agent")
    assert [entry["tool_calls"] for entry in ended.logged("model.response")] == [1, 1]
    assert "renew the note" in str(model.requests[0].body["messages"])
    assert holders_of(KEY, ended.bundle) == []
