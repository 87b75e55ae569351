import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import Watched, chromium

expect.set_options(timeout=45_000)


# Playwright keeps an event loop running in this thread, which must be gone before any async test.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails on any fault but those that contain an `expected` text."""
    opened = []

    def open_page(server, place="", expected=(), **options):
        watched = Watched(browser, server.url, **options)
        opened.append((watched, expected))
        watched.page.requested = watched.requests
        watched.page.goto(f"/#/{place}")
        return watched.page

    yield open_page
    for watched, _ in opened:
        watched.page.context.close()
    for watched, expected in opened:
        assert [fault for fault in watched.faults if not any(text in fault for text in expected)] == []
