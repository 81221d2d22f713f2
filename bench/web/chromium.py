"""A headless Chromium that can reach nothing but loopback."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from zoo.process import run_step

_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def _installed() -> str | None:
    names = ("chromium", "chromium-browser", "google-chrome")
    return os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)


def _executable() -> str | None:
    """The system's Chromium, or None for Playwright's own, which needs no root to install."""
    if found := _installed():
        return found
    if os.geteuid() == 0 and shutil.which("apt-get"):
        run_step("Updating the lists of packages", ["apt-get", "update"])
        run_step("Installing Chromium", ["apt-get", "install", "--yes", "chromium"])
        return _installed()
    run_step(
        "Installing Chromium", [sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"]
    )
    return None


@contextmanager
def chromium() -> Iterator[Browser]:
    executable = _executable()
    with sync_playwright() as tool, tool.chromium.launch(executable_path=executable, args=_FLAGS) as browser:
        yield browser
