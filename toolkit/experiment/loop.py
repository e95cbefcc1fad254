"""The one loop that turns configurations into rows, for `measure`, `sweep`, `tune` and the explorer."""

import random
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from ..jobs.job import Job
from ..results.rows import Knobs, Row
from ..worker.compiling import process_count
from ..worker.handle import Worker
from ..worker.machine import Settings
from ..worker.messages import Phase
from ..worker.runner import Runner
from .queues import Queue
from .session import Compiling, Session, store_key

# How many configurations are compiled ahead of the measuring.
LOOKAHEAD = 96
_STOP_POLL_S = 0.05

# Is given a configuration's number and its row.
Finished = Callable[[int, Row], None]

# The rows that this process's workers have been given, oldest first, each with the kind of worker.
_given: dict[Future[Any], type[Runner]] = {}


@dataclass(frozen=True)
class _RowTask:
    """Measures one configuration."""

    config: Knobs
    settings: Settings
    wants_key: bool
    session: str

    def __call__(self, job: Job, worker: Worker, stop: threading.Event | None) -> tuple[Row, str]:
        worker.work_for(self.session)
        row = job.row(self.config, worker, self.settings, stop)
        # Made here, because a cluster's GPUs may differ.
        return row, store_key(job, self.config, worker.machine(), self.settings) if self.wants_key else ""


class _Entry(NamedTuple):
    """A configuration that is to be measured."""

    number: int
    config: Knobs
    compiling: Compiling | None


class Loop:
    """Configurations on their way through the store, the compilers and the devices. `finished` may add more.

    A `repeat` measures in full whatever the store has, and leaves the store alone.
    """

    def __init__(self, session: Session, finished: Finished, most_devices: int, repeat: bool = False) -> None:
        self._session, self._finished, self._repeat = session, finished, repeat
        self._idle = deque(session.queues(most_devices))
        self._lookahead = process_count() if session.follower else LOOKAHEAD
        self._waiting: deque[tuple[int, Knobs]] = deque()
        self._admitted: list[_Entry] = []  # those that the store lacks
        self._compiles: set[Compiling] = set()
        self._running: dict[Future[tuple[Row, str]], tuple[Queue, _Entry]] = {}
        self._done: SimpleQueue[Future[Any]] = SimpleQueue()
        self.measured: set[int] = set()  # as opposed to found in the store

    def add(self, number: int, config: Knobs) -> None:
        self._waiting.append((number, config))

    def finish(self) -> None:
        """Return when every row is reported, or soon after the session's `stop` is set."""
        stop = self._session.stop
        try:
            self._start_what_is_ready()
            while self._running or (self._admitted and not stop.is_set()):
                if self._session.follower:
                    self._session.follower.note_phase(self._phase())
                with suppress(Empty):
                    future = self._done.get(timeout=_STOP_POLL_S)
                    if future in self._running:
                        self._collect(future)
                self._start_what_is_ready()
        except BaseException:
            stop.set()
            for future in self._running:
                future.cancel()
            raise

    def _phase(self) -> Phase:
        if not self._running:
            return "compiling"
        oldest = next((future for future, runner in _given.copy().items() if runner is self._session.job.runner), None)
        is_behind = oldest not in self._running and any(future in _given for future in self._running)
        return "waiting" if is_behind else "running"

    def _report(self, number: int, config: Knobs, row: Row) -> None:
        self._session.note(config, row)
        self._finished(number, row)

    def _admit(self) -> None:
        """The store is asked as late as it can be, since a program's first run shows which of its files are outputs."""
        session = self._session
        while self._waiting and len(self._admitted) < (self._lookahead if self._compiles else 1):
            if session.stop.is_set():
                return
            number, config = self._waiting.popleft()
            if not self._repeat and (saved := session.saved(config)):
                self._report(number, config, saved)
                continue
            compiling = session.compile_ahead(config)
            if compiling and compiling not in self._compiles:
                self._compiles.add(compiling)
                compiling.add_done_callback(self._done.put)
            self._admitted.append(_Entry(number, config, compiling))

    def _first_ready(self) -> _Entry | None:
        """Of the first one's problem, so that each problem's data is made once."""
        problem_of = self._session.problem_of
        for entry in self._admitted:
            is_compiled = entry.compiling is None or entry.compiling.done()
            if is_compiled and problem_of(entry.config) == problem_of(self._admitted[0].config):
                return entry
        return None

    def _start_what_is_ready(self) -> None:
        while self._idle:
            self._admit()
            entry = self._first_ready()
            if entry and self._session.follower:
                self._session.follower.give_way()
            if entry is None or self._session.stop.is_set():
                return
            self._admitted.remove(entry)
            self._start(entry, self._idle.popleft())

    def _start(self, entry: _Entry, queue: Queue) -> None:
        session = self._session
        settings = session.settings_for(entry.config)
        if entry.compiling and (failure := entry.compiling.result()):
            settings = replace(settings, compile_failure=failure)
        if self._repeat:
            settings = replace(settings, is_brief=False)
        future = queue(_RowTask(entry.config, settings, session.store is not None and not self._repeat, session.token))
        self._running[future] = queue, entry
        if not session.cluster:
            _given[future] = session.job.runner
            future.add_done_callback(_given.pop)
        future.add_done_callback(self._done.put)

    def _collect(self, future: Future[tuple[Row, str]]) -> None:
        session = self._session
        queue, entry = self._running.pop(future)
        self._idle.append(queue)
        try:
            row, key = future.result()
        except CancelledError:
            if session.stop.is_set():
                return
            raise
        if session.store and key:
            session.store.add(key, row, session.settings.timeout_s)
        self.measured.add(entry.number)
        self._report(entry.number, entry.config, row)


def run_all(session: Session, configs: list[Knobs], finished: Finished) -> set[int]:
    """Report each configuration's row, until the session is stopped. It gives the numbers of those it measured."""
    loop = Loop(session, finished, most_devices=len(configs))
    # Shuffled, so that a drift in clocks or temperature cannot pass for a knob's effect, but with each problem's
    # rows together.
    order = random.Random(0).sample(range(len(configs)), len(configs))
    for number in sorted(order, key=lambda number: session.problem_of(configs[number])):
        loop.add(number, configs[number])
    loop.finish()
    return loop.measured


def run_points(session: Session, points: Iterable[Knobs], finished: Finished) -> None:
    """As `run_all`, for knobs that may leave some at their defaults."""
    run_all(session, session.configs(points), finished)
