"""`python -m tests.job.faulty RANK FAULT[:NUMBER...] train ...` is `igl train ...` with a fault on one rank.

RANK may be `all`. A fault is tied to a place in the job, so it lands however fast or slow the machine is.
"""

import itertools
import os
import signal
import sys
import threading
import time

from igl_dist.cli.main import main
from igl_dist.errors import InputError
from igl_dist.job import plan, session
from igl_dist.parallel.launcher import find_launcher
from igl_dist.runs import files
from igl_dist.search import trainer, waves


def at_wave_three(action):
    run = waves.Waves.run

    def faulty_run(self, wave):
        if wave == 3:
            action()
        run(self, wave)

    waves.Waves.run = faulty_run


def crash():
    at_wave_three(lambda: 1 / 0)


def stall():
    at_wave_three(lambda: time.sleep(600))


def diverge():
    at_wave_three(lambda: setattr(trainer, "digest_of", lambda arrays: "astray"))


def bad_shard():
    def prepare(*arguments, **options):
        raise InputError("row 7 is not a number")

    plan.prepare = prepare


def other_data():
    prepare = plan.prepare
    plan.prepare = lambda source, *arguments, **options: prepare("synthetic:401x5", *arguments, **options)


def slow_reading(seconds):
    prepare = plan.prepare
    plan.prepare = lambda *arguments, **options: time.sleep(seconds) or prepare(*arguments, **options)


def await_signal():
    """A first attempt stands in mid-training until it is told to stop. A resumed one runs freely."""
    reasons, stop = [], trainer.Trainer.stop
    trainer.Trainer.stop = lambda self, reason: stop(self, reason) or reasons.append(reason)

    def wait():
        while not reasons:
            time.sleep(0.01)

    if "--resume" not in sys.argv:
        at_wave_three(wait)


def dawdle(seconds):
    run = waves.Waves.run
    waves.Waves.run = lambda self, wave: time.sleep(seconds) or run(self, wave)


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def kill(after_waves, seconds):
    """SIGKILL, this long after so many waves, or after the start. The job cannot exit before it."""
    timer, done = threading.Timer(seconds, _die), itertools.count(1)
    run_wave, run_session = waves.Waves.run, session.Session.run

    def counted(self, wave):
        run_wave(self, wave)
        if next(done) == after_waves:
            timer.start()

    waves.Waves.run = counted
    session.Session.run = lambda *arguments: run_session(*arguments) and timer.join()
    if after_waves == 0:
        timer.start()


def kill_in_checkpoint(number, share):
    """SIGKILL when this share of the nth checkpoint's bytes has been written."""
    sync, written = os.fsync, itertools.count(1)

    def faulty_sync(descriptor):
        if files.CHECKPOINT in os.path.realpath(f"/proc/self/fd/{descriptor}") and next(written) == number:
            os.ftruncate(descriptor, int(share * os.fstat(descriptor).st_size))
            _die()
        sync(descriptor)

    os.fsync = faulty_sync


if __name__ == "__main__":
    rank, fault, *arguments = sys.argv[1:]
    name, *numbers = fault.split(":")
    launcher = find_launcher()
    if rank in ("all", str(launcher.rank if launcher else 0)):
        globals()[name](*map(float, numbers))
    main(arguments)
