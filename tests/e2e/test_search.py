"""Search over a real dsh run, whose model is scripted."""

import pytest

from taskcell_api.scripted_model import Call, Say
from tests.support.tasks import scripted


@pytest.mark.fast
def test_each_part_of_a_conversation_is_found(fast_tasks):
    command = "printf 'quokka%s\\n' 77 | tee wombat_notes.txt\n: numbat"
    steps = (Call("bash", command=command, description="Take notes"), Say("The \x1b]0;echidna is done."))
    with scripted(*steps) as (_, flags, env):
        ended = fast_tasks.run(fast_tasks.repo(), "Count the platypuses", *flags, env=env)

    def kinds(query):
        return [hit.snippet.kind for hit in fast_tasks.server.client.search(query)]

    assert kinds("platypus") == ["prompt"]
    assert kinds("numbat") == ["tool"]
    assert kinds("quokka77") == ["output"]
    assert kinds("wombat_notes.txt") == ["path"]
    heading, snippet = fast_tasks.taskcell("search", "echidna").out.splitlines()
    assert heading.startswith(ended.result["task"])
    assert snippet == "  message: The \\x1b]0;echidna is done."
    assert "No finished run" in fast_tasks.taskcell("search", "echidna", "bilby").err
    assert fast_tasks.taskcell("search", "?").code == 2
