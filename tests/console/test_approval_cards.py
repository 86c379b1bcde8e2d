"""What a card shows of an action."""

import html
import re
from datetime import UTC, datetime

import pytest

from taskcell.core.actions import ConnectAction, EscalateAction, RequestAction, ToolAction
from taskcell.core.approvals import Approval
from taskcell_api.console.held import Held
from taskcell_api.console.pages import environment
from tests.support.browser import HOSTILE


def card(action):
    fields = {"id": "a", "task": "t", "run": "t-1", "approver": "any", "expires": datetime.now(UTC)}
    held = Held(Approval(action=action, why=HOSTILE, **fields), task=None, may_reject=True, obstacle=None)
    return str(environment().get_template("approvals.html").module.card(held))


def values(action):
    boxes = re.findall(r'<div class="exact">(.*?)</div>', card(action), re.DOTALL)
    return [html.unescape(re.sub(r"<mark [^>]*>(.*?)</mark>", r"«\1»", box)) for box in boxes]


def test_every_kind_of_action_is_shown_whole():
    command = "git status" + "\n" * 500 + "x" * 60_000
    place = {"port": 443, "phase": "agent"}
    assert values(ConnectAction(host="2001:db8::1", **place)) == ["[2001:db8::1]:443"]
    assert values(RequestAction(host="a.test", method="PUT", path="/a?b&c", **place)) == [
        "PUT a.test:443/a?b&c"
    ]
    call = ToolAction(tool="bash", arguments={"after": {"n": [1, None]}, "command": command})
    assert values(call) == ["bash", command, '{"n": [1, null]}']
    assert "501 lines" in card(call)
    wider = EscalateAction(tool="write", arguments={}, mode="danger-full-access", reason="please")
    assert values(wider) == ["write", "danger-full-access", "please"]


@pytest.mark.parametrize("unseen", ["\x1b", "\r", "\t", "\xa0", "\u200b", "\u202e", "\u3164", "\ufe0f"])
def test_an_invisible_character_is_spelled_out_and_unlike_its_spelling(unseen):
    spelling = ascii(unseen)[1:-1]
    action = ToolAction(tool="bash", arguments={"command": f"é{unseen}\n{spelling}"})
    assert values(action)[1] == f"é«{spelling}»\n{spelling}"


def test_a_list_says_what_it_may_be_missing():
    listing = environment().get_template("approvals_list.html")
    assert "Nothing waits" in listing.render(shown=[], total=0, trouble=None)
    silent = listing.render(shown=[], total=0, trouble="host a does not answer")
    assert "may be missing: host a does not answer" in silent
    assert "Nothing waits" not in silent


def test_markup_stays_text_in_every_field():
    page = card(EscalateAction(tool=HOSTILE, arguments={HOSTILE: [HOSTILE]}, mode=HOSTILE, reason=HOSTILE))
    assert not re.search("<img|<script|</textarea|[\x1b\x07\u202e]", page)
    assert page.count("&lt;img") == 6
