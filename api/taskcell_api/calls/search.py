"""Full-text search over a project's runs."""

from collections.abc import AsyncGenerator

from taskcell.fleet.search.views import SearchHit, SearchPage
from taskcell.fleet.search.words import parse_query
from taskcell_api.calls.binding import Calls, stream
from taskcell_api.transport.connection import C
from taskcell_api.transport.messages import Request


class SearchCalls(Calls[C]):
    @stream
    async def search(self, query: str) -> AsyncGenerator[SearchHit, None]:
        """The finished runs that hold every term, newest first, fetched a page at a time."""
        parse_query(query)  # a long one would not even fit in a URL
        cursor = None
        while True:
            request = Request("GET", "/search", {"q": query, "cursor": cursor})
            page = await self._connection.ask(SearchPage, request)
            if page.pending and cursor is None:
                self._connection.notify(
                    f"{page.pending} of the project's runs are not indexed yet; search again in a few minutes"
                )
            for hit in page.hits:
                yield hit
            if (cursor := page.next) is None:
                return
