"""A real Chromium. A test fails if a page logs an error, throws, or leaves the loopback interface.

    from tests.support.browser import browser, chromium, expect, page  # in a conftest.py

    def test_home(page, admin_user):
        with daphne() as server:
            sign_in(page, server.url, admin_user)
            page.goto(f"{server.url}/admin/")
            expect(page.get_by_role("heading", name="Site administration")).to_be_visible()

Playwright's sync API leaves an event loop running on its thread, where the ORM and pytest-asyncio
would refuse to work. So it has a thread of its own, and tests hold proxies: use this `expect`.
Callbacks (`page.on`, `page.route`) run on that thread, and only during a call to Playwright.
"""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

import pytest
from django.conf import settings
from django.test import Client
from playwright import sync_api

from .needs import need_program

PATIENCE_MS = 20_000
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
_THREAD_NAME = "playwright"
_thread = ThreadPoolExecutor(1, _THREAD_NAME)


def _call(function, /, *args, **kwargs):
    args, kwargs = map(_unwrap, args), {name: _unwrap(value) for name, value in kwargs.items()}
    if threading.current_thread().name.startswith(_THREAD_NAME):
        return function(*args, **kwargs)
    return _wrap(_thread.submit(function, *args, **kwargs).result())


def _wrap(value):
    if isinstance(value, list):
        return [_wrap(item) for item in value]
    owner = type(getattr(value, "__self__", value))
    return _Proxy(value) if owner.__module__.startswith("playwright") else value


def _unwrap(value):
    return value.target if isinstance(value, _Proxy) else value


class _Proxy:
    def __init__(self, target):
        self.target = target

    def __getattr__(self, name):
        return _call(getattr, self.target, name)

    def __call__(self, *args, **kwargs):
        return _call(self.target, *args, **kwargs)

    def __enter__(self):
        return _call(self.target.__enter__)

    def __exit__(self, *error):
        return _call(self.target.__exit__, *error)


sync_api.expect.set_options(timeout=PATIENCE_MS)


def expect(actual):
    return _call(sync_api.expect, actual)


@contextmanager
def launch_chromium():
    # The shell draws the same pages, without the cost of a browser's window around each.
    path = need_program("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    with _call(sync_api.sync_playwright) as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=FLAGS)
        try:
            yield launched
        finally:
            launched.close()


class Browser:
    """Opens pages, each with cookies of its own, and collects what goes wrong in them."""

    def __init__(self, launched):
        self.errors = []
        self._launched = launched
        self._contexts = []
        self._tolerated = []

    def new_page(self, **options):
        """`options` are Playwright's, such as `color_scheme` and `viewport`."""
        context = self._launched.new_context(**options)
        self._contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", lambda message: self._note_console(message))
        context.on("weberror", lambda error: self.errors.append(f"Uncaught: {error.error}"))
        return context.new_page()

    def tolerate(self, pattern):
        """For errors that the test causes, such as the refused requests of a server it killed."""
        self._tolerated.append(re.compile(pattern))

    def close(self):
        """Close every page, and return the errors that were not tolerated."""
        while self._contexts:
            self._contexts.pop().close()
        return [text for text in self.errors if not any(p.search(text) for p in self._tolerated)]

    def _note_console(self, message):
        url = message.location.get("url", "")
        # Chromium asks every site for an icon, whatever the page says.
        if message.type == "error" and not url.endswith("/favicon.ico"):
            self.errors.append(f"{message.text} ({url})")


def sign_in(page, url, user):
    """Give the page a session. The returned client shares it, and can log it out."""
    client = Client()
    client.force_login(user)
    name = settings.SESSION_COOKIE_NAME
    page.context.add_cookies([{"name": name, "value": client.cookies[name].value, "url": url}])
    return client


@cache
def _launch_once(config):
    """Not a session's fixture, since pytest would run one for each conftest.py that imports it."""
    stack = ExitStack()
    config.add_cleanup(stack.close)
    return stack.enter_context(launch_chromium())


@pytest.fixture(scope="session")
def chromium(pytestconfig):
    return _launch_once(pytestconfig)


@pytest.fixture
def browser(chromium):
    pages = Browser(chromium)
    yield pages
    assert pages.close() == []


@pytest.fixture
def page(browser):
    return browser.new_page(viewport={"width": 1440, "height": 900})
