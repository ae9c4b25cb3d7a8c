"""Hands trials to the groups as they come free, and keeps the sweep's folder. A thread of rank 0 runs it."""

import time
from collections import deque
from dataclasses import dataclass, replace

from igl_dist.job.display import Display
from igl_dist.parallel.mail import Mail
from igl_dist.runs.sweep_folder import SweepWriter, Trial, ranked
from igl_dist.sweep.proposals import Proposer, known_to
from igl_dist.sweep.pruning import Bar
from igl_dist.sweep.report import describe_trial

TABLE_SECONDS = 2.0


@dataclass(frozen=True)
class Order:
    trial: Trial | None  # None sends the lane home
    bar: Bar | None = None


@dataclass(frozen=True)
class Free:
    """A lane of a group asks for an Order. Its last trial may still be being saved."""

    group: int


@dataclass(frozen=True)
class Gone:
    """A lane's last message. If it was not sent home, no further trial begins anywhere."""

    was_sent_home: bool


class Dispatcher:
    def __init__(
        self,
        folder: SweepWriter,
        proposer: Proposer,
        prunes: bool,
        lanes: int,
        inbox: Mail,
        orders: Mail,
        display: Display,
    ) -> None:
        self._folder, self._outline, self._proposer, self._prunes = folder, folder.outline, proposer, prunes
        self._inbox, self._orders, self._display = inbox, orders, display
        self._trials = dict(folder.trials)  # and those that are only proposed
        self._unproposed = deque(
            number for number in range(self._outline.trials) if number not in self._trials
        )
        self._ready: deque[Order] = deque()
        self._free: deque[int] = deque()
        self._present = lanes  # of all groups
        self._is_stopping = False
        self._best: int | None = None

    def run(self) -> None:
        """Until every lane is gone."""
        tabled = time.monotonic()
        while self._present:
            self._hand_out()
            if message := self._inbox.receive(0 if self._may_propose() else TABLE_SECONDS):
                self._take(message)
            elif self._may_propose():
                self._propose()
            if time.monotonic() - tabled > TABLE_SECONDS and not (self._free and self._may_propose()):
                self._publish()
                tabled = time.monotonic()
        self._publish()

    def dismiss(self) -> None:
        """After a failure of `run`, so that no group waits for ever."""
        self._is_stopping = True
        while self._present:
            self._hand_out()
            if not isinstance(message := self._inbox.receive(), Trial):
                self._take(message)

    def _take(self, message: Free | Gone | Trial) -> None:
        if isinstance(message, Free):
            self._free.append(message.group)
        elif isinstance(message, Gone):
            self._present -= 1
            self._is_stopping |= not message.was_sent_home
        else:
            self._folder.record(message)
            self._trials[message.number] = message
            self._display.say(describe_trial(message, self._outline))

    def _may_propose(self) -> bool:
        """One for each lane is kept ready, so that none waits for the sampler."""
        if self._is_stopping or not self._unproposed or len(self._ready) >= self._present:
            return False
        return all(self._trials[number].state != "running" for number in known_to(self._unproposed[0]))

    def _propose(self) -> None:
        number = self._unproposed.popleft()
        self._trials[number] = trial = Trial(number, self._proposer.propose(number, self._trials))
        known = [self._trials[other] for other in known_to(number)]
        self._ready.append(
            Order(trial, Bar.set_by(known, self._outline.lower_is_better) if self._prunes else None)
        )

    def _hand_out(self) -> None:
        while self._free and (self._is_stopping or self._ready or not self._unproposed):
            group, order = max(self._free, key=self._free.count), Order(None)  # the least busy
            if not self._is_stopping and self._ready and (trial := self._ready[0].trial):
                trial = replace(trial, group=group, began=round(time.time(), 3))
                self._folder.record(trial)
                order = replace(self._ready.popleft(), trial=trial)
            self._free.remove(group)
            self._orders.send(order, self._outline.groups[group].ranks[0])

    def _publish(self) -> None:
        self._folder.write_table()
        leaders = ranked(self._folder.trials.values(), self._outline.lower_is_better)
        if leaders and leaders[0].number != self._best:
            self._best = leaders[0].number
            self._folder.keep_best(self._best)
