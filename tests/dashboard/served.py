"""A real `igl dashboard` process, and Chromium to look at it."""

import shutil
import time
from contextlib import contextmanager

from tests.job.processes import start

CHROMIUM = shutil.which("chromium")
# Only a failing test waits this long.
PATIENCE_SECONDS = 120


@contextmanager
def dashboard(folder, *flags, port=0, **environment):
    """The address that it prints, and the process."""
    with start("dashboard", folder, "--port", port, *flags, environment=environment) as server:
        url = server.stdout.readline().strip()
        assert url, server.stderr.read()
        yield url, server


def eventually(check):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not so after {PATIENCE_SECONDS} s"
        time.sleep(0.1)
    return result


def plot(page, key):
    return page.locator(f"[data-card='{key}'] .js-plotly-plot")


def wait_for_plot(page, key, condition):
    """Waits until the JavaScript `condition` holds of `plot`, the chart's element."""
    page.wait_for_function(
        f"""() => {{
            const plot = document.querySelector("[data-card='{key}'] .js-plotly-plot");
            return plot?.data?.length && ({condition});
        }}""",
        polling=20,
    )
