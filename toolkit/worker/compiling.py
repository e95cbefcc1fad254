"""Processes that compile ahead of the measuring and beside it. Threads would not do: hipRTC holds one lock."""

import os
import threading
from collections import deque
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field

from ..runtime.compilers.compiler import Compiler
from ..runtime.errors import KernelError
from ..runtime.variant import Variant
from .channel import Channel
from .handle import Worker
from .machine import Machine
from .messages import Request
from .process import Stop
from .runner import Runner

MOST_PROCESSES = 32
IDLE_S = 300  # after which a process ends, as a compiler holds some hundreds of megabytes
_NICENESS = 10


def process_count() -> int:
    """One core is left to the measuring, unless there are only two."""
    return min(max(2, len(os.sched_getaffinity(0)) - 1), MOST_PROCESSES)


class CompileRunner(Runner):
    """Has no device, and gives way to the process that measures."""

    def __init__(self, channel: Channel, device_index: int) -> None:
        super().__init__(channel, device_index)
        os.nice(_NICENESS)
        self.machine = Machine("", "compiler", "")


@dataclass(frozen=True)
class Compile(Request[None]):
    """Build a variant into the cache, where the worker that measures will find it."""

    compiler: Compiler
    variant: Variant

    def answer(self, runner: CompileRunner) -> None:
        self.compiler.build(self.variant)


@dataclass
class _Order:
    """A compile, which is called off once everyone who asked for it has stopped."""

    request: Compile
    stops: list[Stop] = field(default_factory=list)
    future: Future[KernelError | None] = field(default_factory=Future)

    def is_set(self) -> bool:
        return all(stop.is_set() for stop in self.stops)


class CompilePool:
    """Starts processes as they are needed."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._orders: dict[Compile, _Order] = {}  # waiting or running
        self._waiting: deque[_Order] = deque()
        self._threads = self._idle_threads = 0

    def compile(self, request: Compile, stop: Stop) -> Future[KernelError | None]:
        """The future gives the failure, if there is one. It is cancelled if it is no longer wanted."""
        with self._changed:
            if request not in self._orders:
                self._orders[request] = _Order(request)
                self._waiting.append(self._orders[request])
                self._changed.notify()
            if len(self._waiting) > self._idle_threads and self._threads < process_count():
                self._threads += 1
                self._idle_threads += 1
                threading.Thread(target=self._serve, name="toolkit-compiler", daemon=True).start()
            self._orders[request].stops.append(stop)
            return self._orders[request].future

    def _next_order(self) -> _Order | None:
        with self._changed:
            has_work = self._changed.wait_for(lambda: self._waiting, IDLE_S)
            self._idle_threads -= 1
            if has_work:
                return self._waiting.popleft()
            self._threads -= 1
            return None

    def _serve(self) -> None:
        worker = Worker(CompileRunner, 0)
        while order := self._next_order():
            error: Exception | None = None
            try:
                worker.work_for(os.urandom(8).hex())  # or it would miss a change of the cache's folder
                worker.call(order.request, stop=order)
            except Exception as raised:
                error = raised
            self._close(order, error)
        worker.kill()

    def _close(self, order: _Order, error: Exception | None) -> None:
        with self._changed:
            self._idle_threads += 1
            if isinstance(error, CancelledError) and not order.is_set():  # it was asked for again just too late
                self._waiting.appendleft(order)
                return
            del self._orders[order.request]
        if isinstance(error, CancelledError):
            order.future.cancel()
        elif error is None or isinstance(error, KernelError):
            order.future.set_result(error)
        else:
            order.future.set_exception(error)


POOL = CompilePool()
os.register_at_fork(after_in_child=POOL.__init__)  # type: ignore[misc]
