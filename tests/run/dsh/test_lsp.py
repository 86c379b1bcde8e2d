"""The `lsp` tool and terminals in real dsh, when things go wrong or change. The model is scripted."""

import json
import re

import pytest

from taskcell.core.language_servers import LanguageServer
from taskcell.run.dsh import profile
from taskcell.vm.launcher import Launcher
from taskcell_api.scripted_model import Call, Say
from tests.support.dsh import bash, dsh_in_guest
from tests.support.lsp import CANCELLER, SERVER, lsp, results, typed
from tests.support.switches import PERSON

pytestmark = pytest.mark.fast

SERVERS = (
    LanguageServer(name="notes", command="python3 /workspace/server.py", extensions=(".note",)),
    LanguageServer(name="absent", command="no-such-server --stdio", extensions=(".gone",)),
)
FAULTS = {
    "crash": "notes ended (exit code 1). The next call starts it again.\n"
    "The end of its stderr:\nout of cheese",
    "babble": 'notes sent text that is not the protocol, "Welcome to the server!',
    "huge": "notes sent a message of over 16 MiB",
    "shape": "notes gave an answer of the wrong shape",
    "refuse": "notes refused textDocument/hover: not today",
}


@pytest.fixture
def dsh(vm_home, namespace_driver, images):
    return lambda **options: dsh_in_guest(Launcher(vm_home, namespace_driver, images), images, **options)


async def answers(task, *calls):
    turn = await task.play(*calls, Say("Done."))
    assert turn.completed, turn.error
    return results(task.scripted)[-len(calls) :]


async def test_a_faulty_server_or_call_gets_a_clear_error_and_the_next_call_works(dsh):
    async with dsh() as task:
        await profile.offer_language_servers(task.guest, SERVERS)
        files = {
            "server.py": SERVER,
            "a.note": "🙂 ok\n",
            "b.note": "\n".join(FAULTS),
            "a.gone": "",
            "a.txt": "",
        }
        for name, text in files.items():
            await task.guest.put(f"/workspace/{name}", text.encode())
        good = lsp("hover", "a.note", 1, 3)

        for line, words in enumerate(FAULTS.values(), 1):
            failed, worked = await answers(task, lsp("hover", "b.note", line, 1), good)
            assert words in failed
            assert worked.startswith("at <ok>")

        mistakes = {
            "absent is not installed": lsp("diagnostics", "a.gone"),
            "there are servers for .note, .gone, .py, .pyi": lsp("hover", "a.txt", 1, 1),
            "c.note does not exist": lsp("hover", "c.note", 1, 1),
            "no line 2: the file has 1": lsp("hover", "a.note", 2, 1),
            "no column 9: line 1 has 4 characters": lsp("hover", "a.note", 1, 9),
            "counted from 1": lsp("hover", "a.note", 0, 0),
            "operation must be one of": lsp("rename", "a.note", 1, 1),
        }
        for words, answer in zip(mistakes, await answers(task, *mistakes.values()), strict=True):
            assert words in answer

        many, _, changed, _, removed = await answers(
            task, lsp("references", "a.note", 1, 3), bash("echo new > b.note"), good, bash("rm b.note"), good
        )
        assert many.splitlines() == ["70 references, of which the first 50:", *["a.note:1:3: 🙂 ok"] * 50]
        assert changed.endswith(r"with ['new\n', '🙂 ok\n']")
        assert removed.endswith(r"with ['🙂 ok\n']")


async def test_a_new_file_mode_closes_terminals_and_restarts_servers_under_it(dsh):
    async with dsh() as task:
        marking = LanguageServer(name="marking", command="echo >> starts; pylsp", extensions=(".py",))
        await profile.offer_language_servers(task.guest, [marking])
        await task.guest.put("/workspace/a.py", b"import json\njson.loads\n")
        ask, opening = lsp("definition", "a.py", 2, 7), Call("terminal_open", type="shell")
        calls = (
            opening,
            typed("sleep 1000", run_in_background=True),
            ask,
            Call("terminal_signal", sessionId="pty-1", signal="SIGINT"),
            Call("job_output", job_id="pty-send-1", wait=True),
            typed("echo status $?"),
        )
        # dsh tells the model that the job has ended. If that is late, it takes a model call of its own.
        turn = await task.play(*calls, Say("Done."), Say("Noted."))
        assert turn.completed, turn.error
        _, _, before, _, _, interrupted = results(task.scripted)[-len(calls) :]
        if turn.text == "Done.":
            await task.play()
        assert "status 130" in interrupted
        assert "def loads(" in before

        await task.switch.set_policy(task.switch.policy.model_copy(update={"mode": "read-only"}), PERSON)
        listed, _, written, after, starts = await answers(
            task, Call("terminal_list"), opening, typed("touch b", "pty-2"), ask, bash("wc -l < starts")
        )
        assert listed == "(no terminal sessions)"
        assert "Read-only file system" in written
        assert after == before
        assert re.match(r"1\b", starts)


async def test_a_cancelled_call_keeps_the_server_and_a_late_one_ends_it(dsh, monkeypatch):
    def hurried(model, patience, files=profile.files):
        shipped = files(model, patience)
        rows = [
            *json.loads(shipped["host.yml"]),
            {"id": "tool-lsp", "config": {"patience": 0.1}},
            {"insert": [{"id": "canceller", "name": f"{profile.FOLDER}/canceller.mjs"}]},
        ]
        return {**shipped, "host.yml": json.dumps(rows).encode(), "canceller.mjs": CANCELLER}

    monkeypatch.setattr(profile, "files", hurried)
    async with dsh() as task:
        await profile.offer_language_servers(task.guest, SERVERS)
        for name, text in {"server.py": SERVER, "a.note": "ok\nhang", "cancelled.note": "hang"}.items():
            await task.guest.put(f"/workspace/{name}", text.encode())
        good = lsp("hover", "a.note", 1, 1)

        [first] = await answers(task, good)
        assert "aborted" in (await task.play(lsp("hover", "cancelled.note", 1, 1))).error
        second, late, third = await answers(task, good, lsp("hover", "a.note", 2, 1), good)

        assert second.endswith(r"with ['hang', 'ok\nhang']")
        assert "notes did not answer textDocument/hover within 3 s" in late
        assert third == first
