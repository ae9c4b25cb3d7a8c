"""The dashboard's own window: pywebview's if it is installed, else a browser's app window."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from igl_dist.errors import InputError

TITLE = "IGL dashboard"
WIDTH, HEIGHT = 1280, 800
BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "microsoft-edge",
    "brave-browser",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
)


def choose_window() -> Callable[[str], None]:
    """The function that shows an address in a window, and returns when that is closed."""
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise InputError("--desktop needs a display, and there is none: leave it out and use an SSH tunnel")
    has_toolkit = sys.platform != "linux" or find_spec("gi") or find_spec("qtpy")
    if has_toolkit and find_spec("webview"):
        return _show_webview
    if browser := next(filter(None, map(shutil.which, BROWSERS)), None):
        return partial(_show_browser, browser)
    raise InputError(
        "--desktop needs Chromium, Chrome or Edge, or pywebview: pip install 'pywebview[pyside6]'"
    )


def _show_webview(url: str) -> None:
    import webview

    webview.settings["ALLOW_DOWNLOADS"] = True
    webview.create_window(TITLE, url, width=WIDTH, height=HEIGHT, text_select=True)
    # Python's own handlers do not run while the toolkit waits for events.
    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        # Left to choose, pywebview prints a traceback for the missing GTK before it tries Qt.
        webview.start(gui="qt" if sys.platform == "linux" and not find_spec("gi") else None)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _show_browser(browser: str, url: str) -> None:
    # Without a profile of its own, a running browser would take the window over and this call would end.
    with tempfile.TemporaryDirectory(prefix="igl-dashboard-", ignore_cleanup_errors=True) as profile:
        command = [
            browser,
            f"--app={url}",
            f"--user-data-dir={profile}",
            f"--window-size={WIDTH},{HEIGHT}",
            "--no-first-run",
            "--no-default-browser-check",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ]
        if sys.platform == "linux" and os.geteuid() == 0:
            command.append("--no-sandbox")  # Chromium does not start as root without it
        log = Path(profile) / "output.log"
        with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as window:
            try:
                status = window.wait()
            finally:
                window.terminate()
                window.wait()  # it writes to its profile as it closes
        if status > 0:
            last_lines = log.read_text(errors="replace").splitlines()[-3:]
            raise InputError("\n".join([f"{browser} could not open a window:", *last_lines]))
