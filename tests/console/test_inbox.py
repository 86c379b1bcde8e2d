from taskcell.fleet.records import Records
from taskcell_api.console.pages import environment
from taskcell_api.console.task_rows import Row
from tests.support.records import database, new_task


def test_the_inbox_does_not_say_that_nothing_waits_while_a_host_is_silent(tmp_path):
    with database(tmp_path) as engine:
        row = Row(Records(engine).add(new_task()), None, None)
    inbox = environment().get_template("inbox.html")
    values = {
        "approvals": [],
        "more": (),
        "sections": {"unsettled": [], "running": [row], "queued": [], "finished": []},
    }
    assert "Nothing needs you" in inbox.render(trouble=None, **values)
    silent = inbox.render(trouble="host a does not answer", **values)
    assert "may be missing: host a does not answer" in silent
    assert "Nothing needs you" not in silent
