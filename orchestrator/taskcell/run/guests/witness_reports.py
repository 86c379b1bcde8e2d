"""A witness's report, from hostile bytes to bounded events."""

from typing import Annotated

from pydantic import Field, ValidationError

from taskcell.core.events.witness import (
    FileChange,
    FilesChanged,
    GuestGap,
    ProcessesStarted,
    ProcessStart,
    Subject,
)
from taskcell.core.value import Value
from taskcell.vm.replies import breach
from taskcell_guest.witness.messages import MAX_ARGUMENTS, MAX_COMMAND, MAX_DETAIL, MAX_PATH, Cause, Change

Testimony = ProcessesStarted | FilesChanged | GuestGap

_MAX_GAPS = 16  # in one report; a guest sends at most one for each subject and cause

_Number = Annotated[int, Field(ge=0, lt=2**32)]
_Path = Annotated[str, Field(max_length=MAX_PATH)]
_Arguments = Annotated[tuple[str, ...], Field(max_length=MAX_ARGUMENTS, fail_fast=True)]
_Detail = Annotated[str, Field(max_length=MAX_DETAIL)]


class _Report(Value):
    processes: list[tuple[_Number, _Number, _Number, _Path, _Arguments, bool]] = Field(fail_fast=True)
    files: list[tuple[Change, _Path, _Path | None]] = Field(fail_fast=True)
    gaps: list[tuple[Subject, Cause, _Number | None, _Detail]] = Field(max_length=_MAX_GAPS, fail_fast=True)


def parse_report(body: bytes, vm: str) -> list[Testimony]:
    """Raises `VmFailure`."""
    try:
        report = _Report.model_validate_json(body, strict=True)
    except ValidationError:
        raise breach("its witness sent a malformed report") from None
    processes = tuple(
        ProcessStart(pid=pid, parent=parent, user=user, program=program, arguments=arguments, cut=cut)
        for pid, parent, user, program, arguments, cut in report.processes
    )
    files = tuple(FileChange(change=change, path=path, to=to) for change, path, to in report.files)
    if any(sum(map(len, process.arguments)) > MAX_COMMAND for process in processes):
        raise breach("its witness sent a command that is too long")
    if any((file.change == "renamed") != (file.to is not None) for file in files):
        raise breach("its witness sent a file change with the wrong number of paths")
    events: list[Testimony] = []
    if processes:
        events.append(ProcessesStarted(vm=vm, processes=processes))
    if files:
        events.append(FilesChanged(vm=vm, files=files))
    for subject, cause, count, detail in report.gaps:
        events.append(GuestGap(vm=vm, subject=subject, cause=cause, count=count, detail=detail))
    return events
