"""The system's Chromium, for tests and benchmarks."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

# Ubuntu's `chromium` is a snap, which cannot read the files that tests make, so Chrome comes first.
NAMES = "google-chrome", "chromium", "chromium-browser"
FAKE_CAMERA = "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"


@contextmanager
def chromium():
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
    assert program, "Chromium is needed: run scripts/test, install it, or set CHROMIUM to its path."
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=FAKE_CAMERA) as browser,
    ):
        yield browser


class Watched:
    """A page, and in `faults` every error, alert and request that leaves the service."""

    def __init__(self, browser, url, **options):
        self.faults, self.requests = [], []
        self.page = page = browser.new_context(base_url=url, **options).new_page()
        self._own = f"{url}/", f"blob:{url}/", "data:"
        page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))
        page.on("pageerror", lambda error: self.faults.append(f"{error}\n{error.stack}"))
        page.on("dialog", lambda dialog: (self.faults.append(f"alert: {dialog.message}"), dialog.dismiss()))
        page.on("request", self._requested)

    def _requested(self, request):
        self.requests.append(request.url)
        if not request.url.startswith(self._own):
            self.faults.append(f"outside request: {request.url}")
