"""The Chromium on PATH, kept away from every host but this one."""

import contextlib
import shutil
from urllib.parse import urlsplit

import pytest

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@contextlib.contextmanager
def open_page(width=1500, height=950):
    """Yields a page, and the list of outside requests that it was refused."""
    from playwright.sync_api import sync_playwright

    blocked = []

    def outside(url):
        parts = urlsplit(url)
        return parts.scheme not in ("file", "data", "blob") and parts.hostname != "127.0.0.1"

    def refuse(route):
        blocked.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(90_000)
        page.route(outside, refuse)
        # MLflow's assistant panel is there to call language models, which no test wants.
        page.route("**/mlflow/assistant/**", lambda route: route.abort())
        try:
            yield page, blocked
        finally:
            browser.close()
