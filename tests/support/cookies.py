"""A browser's requests, made by hand so that a test can choose each header."""

import re

import httpx
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.projects import ok

_HTTP = httpx.Client(timeout=120, trust_env=False, verify=False)  # a front signs for itself


class Browser:
    def __init__(self, origin):
        self.origin, self.cookie, self.csrf = origin, None, None

    @classmethod
    def at(cls, link):
        origin, _, rest = link.partition("/console/")
        browser = cls(origin)
        browser.entered = browser.ask("GET", f"/console/{rest}")
        assert browser.entered.status_code == 303, browser.entered.text
        browser.cookie = browser.entered.headers["set-cookie"].partition(";")[0]
        browser.csrf = re.search(r'name="csrf" content="(\w+)"', browser.ask("GET", "/console/none").text)[1]
        return browser

    @classmethod
    def of(cls, member, **fields):
        return cls.at(ok(member("POST", "/console-links", {"origin": member.api.urls[0], **fields}))["url"])

    def ask(self, method, path, body=None, *, via=None, **changes):
        """A header that is given as None is left out. `via` is another address to send it to."""
        headers = {"cookie": self.cookie} | ({} if method == "GET" else {"origin": self.origin})
        headers |= {} if method in ("GET", "WEBSOCKET") else {"x_csrf_token": self.csrf}
        sent = {name.replace("_", "-"): value for name, value in (headers | changes).items() if value}
        url = (via or self.origin) + path
        if method != "WEBSOCKET":
            return _HTTP.send(httpx.Request(method, url, json=body, headers=sent))
        try:
            with connect(f"ws{url.removeprefix('http')}", additional_headers=sent, proxy=None):
                return httpx.Response(101)
        except InvalidStatus as error:
            answer = error.response
        headers = list(answer.headers.raw_items())
        return httpx.Response(answer.status_code, headers=headers, content=bytes(answer.body))
