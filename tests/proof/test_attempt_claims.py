"""What a verifier asks of a deciding run's verdict, and of an attempt's."""

import pytest

from taskcell.core.attempts import AttemptRecord
from taskcell.core.result import CommandResult, Isolation, Outcome
from taskcell.proof.claims import seal_faults, verdict_faults
from taskcell.proof.expectations import Expectations, hold_to
from taskcell.proof.statements import Seal, Verdict

FULL, POLICY = Isolation(name="firecracker", enforcement="full"), "a" * 64


def deciding(**changes):
    usual = {"proven": True, "chosen": True, "commit": "c", "isolation": FULL, "policy": POLICY}
    return Verdict(
        **dict.fromkeys(("task", "run", "project", "repository", "base", "commit", "tree"), "c"),
        outcome=Outcome.PR,
        checks=("test",),
        results=(CommandResult(command="test", exit_code=0, seconds=1, output="0"),),
        isolation=FULL,
        policy=POLICY,
        attempts=(AttemptRecord(slot=1, run="t-1", **usual | changes),),
    )


@pytest.mark.parametrize("flaw", [{"proven": False}, {"chosen": False}, {"commit": "another"}])
def test_a_proven_verdict_must_rest_on_a_chosen_and_proven_attempt_with_its_commit(flaw):
    assert list(verdict_faults(deciding())) == []
    [fault] = verdict_faults(deciding(**flaw))
    assert "one chosen, proven attempt" in fault


def test_only_an_attempt_may_be_proven_and_not_delivered():
    seal = Seal(outcome=Outcome.PR)
    assert list(seal_faults(deciding(), seal)) == ["the seal claims pr, but names no delivery"]
    assert list(seal_faults(deciding().model_copy(update={"slot": 1, "attempts": ()}), seal)) == []


@pytest.mark.parametrize(
    "laxer",
    [
        {"isolation": Isolation(name="qemu-emulated", enforcement="partial")},
        {"policy": "b" * 64},
        {"policy_version": 2},
    ],
)
def test_a_gate_holds_the_run_where_the_agent_worked_to_its_terms(laxer):
    terms = {"repository": ("c",), "checks": ("test",), "enforcement": "full", "policies": (POLICY,)}
    expected = Expectations.model_construct(**terms)
    assert hold_to(expected, deciding(), None).faults == []
    [fault] = hold_to(expected, deciding(**laxer), None).faults
    assert fault.startswith("in attempt 1, ")
