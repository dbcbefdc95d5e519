import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. Playwright passes the flags that turn off its background requests."""
    executable_path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable_path:
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=["--disable-gpu", "--disable-quic"])
