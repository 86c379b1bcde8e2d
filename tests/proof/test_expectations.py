import re
from pathlib import Path

import pytest
import yaml

from taskcell.core.errors import BadInput
from taskcell.core.result import Isolation
from taskcell.core.services import Service
from taskcell.proof import Seal, Verdict
from taskcell.proof.expectations import Expectations, hold_to, read_expectations
from tests.support.bundles import BASE, CHECK, ISOLATION, SIGNER, STRANGER

ROOT = Path(__file__).parents[2]
FILE = {
    "repository": "git@forge.test:team/project.git",
    "signers": SIGNER.public_pem.decode(),
    "setup": "make deps",
    "checks": [CHECK],
    "may_change": ["tests/snapshots/**"],
    "reruns": 1,
    "isolation": "firecracker",
}
VERDICT = Verdict(
    task="t",
    run="r",
    project="p",
    repository="https://forge.test/team/project",
    base=BASE,
    outcome="pr",
    setup="make deps",
    checks=(CHECK,),
    image="i1",
    policy="p1",
    isolation=Isolation(name="firecracker", enforcement="full"),
)


def faults(seal=None, file=None, **fields):
    return hold_to(Expectations(**FILE | (file or {})), VERDICT.model_copy(update=fields), seal).faults


def test_a_proof_may_use_all_of_what_the_file_allows_or_none():
    assert faults() == faults(may_change=("tests/snapshots/**",), reruns=1) == []
    assert faults(file={"enforcement": "partial", "images": "i1", "policies": "p1"}) == []


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"checks": ("true",)}, "checks: the task had `true`"),
        ({"checks": ("rm tests/test_hard.py", CHECK)}, "checks:"),
        ({"setup": "make deps && rm tests/test_hard.py"}, "setup:"),
        ({"setup": None}, "setup: the task had none"),
        ({"env": {"PYTEST_ADDOPTS": "--collect-only"}}, "env:"),
        ({"services": (Service(name="redis"),)}, "services:"),
        ({"image_reference": "doctored"}, "image:"),
        ({"prepare": "ln -sf /bin/true /usr/bin/python3"}, "prepare:"),
        ({"junit": ("fake.xml",)}, "junit:"),
        ({"may_change": ("tests/snapshots/**", "**")}, "may_change: the task had `**`,"),
        ({"known_failures": ("*",)}, "known_failures:"),
        ({"exempt_paths": (".github/**",)}, "exempt_paths:"),
        ({"reruns": 2}, "reruns:"),
        ({"repository": "https://forge.test/team/project-fork"}, "not for `https://forge.test/team/project`"),
        ({"outcome": "needs_review"}, "the outcome is needs_review"),
        ({"outcome": "report"}, "the outcome is report"),
        ({"seal": Seal(outcome="needs_review")}, "the outcome is needs_review"),
        ({"isolation": Isolation(name="firecracker", enforcement="partial")}, "enforcement:"),
        ({"isolation": ISOLATION, "file": {"enforcement": "partial"}}, "isolation:"),
        ({"file": {"images": "i2"}}, "images:"),
        ({"file": {"policies": "p2"}}, "policies:"),
        ({"file": {"policies": "p1"}, "policy_version": 2}, "changed while it ran"),
    ],
)
def test_a_proof_on_looser_terms_satisfies_no_gate(fields, fault):
    [found] = faults(**fields)
    assert fault in found


def test_signers_are_inline_or_in_files_beside_it(tmp_path):
    (tmp_path / "old.pem").write_bytes(STRANGER.public_pem)
    (tmp_path / "expect.yaml").write_text(yaml.safe_dump(FILE | {"signers": [FILE["signers"], "old.pem"]}))
    assert read_expectations(tmp_path / "expect.yaml")[1] == SIGNER.public_pem + STRANGER.public_pem


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("checks: make\nsigners: a.pem\nmay_chnage: x", "line 4: 'may_chnage' is not a key; did you mean"),
        ("checks: make\nsigners: a.pem\nmay_change: '!x'", "line 4.*list what is allowed"),
        ("checks: make\nsigners: a.pem\noutcome: needs_review", "line 4"),
        ("checks: []\nsigners: a.pem", "line 2"),
        ("checks: make", "signers"),
        ("checks: make\nsigners: a.pem", r"signers\[0\]: cannot read .*a.pem"),
        ("checks: make\nsigners: expect.yaml", "not an Ed25519 public key"),
    ],
)
def test_a_mistake_in_the_file_is_refused(tmp_path, lines, message):
    (tmp_path / "expect.yaml").write_text(f"repository: /repo\n{lines}\n")
    with pytest.raises(BadInput, match=message):
        read_expectations(tmp_path / "expect.yaml")


def test_the_example_is_valid(tmp_path):
    (tmp_path / "keys.pem").write_bytes(SIGNER.public_pem)
    (tmp_path / "expect.yaml").write_bytes((ROOT / "examples/ci/expect.yaml").read_bytes())
    assert read_expectations(tmp_path / "expect.yaml")[0].enforcement == "full"


@pytest.mark.parametrize(
    ("page", "kinds"), [("verifying.md", [Expectations]), ("bundle.md", [Verdict, Seal])]
)
def test_every_field_is_in_the_manual(page, kinds):
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs" / page).read_text()))
    assert {field for kind in kinds for field in kind.model_fields} - named == set()
