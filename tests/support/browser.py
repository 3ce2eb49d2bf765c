"""Headless Chromium, which can reach nothing but loopback."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.places import program

expect.set_options(timeout=30_000)  # For a busy machine. Only a failure waits that long.

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def browser_page(address, width=1280, height=800, **options):
    executable = shutil.which("google-chrome") or program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_FLAGS)
        viewport = {"width": width, "height": height}
        yield browser.new_page(base_url=f"http://{address}", viewport=viewport, **options)
        browser.close()
