"""Webhooks as an admin sees them, and what receivers get. Clients import this, so it needs no database."""

import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field

from taskcell.core.approvals import Approver
from taskcell.core.principal import Principal
from taskcell.core.result import Result
from taskcell.core.value import Value
from taskcell.fleet.access.views import Name

EventType = Literal["run.finished", "approval.waiting"]

_HOST = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?|[0-9a-f:.]+")


def _target(url: str) -> str:
    form = "write it as https://HOST[:PORT]/PATH (or http://), in ASCII and with no spaces"
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.port != 0
    except ValueError:
        raise ValueError(form) from None
    if not (usable and re.fullmatch("[!-~]+", url) and _HOST.fullmatch(parts.hostname or "")):
        raise ValueError(form)
    if "@" in parts.netloc:
        raise ValueError("it holds a login, which would be stored and shown; check the signature instead")
    return url


class WebhookRequest(Value):
    model_config = ConfigDict(hide_input_in_errors=True, defer_build=False)

    url: Annotated[str, Field(max_length=2000), AfterValidator(_target)]
    events: Annotated[tuple[EventType, ...], Field(min_length=1, max_length=16)] = (
        "run.finished",
        "approval.waiting",
    )
    project: Name | None = None  # by default the caller's


class WebhookView(Value):
    id: str
    project: str
    url: str
    events: tuple[EventType, ...]
    made_by: Principal
    created: datetime


class IssuedWebhook(WebhookView):
    secret: str = Field(repr=False)


class WebhookPage(Value):
    """Newest first. `next` is the cursor of the following page, if there is one."""

    webhooks: tuple[WebhookView, ...]
    next: str | None = None


class DeliveryState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class DeliveryView(Value):
    id: str  # the `webhook-id` header of every try
    event: EventType
    run: str
    state: DeliveryState
    tries: int
    created: datetime
    next_try: datetime | None = None
    ended: datetime | None = None
    status: int | None = None  # of the last try's reply
    trouble: str | None = None  # with the last try


class DeliveryPage(Value):
    """Newest first. `next` is the cursor of the following page, if there is one."""

    deliveries: tuple[DeliveryView, ...]
    next: str | None = None


class RunFinished(Value):
    """The `data` of `run.finished`."""

    project: str
    task: str
    run: str
    submitter: Principal
    retried: bool  # another run of the task follows, so this result is not the task's
    result: Result


class ApprovalWaiting(Value):
    """The `data` of `approval.waiting`. Whoever answers reads the whole action from the API first."""

    project: str
    task: str
    run: str
    approval: str
    summary: str  # the action, cut to a line; a guest chose it
    approver: Approver
    expires: datetime
