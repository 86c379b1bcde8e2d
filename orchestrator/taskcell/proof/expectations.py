"""The expect file: what a proof must be a proof of. A signature says only that the task's own terms were met.

Whatever can loosen a verdict is refused unless the file allows it. Patterns are compared as text, so
nothing here depends on what a pattern matches.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from taskcell.core.documents import read_document
from taskcell.core.errors import BadInput
from taskcell.core.remote import Remote, is_url
from taskcell.core.result import Enforcement
from taskcell.core.services import Service, Services
from taskcell.core.shell import ShellCommand, Variables
from taskcell.core.task import Line, OneOrMany, Patterns
from taskcell.core.text import one_line
from taskcell.core.value import Value
from taskcell.proof.keys import parse_keys
from taskcell.proof.statements import Seal, Verdict
from taskcell.proof.trust import read_keys
from taskcell.proof.verification import Remarks

_Lines = Annotated[tuple[Line, ...], Field(min_length=1, max_length=64), OneOrMany]


class Expectations(Value):
    repository: _Lines  # a forge's URL, or a path on the host
    branch: Line = "main"  # the protected one
    signers: _Lines  # each is PEM, or a file's path from the expect file's folder
    outcome: Literal["pr", "report"] = "pr"

    image: Line | None = None  # as a task names it
    env: Variables = Field(default_factory=dict)
    services: Services = ()
    prepare: ShellCommand | None = None
    setup: ShellCommand | None = None
    checks: Annotated[tuple[ShellCommand, ...], Field(min_length=1, max_length=32), OneOrMany]
    junit: Patterns = ()

    may_change: Patterns = ()
    known_failures: Patterns = ()
    exempt_paths: Patterns = ()
    reruns: Annotated[int, Field(ge=0, strict=True)] = 0

    isolation: _Lines | None = None
    enforcement: Enforcement = "full"  # at least
    images: _Lines | None = None
    policies: _Lines | None = None
    up_to_date: bool = False  # the base must be the branch's tip

    @field_validator("repository")
    @classmethod
    def _as_signed(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        try:
            return tuple(Remote.parse(name).url if is_url(name) else name.rstrip("/") for name in names)
        except BadInput as error:
            raise ValueError(str(error)) from None

    @field_validator("may_change", "known_failures", "exempt_paths")
    @classmethod
    def _no_exceptions(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        if any(pattern.startswith("!") for pattern in patterns):
            raise ValueError("a task could leave out a pattern that starts with '!'; list what is allowed")
        return patterns


def read_expectations(path: Path) -> tuple[Expectations, bytes]:
    """With its signers' keys, as one PEM."""
    expected = read_document(Expectations, path)
    pems = []
    for number, signer in enumerate(expected.signers):
        try:
            pem = signer.encode() if "-----BEGIN" in signer else read_keys(path.parent / signer)
            pems += [key.pem for key in parse_keys(pem)]
        except BadInput as error:
            raise BadInput(f"{path}: signers[{number}]: {error}") from None
    return expected, b"".join(pems)


def hold_to(expected: Expectations, verdict: Verdict, seal: Seal | None) -> Remarks:
    """All but the signers, which the signatures were checked against, and the branch, which needs git."""
    remarks = Remarks()
    outcome = (seal or verdict).outcome
    remarks.require(
        outcome == expected.outcome,
        f"the outcome is {outcome}, as expected",
        f"the outcome is {outcome}, and the expect file requires {expected.outcome}",
    )
    remarks.require(
        verdict.repository in expected.repository,
        "it is a proof for the expected repository",
        f"it is a proof for {_quoted([verdict.repository])}, not for {_quoted(expected.repository)}",
    )
    remarks.record(list(_command_faults(expected, verdict)), "it ran exactly the expected commands")
    remarks.record(list(_allowance_faults(expected, verdict)), "it had no allowance beyond the expected ones")
    remarks.record(list(_host_faults(expected, verdict)), "its isolation, image and policy are as expected")
    return remarks


def _command_faults(expected: Expectations, verdict: Verdict) -> Iterator[str]:
    # Checks share a VM, so an extra one could doctor the rest. Without its setup, a suite may skip tests.
    for name, ran, required in (
        ("env", _assignments(verdict.env), _assignments(expected.env)),
        ("services", _definitions(verdict.services), _definitions(expected.services)),
        ("prepare", [verdict.prepare], [expected.prepare]),
        ("setup", [verdict.setup], [expected.setup]),
        ("checks", verdict.checks, expected.checks),
        ("junit", sorted(verdict.junit), sorted(expected.junit)),
    ):
        if ran != required:
            yield f"{name}: the task had {_quoted(ran)}, and the expect file requires {_quoted(required)}"


def _assignments(variables: Mapping[str, str]) -> list[str]:
    return [f"{name}={text}" for name, text in sorted(variables.items())]


def _definitions(services: Sequence[Service]) -> list[str]:
    return [json.dumps(each.model_dump(exclude_defaults=True), sort_keys=True) for each in services]


def _allowance_faults(expected: Expectations, verdict: Verdict) -> Iterator[str]:
    for name, had, allowed in (
        ("may_change", verdict.may_change, expected.may_change),
        ("known_failures", verdict.known_failures, expected.known_failures),
        ("exempt_paths", verdict.exempt_paths, expected.exempt_paths),
    ):
        if extra := [pattern for pattern in had if pattern not in allowed]:
            yield f"{name}: the task had {_quoted(extra)}, which the expect file does not list"
    if verdict.reruns > expected.reruns:
        yield f"reruns: the task had {verdict.reruns}, and the expect file allows {expected.reruns}"


def _host_faults(expected: Expectations, verdict: Verdict) -> Iterator[str]:
    if chosen := verdict.chosen:  # the agent worked in that run, perhaps on another host
        there = {name: getattr(chosen, name) for name in ("isolation", "policy", "policy_version")}
        faults = _host_faults(expected, verdict.model_copy(update={**there, "attempts": ()}))
        yield from (f"in attempt {chosen.slot}, {fault}" for fault in faults)
    if expected.enforcement == "full" and verdict.isolation.enforcement != "full":
        yield "enforcement: the run's was partial, and the expect file requires full"
    for name, had, allowed in (
        ("isolation", verdict.isolation.name, expected.isolation),
        ("images", verdict.image, expected.images),
        ("policies", verdict.policy, expected.policies),
    ):
        if allowed is not None and had not in allowed:
            yield f"{name}: the run had {_quoted([had])}, and the expect file lists {_quoted(allowed)}"
    # An image supplies the very programs that the checks run, so one that nobody listed is refused.
    if expected.images is None and verdict.image_reference != expected.image:
        named, required = _quoted([verdict.image_reference]), _quoted([expected.image])
        yield f"image: the task named {named}, and the expect file requires {required}"
    if expected.policies is not None and verdict.policy_version != 1:
        yield "policies: the run's policy was changed while it ran, so its digest does not cover it"


def _quoted(values: Sequence[str | None]) -> str:
    return one_line(", ".join(f"`{value}`" for value in values if value is not None)) or "none"
