"""What a user asks for. It is fixed at submission, and it holds no secret."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from taskcell.core.images import ImageName, PinnedImage
from taskcell.core.language_servers import LanguageServers
from taskcell.core.lineage import Lineage, Parent
from taskcell.core.providers import DEFAULT_MODEL, Model
from taskcell.core.recipes import Build
from taskcell.core.remote import TOKEN_VARIABLES, ForgeKind, is_url, without_login
from taskcell.core.services import Services, installation
from taskcell.core.shell import ShellCommand, Variables, usable
from taskcell.core.title import title_of
from taskcell.core.units import Duration
from taskcell.core.value import Value


def _one_or_many(value: object) -> object:
    return (value,) if isinstance(value, str) else value


Line = Annotated[str, Field(max_length=4096), AfterValidator(usable)]
Prompt = Annotated[str, Field(max_length=200_000), AfterValidator(usable)]
OneOrMany = BeforeValidator(_one_or_many)
Patterns = Annotated[tuple[Line, ...], Field(max_length=200), OneOrMany]


SANDBOX_SECONDS = 12 * 3600.0  # a sandbox's time limit, unless it names one


class SandboxOptions(Value):
    idle_timeout: Annotated[Duration, Field(gt=0, le=7 * 86400)] = 1800.0
    model: bool = False  # a dsh outside it may reach the task's model through the gateway


class TaskSpec(Value):
    prompt: Prompt | None = None
    repo: Annotated[Line, AfterValidator(without_login)] | None  # a sandbox or a build has none
    ref: Line | None = None
    ignore_project_file: bool = False  # neither taskcell.yaml nor devcontainer.json is read
    allow_project_hosts: bool = False  # grants the hosts that they ask for
    image: ImageName | None = None
    env: Variables = Field(default_factory=dict)  # over the image's own, in every phase
    services: Services = ()
    prepare: ShellCommand | None = None
    setup: ShellCommand | None = None
    cache: Literal["use", "refresh", "skip"] = "use"  # of what setup leaves
    check: Annotated[tuple[ShellCommand, ...], Field(max_length=32), OneOrMany] = ()
    may_change: Patterns = ()
    known_failure: Patterns = ()
    junit: Patterns = ()
    reruns: Annotated[int, Field(ge=0, le=5, strict=True)] = 0  # of a failed check, in case it is flaky
    retries: Annotated[int, Field(ge=0, le=10, strict=True)] = 2  # further turns for dsh after failed checks
    attempts: Annotated[int, Field(ge=1, le=8, strict=True)] = 1  # agents side by side
    command: ShellCommand | None = None
    report: bool = False
    reprove: bool = False  # no agent: the change is the branch `ref`, as it differs from `target`
    model: str = DEFAULT_MODEL
    model_url: Line | None = None
    language_servers: LanguageServers = ()
    deliver: Literal["branch", "pr"] | None = None
    target: Line | None = None
    draft: bool = False
    forge: ForgeKind | None = None
    author: Line = "taskcell <taskcell@localhost>"
    timeout: Annotated[Duration, Field(gt=0, le=7 * 86400)] = 1800.0
    sandbox: SandboxOptions | None = None  # no agent: the work is its visitors'
    build: Build | None = None  # no agent: it makes an image, and reports that image's digest
    parent: Parent | None = None  # the ended task that it resumes, forks or replays

    @model_validator(mode="before")
    @classmethod
    def _defaults(cls, fields: object) -> object:
        if isinstance(fields, dict) and fields.get("build") is not None:
            return {"repo": None, "report": True, **fields}
        if isinstance(fields, dict) and fields.get("sandbox") is not None:
            return {"repo": None, "timeout": SANDBOX_SECONDS, **fields}
        return fields

    @field_validator("model")
    @classmethod
    def _known_model(cls, model: str) -> str:
        return str(Model.parse(model))

    @field_validator("model_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("it must be an http or https URL, such as http://127.0.0.1:8080/v1")
        if parts.username or parts.password or parts.query or parts.fragment:
            raise ValueError("it must have no login, query or fragment; pass the key in the environment")
        return url.rstrip("/")

    @field_validator("author")
    @classmethod
    def _name_and_address(cls, author: str) -> str:
        name, _, address = author.removesuffix(">").partition(" <")
        if not (author.endswith(">") and name.strip() and address) or set("<>\r\n") & set(name + address):
            raise ValueError("write it as 'Name <address>'")
        return author

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if self.attempts > 1 and (self.sandbox or self.report or self.reprove):
            raise ValueError("--attempts chooses among agents' changes, so leave it out of such a task")
        if self.build:
            others = TaskSpec.model_fields.keys() - {"build", "image", "env", "timeout"}
            if self.model_dump(include=others, exclude_defaults=True) != {"repo": None, "report": True}:
                raise ValueError("the build of an image takes only image, env and timeout")
        elif self.sandbox:
            if self.command or self.report or self.reprove:
                raise ValueError("a sandbox has no agent; leave out --command and --report")
            if self.repo is None and (self.ref or self.deliver or self.target or self.draft or self.forge):
                raise ValueError("an empty sandbox has no branch to start from or deliver to; give --repo")
        elif self.repo is None:
            raise ValueError("the task names no repository; give repo, as a path or a URL")
        elif self.reprove:
            if self.command or self.report or self.draft:
                raise ValueError("reprove only checks a branch; leave out --command, --report and --draft")
            if not (self.ref and self.target and (self.check or not self.ignore_project_file)):
                raise ValueError("reprove needs --ref BRANCH, --target BRANCH and at least one --check")
        elif self.prompt is None and self.command is None:
            raise ValueError("the task says nothing to do; give a prompt, or --command")
        return self

    @model_validator(mode="after")
    def _can_follow(self) -> Self:
        if self.parent and (self.sandbox or self.reprove or self.attempts > 1):
            raise ValueError("a task with a parent has one agent; leave out sandbox, reprove and attempts")
        if self.is_replay and (self.check or not (self.report and self.ignore_project_file)):
            raise ValueError("a replay proves no change; set report and ignore_project_file, and no check")
        return self

    @property
    def is_replay(self) -> bool:
        return self.parent is not None and self.parent.kind == "replay"

    @property
    def needs_key(self) -> bool:
        if self.is_replay:
            return False
        if self.command:
            return self.model != DEFAULT_MODEL or self.model_url is not None
        return self.sandbox.model if self.sandbox else not (self.reprove or self.build)

    @property
    def model_keys(self) -> tuple[str, ...]:
        """A command that has a prompt may be an agent, so it gets the model if there is a key."""
        wanted = self.needs_key or (self.command and self.prompt and not self.is_replay)
        return (Model.parse(self.model).provider.key_variable,) if wanted else ()

    @property
    def variables(self) -> dict[str, str]:
        return {name: text for each in self.services for name, text in each.variables.items()} | self.env

    @property
    def credentials(self) -> tuple[str, ...]:
        """The environment variables whose values the host needs from the submitter.

        Only the host can tell which kind a forge is, so it is offered each token that might be the one.
        """
        if not is_url(self.repo or "") and self.deliver != "pr":
            return self.model_keys
        return (
            *self.model_keys,
            *([TOKEN_VARIABLES[self.forge]] if self.forge else TOKEN_VARIABLES.values()),
        )

    @property
    def preparation(self) -> str | None:
        """All that root runs to make the prepared layer: `prepare`, then what the services need."""
        if self.prepare and (presets := installation(self.services)):
            return f"(\n{self.prepare}\n) && {presets}"
        return self.prepare or installation(self.services)

    @property
    def title(self) -> str:
        return title_of(
            builds=self.build.name if self.build else None,
            reproves=self.ref if self.reprove else None,
            asked=self.prompt or self.command,
        )


class Tip(Value):
    """The branch that a reprove task checks, as it stood when the task was submitted."""

    branch: str
    commit: str


class ForgeAddress(Value):
    kind: ForgeKind
    root: str  # the URL of the forge itself, which may have a path


class Base(Value):
    """Where a task starts, pinned when it is submitted."""

    repository: str  # an absolute path, an upload, or a URL with no login in it; empty for an empty sandbox
    commit: str
    branch: str | None = None
    tip: Tip | None = None  # with it, `commit` is the merge base of the tip and `branch`
    forge: ForgeAddress | None = None
    target: str | None = None  # the pull request's branch; None if the task opens none
    checkout: str | None = None  # the submitter's clone, when `repository` is its origin
    within: tuple[str, ...] | None = None  # where the forge's token may fetch submodules; None for all of it
    described: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # each project file's keys in use
    image: PinnedImage | None = None  # None for the default image
    lineage: Lineage | None = None
    notices: tuple[str, ...] = ()  # what the submitter should know, such as uncommitted changes left out

    def branch_for(self, task: str) -> str:
        """Named for the task, not the run, so that a retry cannot deliver a second one."""
        if self.tip:
            return self.tip.branch
        return (self.lineage and self.lineage.branch) or f"taskcell/{task}"
