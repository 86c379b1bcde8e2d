"""The routes for webhooks."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Response

from taskcell.fleet.webhooks.targets import Webhooks
from taskcell.fleet.webhooks.views import (
    DeliveryPage,
    IssuedWebhook,
    WebhookPage,
    WebhookRequest,
    WebhookView,
)
from taskcell_api.server.backing import ID, Authenticated, Backed
from taskcell_api.server.routes.parameters import CURSOR, InProject, Limit

router = APIRouter()


async def _webhooks_of(backing: Backed) -> Webhooks:
    return Webhooks(backing.engine, backing.vault)


Registered = Annotated[Webhooks, Depends(_webhooks_of)]
WebhookId = Annotated[str, Path(pattern=ID)]
Cursor = Annotated[str | None, Query(max_length=100, description=CURSOR)]


@router.post("/webhooks", status_code=201)
def create_webhook(
    wanted: WebhookRequest, caller: Authenticated, webhooks: Registered, response: Response
) -> IssuedWebhook:
    """Send the project's events to a URL from now on. Only this answer shows the signing secret."""
    response.headers["Cache-Control"] = "no-store"
    return webhooks.create(caller, wanted)


@router.get("/webhooks")
def list_webhooks(
    project: InProject, webhooks: Registered, cursor: Cursor = None, limit: Limit = 50
) -> WebhookPage:
    """The webhooks of a project, by default the caller's; newest first."""
    return webhooks.page(project, cursor, limit)


@router.delete("/webhooks/{webhook}")
def delete_webhook(webhook: WebhookId, caller: Authenticated, webhooks: Registered) -> WebhookView:
    """Send it nothing more, and forget its secret and its deliveries."""
    return webhooks.delete(caller, webhook)


@router.get("/webhooks/{webhook}/deliveries")
def list_webhook_deliveries(
    webhook: WebhookId, caller: Authenticated, webhooks: Registered, cursor: Cursor = None, limit: Limit = 50
) -> DeliveryPage:
    """What is on its way, and what has ended in the last seven days; newest first."""
    return webhooks.deliveries(caller, webhook, cursor, limit)
