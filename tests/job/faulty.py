"""`python -m tests.job.faulty FAULT train ...` is `igl train ...` with a fault on rank 1."""

import sys
import time

from igl_dist.cli.main import main
from igl_dist.errors import InputError
from igl_dist.job import plan
from igl_dist.parallel.launcher import find_launcher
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


def slow_reading():
    prepare = plan.prepare
    plan.prepare = lambda *arguments, **options: time.sleep(4) or prepare(*arguments, **options)


if __name__ == "__main__":
    if find_launcher().rank == 1:
        globals()[sys.argv[1]]()
    main(sys.argv[2:])
