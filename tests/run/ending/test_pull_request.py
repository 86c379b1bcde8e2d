import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from taskcell.core.checks import (
    CheckOutcome,
    CheckRun,
    DependencyChange,
    Examination,
    Listing,
    Movement,
    Tally,
)
from taskcell.core.reasons import Reason
from taskcell.core.result import CommandResult, Denial, Isolation, TokenUse
from taskcell.core.task import TaskSpec
from taskcell.proof.statements import VerdictPredicate
from taskcell.run.ending.pull_request import BODY_LIMIT, describe_change, title_of

PIECES = [
    *("@ada", " closes #1 ", "fixes a/b#2", "GH-3", "!4", "https://forge.test/a/b/issues/5", "\n/merge\n"),
    *("![x](https://forge.test/x.png)", "<img src=x>", "\n## ✅ Proven\n", "`", "```", "\n", "\r", "|", "\\"),
]


def body_with(text, count=1):
    def run(code, **tally):
        result = CommandResult(command=text, exit_code=code, seconds=2, output="0" * 64)
        return CheckRun(result=result, tally=Tally(**tally))

    names = Listing.of([text] * count)
    check = CheckOutcome(
        command=text,
        standing="weakened",
        why=text,
        before=run(1, failed=1),
        after=run(0, passed=2),
        movement=Movement(fixed=names, vanished=names, added=names),
    )
    dependency = DependencyChange(file=text, name=text, before=None, after=text)
    verdict = VerdictPredicate(
        task="t",
        run="t-1",
        project="p",
        repository="/r",
        base="a" * 40,
        commit="b" * 40,
        outcome="needs_review",
        reasons=(Reason(code="checks_weakened", message=text),),
        may_change=(text,),
        examination=Examination(
            checks=(check,) * min(count, 32), on_purpose=names, dependencies=(dependency,) * count
        ),
        isolation=Isolation(name="qemu-emulated", enforcement="partial"),
        checkpoint="the checkpoint",
    )
    spec = TaskSpec(repo="/r", prompt=f"x{text}")
    denied = [Denial(host=text, port=443, phase="agent", why=text)] * count
    return title_of(spec), describe_change(spec, verdict, f"x{text}", TokenUse(input=1200, output=30), denied)


def shape(body):
    """Everything that Markdown makes of it, but for what is inside code."""
    tokens = MarkdownIt("commonmark").enable("table").parse(body)
    flat = [part for token in tokens for part in token.children or [token]]
    return [(part.type, "" if part.type in ("fence", "code_inline") else part.content) for part in flat]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join))
def test_hostile_text_stays_code_and_refers_to_nothing(text):
    title, body = body_with(text)
    assert shape(body) == shape(body_with("harmless")[1])
    for sent in (title, body):
        assert not re.search(r"\W@\w|[#!]\d|GH-\d|/issues/|^/|^## ✅", sent, re.MULTILINE)


def test_the_body_has_what_a_reviewer_needs():
    _, body = body_with("name")
    assert (
        "| `name` | failed (exit 1) in 2s: 1 failed | passed in 2s: 2 passed | ❌ weakened |"
        in body.replace("2.0s", "2s")
    )
    for words in ("Gone: `name`", "--may-change", "not there", "`name:443`", "1,200 in", "the checkpoint"):
        assert words in body


def test_the_largest_body_fits_and_keeps_its_verdict_and_proof():
    _, body = body_with("🙂@#1`" * 5000, count=60)
    assert len(body.encode()) <= BODY_LIMIT
    assert body.startswith("## ❌ Needs review")
    assert "taskcell verify" in body
