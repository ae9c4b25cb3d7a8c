import time

import pytest


@pytest.fixture
def still_clock(monkeypatch):
    """A heartbeat does not age, however slow the test is."""
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
