"""What `measure`, `sweep`, `tune` and the explorer know while they run a job."""

import threading
import uuid
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, NamedTuple, Protocol

from .. import __version__
from ..jobs.job import Job
from ..paths import FilePath, code_digest
from ..results.limits import NOT_MEASURED
from ..results.ranking import knobs_of
from ..results.rows import Knobs, Row, names_in
from ..results.store import store_at
from ..runtime.errors import KernelError
from ..runtime.variant import Variant
from ..worker.compiling import POOL, Compile
from ..worker.data.snapshots import digest_of
from ..worker.handle import Worker
from ..worker.machine import Machine, Settings
from ..worker.measuring.energy import RequireSensor
from ..worker.measuring.limits import kept_limits
from ..worker.measuring.observers import Observer
from ..worker.messages import Phase
from ..worker.sampling import PRECISION_US
from .queues import Queue, cluster_queues, local_queue


class RunOptions(NamedTuple):
    """The options that `measure`, `sweep`, `tune` and `explore` share. `sweep` describes them."""

    timeout: float | None = None
    cache: str = "warm"
    precision_us: float = PRECISION_US
    store: FilePath | None = None
    client: Any = None
    energy: bool = False


_USUAL = RunOptions()._asdict()
# The values of a configuration's problem knobs.
Problem = tuple[str, ...]
Compiling = Future[KernelError | None]


class Follower(Protocol):
    """Shows a session to someone who may ask for other work meanwhile, so that the session queues little ahead."""

    def note_phase(self, phase: Phase) -> None:
        """Is called many times a second, until the rows are in."""

    def give_way(self) -> None:
        """Is called before each row, and returns once the row may start."""


def refuse_as_knobs(job: Job, options: list[str]) -> None:
    """Raise if an option that was given has a knob's name, since it cannot be told which was meant."""
    for name in options:
        if name in job.knobs:
            raise ValueError(f"{name} is both an option of this call and one of the job's knobs: rename the knob")


def store_key(job: Job, config: Knobs, machine: Machine, settings: Settings) -> str:
    """Covers all that can change a row."""
    where = machine.columns(), machine.device, machine.variables
    code = __version__, code_digest("geometry", "runtime", "worker", "jobs")
    how = settings.cache, settings.precision_us, settings.energy, code
    return digest_of(job.title, sorted(config.items()), job.fingerprint(config, machine), where, how)


def _machine_of(session: str, job: Job, worker: Worker, stop: threading.Event | None) -> Machine:
    worker.work_for(session)
    return worker.machine()


def _require_sensor(job: Job, worker: Worker, stop: threading.Event | None) -> None:
    if worker.machine().device is None:
        raise ValueError(
            "energy=True is for a Workload or a Function: a program's launches cannot be looped from outside"
        )
    worker.call(RequireSensor())


class Session:
    """A job with its options, its store and the best times so far. Setting `stop` ends it early."""

    def __init__(
        self,
        job: Job,
        options: RunOptions | None = None,
        observers: tuple[Observer, ...] = (),
        stop: threading.Event | None = None,
        follower: Follower | None = None,
    ) -> None:
        if not isinstance(job, Job):
            raise TypeError(f"expected a tk.Workload, a tk.Function or a tk.Program, not {type(job).__name__}")
        options = options or RunOptions()
        timeout_s = job.default_timeout_s if options.timeout is None else options.timeout
        refuse_as_knobs(job, [name for name, given in options._asdict().items() if given != _USUAL[name]])
        job.refresh()
        self.job, self.token = job, uuid.uuid4().hex
        self.settings = Settings(
            timeout_s, options.cache, options.precision_us, observers=observers, energy=options.energy
        )
        self.stop = stop or threading.Event()
        self.follower = follower
        self.store = None if options.store is None else store_at(options.store)
        self.cluster = None if options.client is None else cluster_queues(job, options.client)
        self._problem_knobs = [name for name, knob in job.knobs.items() if knob.problem]
        self._best_us: dict[Problem, float] = {}
        self._precedents: dict[Problem, tuple[str, Knobs] | None] = {}
        self._compiling: dict[Variant, Compiling | None] = {}
        self.brief_problems: set[Problem] = set()  # whose rows are timed briefly
        first = self.cluster[0] if self.cluster else local_queue(job)
        self.machine = first(partial(_machine_of, self.token)).result()
        if options.energy:
            first(_require_sensor).result()

    def problem_of(self, config: Knobs) -> Problem:
        """Times compare only among configurations that do the same work."""
        return tuple(repr(config.get(name)) for name in self._problem_knobs)

    def note(self, config: Knobs, row: Row) -> None:
        self.learn_problem_knobs(names_in([row["problem_knobs"]]))
        if row["status"] != "ok":
            return
        problem = self.problem_of(config)
        self._best_us[problem] = min(row["time_us"], self._best_us.get(problem, inf))
        if row["reference"] and not self._precedents.get(problem):
            self._precedents[problem] = row["reference"], config

    def _stored_precedent(self, problem: Problem) -> tuple[str, Knobs] | None:
        """From the latest row in the store that had no reference, if that row still holds."""
        for row in reversed(self.store.precedents() if self.store else []):
            if row["workload"] == self.job.title and self.problem_of(row) == problem:
                with suppress(ValueError, TypeError, KeyError, AttributeError):  # it had knobs that this job has not
                    config = self.job.with_defaults(knobs_of(row), self.machine)
                    return (row["reference"], config) if self.saved(config) is row else None
                break
        return None

    def settings_for(self, config: Knobs) -> Settings:
        problem = self.problem_of(config)
        if problem not in self._precedents:
            self._precedents[problem] = self._stored_precedent(problem)
        return replace(
            self.settings,
            best_us=self._best_us.get(problem, inf),
            precedent=self._precedents[problem],
            is_brief=problem in self.brief_problems,
        )

    def key_of(self, config: Knobs) -> str:
        return store_key(self.job, config, self.machine, self.settings)

    def saved(self, config: Knobs) -> Row | None:
        """A row that was stored without the device's limits is measured again once they are known."""
        row = self.store.reusable(self.key_of(config), self.settings.timeout_s) if self.store else None
        lacks_share = row is not None and row.get("limit_name") == NOT_MEASURED
        return None if lacks_share and kept_limits(self.machine) else row

    def configs(self, points: Iterable[Knobs]) -> list[Knobs]:
        return [self.job.with_defaults(point, self.machine) for point in points]

    def learn_problem_knobs(self, names: Iterable[str]) -> None:
        self._problem_knobs += [name for name in names if name not in self._problem_knobs]

    def queues(self, most_devices: int) -> list[Queue]:
        """One for each task that may be under way, the devices in turn."""
        if self.cluster:
            return self.cluster[::2] if self.follower else list(self.cluster)
        each_device = [local_queue(self.job, self.stop, index) for index in self.machine.twins[:most_devices]]
        return each_device if self.follower else each_device * self.job.runner.calls_in_flight

    def variant(self, config: Knobs) -> Variant | None:
        """What this machine can compile for a configuration. A cluster's workers compile for themselves."""
        return None if self.cluster else self.job.variant(config, self.machine)

    def compile_ahead(self, config: Knobs) -> Compiling | None:
        """Start on what a configuration needs, unless it is kept from before."""
        compiler, variant = self.machine.compiler, self.variant(config)
        if compiler is None or variant is None:
            return None
        if variant not in self._compiling:
            is_kept = compiler.kept(variant) is not None
            self._compiling[variant] = None if is_kept else POOL.compile(Compile(compiler, variant), self.stop)
        return self._compiling[variant]
