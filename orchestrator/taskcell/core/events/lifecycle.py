"""A run's own progress: its phases, VMs, commands, change and end."""

from typing import Literal

from pydantic import JsonValue

from taskcell.core.checks import Stage
from taskcell.core.events.base import Event, Source
from taskcell.core.principal import Principal
from taskcell.core.reasons import Reason
from taskcell.core.result import CommandResult, Isolation, Outcome
from taskcell.core.task import Base, TaskSpec
from taskcell.core.units import format_duration


class RunStarted(Event):
    type = "run.started"
    task: str
    run: str
    project: str
    principal: Principal
    spec: TaskSpec
    base: Base
    policy: dict[str, JsonValue]
    isolation: Isolation

    def describe(self) -> str:
        return f"run {self.run} started on {self.base.commit[:12]}, submitted by {self.principal.name}"


class Notice(Event):
    type = "run.notice"
    headline = True
    message: str

    def describe(self) -> str:
        return self.message


class PhaseStarted(Event):
    type = "phase.started"
    headline = True
    phase: Literal["start", "prepare", "cache", "baseline", "setup", "agent", "check", "deliver"]

    def describe(self) -> str:
        return self.phase


class VmStarted(Event):
    type = "vm.started"
    headline = True
    vm: str
    role: Literal["work", "check", "cache", "prepare"]
    restored: bool
    seconds: float
    pooled: bool = False  # it was waiting in the warm pool

    def describe(self) -> str:
        how = "taken from the pool" if self.pooled else "restored" if self.restored else "booted"
        return f"{self.role} VM {how} in {format_duration(self.seconds)}"


class LayerUsed(Event):
    """The run's VMs start from the disk that `--prepare` left, in this run or an earlier one."""

    type = "layer.used"
    headline = True
    key: str
    made_by: str

    def describe(self) -> str:
        return f"starting from the layer that run {self.made_by} prepared"


class CommandFinished(Event):
    """Prepare, setup or a `--command` agent, outside a check VM."""

    type = "command.finished"
    source = Source.GUEST
    headline = True
    blob_fields = ("result.output",)
    role: Literal["prepare", "setup", "agent", "check"]
    result: CommandResult

    def describe(self) -> str:
        result = self.result
        ending = "passed" if result.passed else f"failed (exit {result.exit_code})"
        ending = "timed out" if result.timed_out else ending
        return f"{self.role} {ending} in {format_duration(result.seconds)}: {result.command}"


class CheckFinished(CommandFinished):
    """Setup, or a check, in a check VM."""

    type = "check.finished"
    source = Source.CHECK_VM
    commit: str
    stage: Stage = "change"

    def describe(self) -> str:
        where = {"base": "on the base, ", "change": "", "restored": "on the base's footing, "}
        return where[self.stage] + super().describe()


class ChangeTaken(Event):
    type = "change.taken"
    headline = True
    commit: str
    tree: str
    files: int
    insertions: int
    deletions: int

    def describe(self) -> str:
        files = f"{self.files} file{'s' * (self.files != 1)}"
        return f"change {self.commit[:12]}: {files}, +{self.insertions} -{self.deletions}"


class CancelRequested(Event):
    type = "run.cancel"
    headline = True
    principal: Principal

    def describe(self) -> str:
        return f"cancelled by {self.principal.name}"


class RunEnded(Event):
    type = "run.ended"
    outcome: Outcome
    reasons: tuple[Reason, ...]

    def describe(self) -> str:
        return " ".join([f"run ended: {self.outcome}", *(f"[{reason.code}]" for reason in self.reasons)])
