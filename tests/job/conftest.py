import os
import signal

import pytest

from igl_dist.job import train
from igl_dist.job.recorder import Recorder
from tests.job.processes import DATA, SETTINGS


@pytest.fixture
def run(tmp_path):
    """Trains the tiny job in this process, in a folder under tmp_path, and returns its summary."""

    def run(changes=None, name="run", data=DATA, **options):
        return train(data, tmp_path / name, settings=SETTINGS | (changes or {}), **options)

    return run


@pytest.fixture
def signal_at(monkeypatch):
    """Sends this process a signal, once, at the first pause from a given wave on."""

    def signal_at(wave, number=signal.SIGUSR1):
        record = Recorder.record

        def signalling(self, progress, *arguments, **options):
            record(self, progress, *arguments, **options)
            if progress.wave >= wave:
                monkeypatch.setattr(Recorder, "record", record)
                os.kill(os.getpid(), number)

        monkeypatch.setattr(Recorder, "record", signalling)

    return signal_at
