"""Errors that people read. Each message names the cause and the fix, and holds no secret.

`reasons` is imported only where a run fails: it loads pydantic, which the quickest commands do without.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from taskcell.core.reasons import ReasonCode


class TaskcellError(Exception):
    """Shown to the user as it stands, without a traceback."""


class BadInput(TaskcellError):
    """The request is wrong, and repeating it will not help."""


class NotFound(BadInput):
    """The request names something that does not exist, or that the caller may not see."""


class Conflict(BadInput):
    """The request does not fit the present state, such as asking for an unfinished run's bundle."""


class RunFailure(TaskcellError):
    """Ends a run as `needs_review`."""

    def __init__(self, code: "ReasonCode", message: str) -> None:
        from taskcell.core.reasons import Reason

        super().__init__(message)
        self.reason = Reason(code=code, message=message)


class VmFailure(RunFailure):
    """A VM did not start or died, or its guest broke the protocol."""

    def __init__(self, message: str) -> None:
        from taskcell.core.reasons import ReasonCode

        super().__init__(ReasonCode.VM_FAILED, message)


class LogUnavailable(RunFailure):
    """An entry could not be made durable, so the action that it describes must not happen."""

    def __init__(self, message: str) -> None:
        from taskcell.core.reasons import ReasonCode

        super().__init__(ReasonCode.HOST_LOST, message)
