"""The two things that a host signs about a run, and their form as in-toto Statements."""

from collections.abc import Iterable
from typing import ClassVar, Generic, Literal, NamedTuple, Protocol, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError
from pydantic.dataclasses import dataclass
from pydantic_core import to_json

from taskcell.core.attempts import AttemptRecord
from taskcell.core.checks import Examination
from taskcell.core.lineage import Ancestor
from taskcell.core.reasons import Reason
from taskcell.core.result import CommandResult, Denial, Isolation, Outcome, TokenUse
from taskcell.core.services import Service
from taskcell.core.text import one_line
from taskcell.core.value import Value
from taskcell.proof.encoding import encode_json
from taskcell.proof.layout import FORMAT, REPORT, Fault

_STATEMENT_TYPE = "https://in-toto.io/Statement/v1"


@dataclass(frozen=True, slots=True)
class Subject:
    name: str
    digest: dict[str, str]  # by algorithm, in hex


class Visitor(Value):
    name: str
    kind: str  # person or machine
    via: str  # api or ssh

    def describe(self) -> str:
        return f"{self.name} (a {self.kind}, by {self.via})"


class Verdict(Value):
    """What the checks showed, signed before delivery. A digest that was never known is None."""

    task: str
    run: str
    project: str
    repository: str
    base: str
    commit: str | None = None
    tree: str | None = None
    report_sha256: str | None = None
    outcome: Outcome
    reasons: tuple[Reason, ...] = ()
    image_reference: str | None = None  # as the task named it; `image` is what ran
    env: dict[str, str] = Field(default_factory=dict)
    services: tuple[Service, ...] = ()
    prepare: str | None = None
    setup: str | None = None
    checks: tuple[str, ...] = ()
    results: tuple[CommandResult, ...] = ()
    may_change: tuple[str, ...] = ()
    known_failures: tuple[str, ...] = ()
    junit: tuple[str, ...] = ()
    reruns: int = 0
    exempt_paths: tuple[str, ...] = ()  # what the policy took out of the footing and protected lists
    examination: Examination = Examination()
    slot: int | None = None  # it is that one of several attempts, and so delivers nothing
    attempts: tuple[AttemptRecord, ...] = ()  # those that it decided among
    image: str | None = None
    kernel: str | None = None
    initramfs: str | None = None
    system: str | None = None
    policy: str | None = None  # as submitted
    policy_version: int = 1  # the log has each later one
    isolation: Isolation
    approvals: tuple[dict[str, JsonValue], ...] = ()
    parent: Ancestor | None = None  # the bundle that it resumes, forks or replays
    visitors: tuple[Visitor, ...] = ()  # who entered the work VM, in the order that they first did
    model_unseen: bool = False  # a dsh outside used the VM, and no model call came through the gateway

    @property
    def chosen(self) -> AttemptRecord | None:
        return next((attempt for attempt in self.attempts if attempt.chosen), None)

    @property
    def subjects(self) -> list[Subject]:
        subjects = [Subject("commit", {"gitCommit": self.commit})] if self.commit else []
        if self.report_sha256:
            subjects.append(Subject(REPORT, {"sha256": self.report_sha256}))
        return subjects or [Subject("base", {"gitCommit": self.base})]


def exemptions(patterns: Iterable[str]) -> tuple[str, ...]:
    """`Verdict.exempt_paths`, from a policy's footing patterns followed by its protected ones."""
    return tuple(pattern[1:] for pattern in patterns if pattern.startswith("!"))


class Delivery(Value):
    branch: str
    pr_url: str | None = None


class Seal(Value):
    """How the run ended. It is not `complete` if the host or its log was lost on the way."""

    outcome: Outcome
    reasons: tuple[Reason, ...] = ()
    delivery: Delivery | None = None
    tokens: TokenUse = TokenUse()
    denied: tuple[Denial, ...] = ()
    complete: bool = True


class VerdictPredicate(Verdict):
    predicate_type: ClassVar[str] = "urn:taskcell:verdict"
    format: int = FORMAT
    checkpoint: str  # the signed note
    public_key: str | None = None  # as in the seal, for a verdict that travels alone


class SealPredicate(Seal):
    predicate_type: ClassVar[str] = "urn:taskcell:seal"
    format: int = FORMAT
    public_key: str  # PEM. It shows that a bundle is consistent, never who made it
    blob_fields: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # by entry type


class _Typed(Protocol):
    """A value that can be a statement's predicate."""

    predicate_type: ClassVar[str]

    @classmethod
    def model_validate(cls, obj: object, *, extra: Literal["ignore"]) -> Self: ...


Predicate = TypeVar("Predicate", bound=_Typed)


class Statement(NamedTuple, Generic[Predicate]):
    subjects: list[Subject]
    predicate: Predicate


class _StoredStatement(BaseModel):
    model_config = ConfigDict(defer_build=True)
    type: Literal["https://in-toto.io/Statement/v1"] = Field(alias="_type")
    subject: list[Subject]
    predicate_type: str = Field(alias="predicateType")
    predicate: dict[str, JsonValue]


def encode_statement(subjects: Iterable[Subject], predicate: _Typed) -> bytes:
    assert isinstance(predicate, Value)
    return b'{"_type":%b,"subject":%b,"predicateType":%b,"predicate":%b}' % (
        to_json(_STATEMENT_TYPE),
        to_json(list(subjects)),
        to_json(predicate.predicate_type),
        encode_json(predicate),
    )


def parse_statement(payload: bytes, kind: type[Predicate], name: str) -> Statement[Predicate]:
    try:
        stored = _StoredStatement.model_validate_json(payload)
        if stored.predicate_type != kind.predicate_type:
            found = one_line(stored.predicate_type, 60)
            raise Fault(f"{name} holds a statement of another kind than {kind.predicate_type}: {found}")
        if (version := stored.predicate.get("format")) != FORMAT:
            raise Fault(
                f"{name} has format {one_line(str(version), 20)}, and this taskcell reads format {FORMAT}; "
                "upgrade taskcell"
            )
        return Statement(stored.subject, kind.model_validate(stored.predicate, extra="ignore"))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        problem = one_line(f"{'.'.join(map(str, first['loc']))}: {first['msg']}")
        raise Fault(f"{name} holds a statement that this taskcell cannot read ({problem})") from error
