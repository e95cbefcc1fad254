"""The one loop that turns configurations into rows, for `measure`, `sweep`, `tune` and the explorer."""

import hashlib
import random
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from math import ceil, inf
from pathlib import Path
from typing import Any, NamedTuple

from .. import __version__
from ..jobs.job import Job
from ..jobs.knobs import Knobs
from ..results.ranking import knobs_of
from ..results.rows import Row, names_in
from ..results.store import Store, StorePath
from ..worker.data.snapshots import digest_of
from ..worker.handle import Worker
from ..worker.kernel.observers import Observer
from ..worker.machine import Machine, Settings
from ..worker.sampling import PRECISION_US
from .queues import Queue, cluster_queues, local_queue

# Each queue takes this many configurations at a time, and compiles their variants together.
BATCH = 64
_CODE_SUFFIXES = (".py", ".h", ".cu", ".cpp")


class RunOptions(NamedTuple):
    """The options that `measure`, `sweep`, `tune` and `explore` share. `sweep` describes them."""

    timeout: float | None = None
    cache: str = "warm"
    precision_us: float = PRECISION_US
    store: StorePath | None = None
    client: Any = None


_USUAL = RunOptions()._asdict()
# The values of a configuration's problem knobs.
Problem = tuple[str, ...]


def refuse_as_knobs(job: Job, options: list[str]) -> None:
    """Raise if an option that was given has a knob's name, since it cannot be told which was meant."""
    for name in options:
        if name in job.knobs:
            raise ValueError(f"{name} is both an option of this call and one of the job's knobs: rename the knob")


@cache
def _toolkit_digest() -> str:
    """Of the code that makes a row, headers included."""
    layers = (Path(__file__).parents[1] / name for name in ("geometry", "runtime", "worker", "jobs"))
    paths = (path for layer in layers for path in sorted(layer.rglob("*")) if path.suffix in _CODE_SUFFIXES)
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def store_key(job: Job, config: Knobs, machine: Machine, settings: Settings) -> str:
    """Covers all that can change a row."""
    where = machine.columns(), machine.device, machine.variables
    how = settings.cache, settings.precision_us, __version__, _toolkit_digest()
    return digest_of(job.title, sorted(config.items()), job.fingerprint(config, machine), where, how)


def _machine_of(session: str, job: Job, worker: Worker, stop: threading.Event | None) -> Machine:
    worker.work_for(session)
    return worker.machine()


@dataclass(frozen=True)
class _RowTask:
    """Measures one configuration, after compiling those that come next if there are any."""

    config: Knobs
    settings: Settings
    upcoming: list[Knobs]
    wants_key: bool
    session: str

    def __call__(self, job: Job, worker: Worker, stop: threading.Event | None) -> tuple[Row, str]:
        worker.work_for(self.session)
        machine = worker.machine()
        if self.upcoming:
            job.precompile(self.upcoming, worker)
        row = job.row(self.config, worker, self.settings, stop)
        # Made here, because a cluster's GPUs may differ.
        return row, store_key(job, self.config, machine, self.settings) if self.wants_key else ""


@dataclass
class _Feed:
    """A queue, with the configurations that it has taken and not yet started."""

    queue: Queue
    batch: deque[int] = field(default_factory=deque)


