"""The console in real Chromium. A script error, a blocked resource or a request elsewhere fails the test."""

import shutil
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.terminals import on_terminal

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
HOSTILE = "<img src=x onerror=alert(1)></textarea><script>alert(2)</script>\x1b]0;title\x07\x1b[2J\u202e"

_QUIET = ("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update")
_PATIENCE = 120_000  # milliseconds


def console_link(taskcell, env=None):
    """A fresh one-use link, from the real CLI on a terminal, so that it is a person's."""
    with on_terminal(taskcell, "console", "--print-url", env=env) as screen:
        ran = screen.finish()
    assert ran.code == 0, ran.err
    return ran.out.strip()


@contextmanager
def signed_in(link):
    """For pages over plain HTTP, where no browser is needed."""
    origin = f"{urlsplit(link).scheme}://{urlsplit(link).netloc}"
    with httpx.Client(base_url=origin, trust_env=False, follow_redirects=True, timeout=120) as http:
        http.get(link)
        yield http


@pytest.fixture(scope="module")
def chromium():
    """A module's, because Playwright keeps an event loop running, beside which no async test can."""
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium; `make test-packages` installs it"
    expect.set_options(timeout=_PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        yield browser
        browser.close()


@pytest.fixture
def browse(chromium):
    """`browse(link, **PHONE, color_scheme="dark")` gives a page in a browser of its own.

    `page.goto` takes a path. Every confirmation is accepted.
    """
    faults = []

    def answer(dialog):
        if dialog.type == "alert":
            faults.append(f"a script raised the alert {dialog.message}")
        dialog.accept()

    with ExitStack() as stack:

        def open_page(link, **options):
            origin = f"{urlsplit(link).scheme}://{urlsplit(link).netloc}"
            context = stack.enter_context(chromium.new_context(base_url=origin, **options))
            context.set_default_timeout(_PATIENCE)
            page = context.new_page()
            page.on("dialog", answer)
            page.on("pageerror", faults.append)
            page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
            page.on("request", lambda asked: asked.url.startswith(origin) or faults.append(asked.url))
            page.goto(link)
            return page

        yield open_page
    assert faults == []
