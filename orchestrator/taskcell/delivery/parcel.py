"""What is delivered, and how delivering it can fail."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from taskcell.core.errors import RunFailure
from taskcell.core.reasons import ReasonCode
from taskcell.delivery.published import Statement
from taskcell.proof import Delivery

Notify = Callable[[str], Awaitable[None]]  # for what went amiss without stopping the delivery


@dataclass(frozen=True)
class Status:
    passed: bool
    description: str
    context: str = "taskcell"


@dataclass(frozen=True)
class Parcel:
    """Delivering one twice changes nothing. Its texts are sent as they stand: see `markup`."""

    commit: str
    branch: str
    statements: tuple[Statement, ...]
    status: Status
    title: str
    body: str
    draft: bool = False
    borrowed: bool = False  # the branch is somebody's own: it is not pushed, and gets no new pull request
    onto: str | None = None  # the branch exists, and is moved on only if it is still at this commit


@dataclass(frozen=True)
class BranchState:
    tip: str | None  # None if there is no such branch
    obstacle: str | None = None  # why it may not be moved, with the fix


class DeliveryFailed(RunFailure):
    """`partial` is what had reached the repository by then."""

    def __init__(self, message: str, partial: Delivery | None = None) -> None:
        super().__init__(ReasonCode.DELIVERY_FAILED, message)
        self.partial = partial
