"""Where a project's events are sent."""

from collections.abc import AsyncGenerator, Sequence

from taskcell.fleet.webhooks.views import (
    DeliveryPage,
    DeliveryView,
    EventType,
    IssuedWebhook,
    WebhookPage,
    WebhookView,
)
from taskcell_api.calls.binding import Calls, call, stream
from taskcell_api.transport.connection import C
from taskcell_api.transport.messages import Request, path_of


class Webhooks(Calls[C]):
    """For admins. `project` is by default the caller's."""

    @call
    async def add(
        self, url: str, events: Sequence[EventType] | None = None, *, project: str | None = None
    ) -> IssuedWebhook:
        """For every kind of event, by default. Only this answer holds the signing secret."""
        fields = {"url": url, "project": project, **({} if events is None else {"events": [*events]})}
        request = Request("POST", "/webhooks", fields=fields, shown_by="webhook list")
        return await self._connection.ask(IssuedWebhook, request)

    @call
    async def list(self, *, project: str | None = None) -> Sequence[WebhookView]:
        request = Request("GET", "/webhooks", {"project": project})
        return await self._connection.every(WebhookPage, request, lambda page: page.webhooks)

    @stream
    async def deliveries(self, webhook: str) -> AsyncGenerator[DeliveryView, None]:
        """Newest first, fetched a page at a time."""
        path, cursor = f"{_path(webhook)}/deliveries", None
        while True:
            page = await self._connection.ask(DeliveryPage, Request("GET", path, {"cursor": cursor}))
            for delivery in page.deliveries:
                yield delivery
            if (cursor := page.next) is None:
                return

    @call
    async def remove(self, webhook: str) -> WebhookView:
        return await self._connection.ask(
            WebhookView, Request("DELETE", _path(webhook), shown_by="webhook list")
        )


def _path(webhook: str) -> str:
    return path_of(webhook, "webhook", "webhook list")
