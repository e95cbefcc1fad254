"""The one loop that turns configurations into rows, for `measure`, `sweep`, `tune` and the explorer."""

import random
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import replace
from math import inf
from typing import Any

from ..jobs.job import Job
from ..schema import Row
from ..worker.machine import Machine, Settings
from ..worker.sampling import PRECISION_US
from .lanes import Configuration, Lane, cluster_lanes, local_lane, machine_task, row_task, store_key
from .store import Store, StorePath

OPTIONS = ("timeout", "cache", "store", "client", "precision_us")
# Each lane takes this many configurations at a time, and compiles their variants together.
BATCH = 64


def split_options(keywords: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A call's keywords as `Session`'s options, and the knobs."""
    return {k: v for k, v in keywords.items() if k in OPTIONS}, {k: v for k, v in keywords.items() if k not in OPTIONS}


class Session:
    def __init__(
        self,
        job: Job,
        timeout: float | None = None,
        cache: str = "warm",
        store: StorePath | None = None,
        client: Any = None,
        precision_us: float = PRECISION_US,
    ) -> None:
        if not isinstance(job, Job):
            raise TypeError(f"expected a tk.Workload or a tk.Program, not {type(job).__name__}")
        self.job = job
        self.settings = Settings(job.default_timeout_s if timeout is None else timeout, cache, precision_us)
        self.stop = threading.Event()
        self._store = None if store is None else Store(store)
        self._cluster = None if client is None else cluster_lanes(job, client)
        self._best_us: dict[tuple[Any, ...], float] = {}
        first = self._cluster[0] if self._cluster else local_lane(job)
        self.machine: Machine = first(machine_task).result()

    def _problem(self, config: Configuration) -> tuple[Any, ...]:
        """Times compare only among configurations that do the same work."""
        return tuple(repr(config.get(name)) for name, knob in self.job.knobs.items() if knob.problem)

    def _note(self, config: Configuration, row: Row) -> None:
        if row["status"] == "ok":
            problem = self._problem(config)
            self._best_us[problem] = min(row["time_us"], self._best_us.get(problem, inf))

    def _saved(self, config: Configuration) -> Row | None:
        if self._store is None:
            return None
        return self._store.reusable(store_key(self.job, config, self.machine, self.settings), self.settings.timeout_s)

    def run(self, points: Iterable[Configuration], finished: Callable[[int, Row], None]) -> None:
        """Call `finished(index, row)` for each point, until `stop` is set."""
        configs = [self.job.with_defaults(point, self.machine) for point in points]
        # Shuffled, so that a drift in clocks or temperature cannot pass for a knob's effect, but with each
        # problem's rows together, so that its data is made once.
        order = random.Random(0).sample(range(len(configs)), len(configs))
        queue = deque(sorted(order, key=lambda index: self._problem(configs[index])))
        twins = self.machine.twins[: len(configs)]
        lanes = self._cluster or [local_lane(self.job, self.stop, index) for index in twins]
        batches: list[deque[int]] = [deque() for _ in lanes]
        running: dict[Future[Any], tuple[int, int]] = {}

        def advance(number: int, lane: Lane) -> None:
            batch, upcoming = batches[number], []
            if not batch:
                # A Dask task may land on any worker, so a batch would compile in the wrong place.
                share = 1 if self._cluster else min(BATCH, -(-len(queue) // len(lanes)))
                while queue and len(batch) < share and not self.stop.is_set():
                    index = queue.popleft()
                    if (row := self._saved(configs[index])) is None:
                        batch.append(index)
                    else:
                        self._note(configs[index], row)
                        finished(index, row)
                upcoming = [configs[index] for index in batch] if len(batch) > 1 else []
            if batch and not self.stop.is_set():
                config = configs[index := batch.popleft()]
                settings = replace(self.settings, best_us=self._best_us.get(self._problem(config), inf))
                running[lane(row_task, config, settings, upcoming, bool(self._store))] = number, index

        try:
            for number, lane in enumerate(lanes):
                advance(number, lane)
            while running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    number, index = running.pop(future)
                    try:
                        row, key = future.result()
                    except CancelledError:
                        if self.stop.is_set():
                            continue
                        raise
                    if self._store:
                        self._store.add(key, row, self.settings.timeout_s)
                    self._note(configs[index], row)
                    finished(index, row)
                    advance(number, lanes[number])
        except BaseException:
            self.stop.set()
            for future in running:
                future.cancel()
            raise
