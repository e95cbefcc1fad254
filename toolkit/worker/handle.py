"""The caller's side of a worker: a process that is started again whenever it is lost."""

import atexit
import os
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from math import inf
from typing import Any
from weakref import WeakSet

from .machine import Machine
from .messages import Reply, Request
from .process import Process, Stop, Unanswered
from .runner import Runner
from .surroundings import Surroundings


class Worker:
    """One process, and the threads that talk to it. Calls queue on `executor`, first come first served."""

    def __init__(self, runner: type[Runner], device_index: int) -> None:
        self.executor = ThreadPoolExecutor(runner.calls_in_flight, "toolkit-worker")
        self._arguments = f"{runner.__module__}:{runner.__qualname__}", device_index
        self._process: Process | None = None
        self._starting = threading.Lock()
        self._surroundings = Surroundings.here()
        self._session = ""
        _every_worker.add(self)

    def _living_process(self) -> Process:
        with self._starting:
            if self._process is None or not self._process.is_alive():
                self._process = Process(*self._arguments, self._surroundings)
            return self._process

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    def machine(self) -> Machine:
        """What the process runs on, starting it if need be."""
        return (self._process or self._living_process()).machine

    def work_for(self, session: str) -> None:
        """With each new session the process catches up with this one, and tries again what had failed."""
        with self._starting:
            if session != self._session:
                self._session = session
                self._catch_up(Surroundings.here())

    def _catch_up(self, now: Surroundings) -> None:
        if now != self._surroundings:
            if now.device_variables() != self._surroundings.device_variables():
                self.kill()
                self._process = None
            self._surroundings = now

    def call(
        self,
        request: Request[Reply],
        timeout_s: float = inf,
        stop: Stop | None = None,
        on_known: Callable[[Any], None] = lambda known: None,
    ) -> Reply:
        """The reply, or whatever the request raised.

        A process that dies or overruns raises the fitting `KernelError`, and the next call starts another.
        `timeout_s` limits each spell of running, and `on_known` is given what the worker reports on the way.
        """
        while not (stop and stop.is_set()):
            with suppress(Unanswered):
                process = self._living_process()
                return process.call(request, self._session, self._surroundings, timeout_s, stop, on_known)
        raise CancelledError


_workers: dict[tuple[type[Runner], int], Worker] = {}
_every_worker: WeakSet[Worker] = WeakSet()
os.register_at_fork(after_in_child=_workers.clear)
os.register_at_fork(after_in_child=_every_worker.clear)


def worker_for(runner: type[Runner], device_index: int = 0) -> Worker:
    """This process's worker for a kind of job on a device."""
    key = runner, device_index
    return _workers.get(key) or _workers.setdefault(key, Worker(*key))


@atexit.register
def _kill_workers() -> None:
    for worker in list(_every_worker):
        worker.kill()
