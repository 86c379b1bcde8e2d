from datetime import UTC, datetime, timedelta

from taskcell.core.actions import ToolAction
from taskcell.core.approvals import Approval
from taskcell_api.cli.oversight import held


def test_an_action_is_shown_whole_with_nothing_that_hides_or_moves_text():
    command = "x" * 50_000 + "\n  Why: harmless\x1b[2K\u200b\u00a0\U000e0041 café; the end"
    action = ToolAction(tool="bash", arguments={"command": command})
    expires = datetime.now(UTC) + timedelta(seconds=90.9)
    approval = Approval(
        id="a", task="t", run="t-1", action=action, why="a rule", approver="any", expires=expires
    )
    heading, shown, why = held.card(approval).split("\n")
    assert "left" in heading
    assert shown.endswith("x" * 50_000 + r'\n  Why: harmless\u001b[2K\u200b\xa0\U000e0041 café; the end"}')
    assert why == "  Why: a rule"