class Session:
    """A job with its options, its store and the best times so far. Setting `stop` ends it early."""

    def __init__(self, job: Job, options: RunOptions | None = None, observers: tuple[Observer, ...] = ()) -> None:
        if not isinstance(job, Job):
            raise TypeError(f"expected a tk.Workload or a tk.Program, not {type(job).__name__}")
        options = options or RunOptions()
        timeout_s = job.default_timeout_s if options.timeout is None else options.timeout
        refuse_as_knobs(job, [name for name, given in options._asdict().items() if given != _USUAL[name]])
        job.refresh()
        self.job, self.token = job, uuid.uuid4().hex
        self.settings = Settings(timeout_s, options.cache, options.precision_us, observers=observers)
        self.stop = threading.Event()
        self.store = None if options.store is None else Store(options.store)
        self.cluster = None if options.client is None else cluster_queues(job, options.client)
        self._problem_knobs = [name for name, knob in job.knobs.items() if knob.problem]
        self._best_us: dict[Problem, float] = {}
        self._precedents: dict[Problem, tuple[str, Knobs] | None] = {}
        first = self.cluster[0] if self.cluster else local_queue(job)
        self.machine = first(partial(_machine_of, self.token)).result()

    def problem_of(self, config: Knobs) -> Problem:
        """Times compare only among configurations that do the same work."""
        return tuple(repr(config.get(name)) for name in self._problem_knobs)

    def note(self, config: Knobs, row: Row) -> None:
        self._problem_knobs += [name for name in names_in([row["problem_knobs"]]) if name not in self._problem_knobs]
        if row["status"] != "ok":
            return
        problem = self.problem_of(config)
        self._best_us[problem] = min(row["time_us"], self._best_us.get(problem, inf))
        if row["reference"] and not self._precedents.get(problem):
            self._precedents[problem] = row["reference"], config

    def _stored_precedent(self, problem: Problem) -> tuple[str, Knobs] | None:
        """From the latest row in the store that had no reference, if that row still holds."""
        for row in reversed(self.store.rows() if self.store else []):
            if row["reference"] and row["workload"] == self.job.title and self.problem_of(row) == problem:
                with suppress(ValueError, TypeError, KeyError, AttributeError):  # it had knobs that this job has not
                    config = self.job.with_defaults(knobs_of(row), self.machine)
                    return (row["reference"], config) if self.saved(config) is row else None
                break
        return None

    def settings_for(self, config: Knobs) -> Settings:
        problem = self.problem_of(config)
        if problem not in self._precedents:
            self._precedents[problem] = self._stored_precedent(problem)
        return replace(self.settings, best_us=self._best_us.get(problem, inf), precedent=self._precedents[problem])

    def saved(self, config: Knobs) -> Row | None:
        if self.store is None:
            return None
        return self.store.reusable(store_key(self.job, config, self.machine, self.settings), self.settings.timeout_s)

    def run(self, points: Iterable[Knobs], finished: Callable[[int, Row], None]) -> None:
        """Call `finished(index, row)` for each point, until `stop` is set."""
        _Run(self, [self.job.with_defaults(point, self.machine) for point in points], finished).finish()


class _Run:
    """One list of configurations on its way through a session's queues."""

    def __init__(self, session: Session, configs: list[Knobs], finished: Callable[[int, Row], None]) -> None:
        self._session, self._configs, self._finished = session, configs, finished
        # Shuffled, so that a drift in clocks or temperature cannot pass for a knob's effect, but with each
        # problem's rows together, so that its data is made once.
        order = random.Random(0).sample(range(len(configs)), len(configs))
        self._waiting = deque(sorted(order, key=lambda index: session.problem_of(configs[index])))
        devices = session.machine.twins[: len(configs)]
        queues = session.cluster or [local_queue(session.job, session.stop, index) for index in devices]
        self._feeds = [_Feed(queue) for queue in queues]
        self._running: dict[Future[tuple[Row, str]], tuple[_Feed, int]] = {}

    def finish(self) -> None:
        try:
            for feed in self._feeds:
                self._start_next(feed)
            while self._running:
                for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                    self._collect(future)
        except BaseException:
            self._session.stop.set()
            for future in self._running:
                future.cancel()
            raise

    def _report(self, index: int, row: Row) -> None:
        self._session.note(self._configs[index], row)
        self._finished(index, row)

    def _refill(self, feed: _Feed) -> None:
        """Give a feed its share of what is waiting. Rows that the store has are reported on the way."""
        # A Dask task may land on any worker, so a batch would compile in the wrong place.
        share = 1 if self._session.cluster else min(BATCH, ceil(len(self._waiting) / len(self._feeds)))
        while self._waiting and len(feed.batch) < share and not self._session.stop.is_set():
            index = self._waiting.popleft()
            saved = self._session.saved(self._configs[index])
            if saved is None:
                feed.batch.append(index)
            else:
                self._report(index, saved)

    def _take(self, feed: _Feed) -> tuple[int, list[Knobs]] | None:
        """The next configuration to measure, and those to compile first."""
        while feed.batch and not self._session.stop.is_set():
            index = feed.batch.popleft()
            # Asked again, as a program's first run shows which of its files are outputs.
            saved = self._session.saved(self._configs[index])
            if saved is None:
                return index, []
            self._report(index, saved)
        self._refill(feed)
        if not feed.batch or self._session.stop.is_set():
            return None
        upcoming = [self._configs[index] for index in feed.batch] if len(feed.batch) > 1 else []
        return feed.batch.popleft(), upcoming

    def _start_next(self, feed: _Feed) -> None:
        session = self._session
        if taken := self._take(feed):
            index, upcoming = taken
            config = self._configs[index]
            task = _RowTask(config, session.settings_for(config), upcoming, session.store is not None, session.token)
            self._running[feed.queue(task)] = feed, index

    def _collect(self, future: Future[tuple[Row, str]]) -> None:
        session = self._session
        feed, index = self._running.pop(future)
        try:
            row, key = future.result()
        except CancelledError:
            if session.stop.is_set():
                return
            raise
        if session.store:
            session.store.add(key, row, session.settings.timeout_s)
        self._report(index, row)
        self._start_next(feed)
