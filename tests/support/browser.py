"""A real Chromium that can reach nothing but loopback."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
]
PATIENCE_MS = 120_000


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def browser_page(base_url):
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium(), args=FLAGS) as browser:
        page = browser.new_page(base_url=base_url, viewport={"width": 1440, "height": 900})
        page.set_default_timeout(PATIENCE_MS)
        # Dagster's invitation to its community would cover the page.
        page.add_init_script("localStorage.setItem('communityNux', '1')")
        yield page
