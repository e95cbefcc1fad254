"""Time launches without Python's cost of making them. docs/timing.md gives the method."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from statistics import median
from typing import Any

import numpy as np

from .gpu import Gpu
from .service import Service

Action = Callable[[], None]

# A poll crosses the bus and takes about a microsecond.
GATE_POLLS = 200_000
# The shortest time reported: about the resolution of an event.
LEAST_US = 0.05


class HostTimer:
    """For the emulator, whose launches return when they are done."""

    label = "host clock (emulated)"
    offset_us = 0.0

    def sample(self, prepare: Action, run: Action, count: int, gated: bool = True) -> list[float]:
        times_us = []
        for _ in range(count):
            prepare()
            start = time.perf_counter()
            run()
            times_us.append((time.perf_counter() - start) * 1e6)
        return times_us

    def flush_caches(self) -> None:
        """A CPU's caches say nothing about a GPU's, so they are left alone."""


class GpuTimer:
    """Events around each launch, all queued behind a gate kernel that the host then opens."""

    def __init__(self, backend: Gpu, service: Service) -> None:
        self._backend, self._service, self._cuda = backend, service, backend.xp.cuda
        self._events: list[tuple[Any, Any]] = []
        self._pinned = self._cuda.alloc_pinned_memory(64)
        self._flags = np.frombuffer(self._pinned, np.uint32, 2)  # the open ticket; the last one that expired
        self._flags[:] = 0
        self.offset_us = 0.0
        self._gate_works = self._test_gate()
        self.label = "gated events" if self._gate_works else "plain events"
        if self._gate_works:
            self.offset_us = self._calibrate()

    def _empty(self, launches: int = 1) -> None:
        for _ in range(launches):
            self._service.kernels["empty"]((1,), (1,), ())

    @contextmanager
    def _gate(self) -> Iterator[None]:
        ticket = self._flags[0] + np.uint32(1)
        self._service.kernels["gate"]((1,), (1,), (np.uint64(self._pinned.ptr), ticket, np.int32(GATE_POLLS)))
        try:
            yield
        finally:
            self._flags[0] = ticket

    def _queue(self, prepare: Action, run: Action, count: int) -> None:
        while len(self._events) < count:
            self._events.append((self._cuda.Event(), self._cuda.Event()))
        stream = self._cuda.get_current_stream()
        for start, stop in self._events[:count]:
            prepare()
            start.record(stream)
            run()
            stop.record(stream)

    def _read(self, count: int) -> list[float]:
        self._events[count - 1][1].synchronize()
        return [self._cuda.get_elapsed_time(*pair) * 1e3 for pair in self._events[:count]]

    def _test_gate(self) -> bool:
        """A gate works if it hides a pause of the host, and opens when told to."""

        def pause_then_launch() -> None:
            time.sleep(0.002)
            self._empty()

        self._empty()
        for _ in range(3):  # another process may hold the GPU for one try
            with self._gate():
                self._queue(self._empty, pause_then_launch, 1)
            if self._read(1)[0] < 1000 and self._flags[1] != self._flags[0]:
                return True
        return False

    def _calibrate(self) -> float:
        """What a pair of events adds: an empty kernel's reading, less the time that the kernel itself takes.

        Each further empty kernel adds its own time and a gap. Only a profiler can tell those apart, so half
        is taken for each, which makes the largest possible error smallest.
        """
        one, nine = (median(self.sample(self._empty, partial(self._empty, n), 31)) for n in (1, 9))
        return max(0.0, one - (nine - one) / 8 / 2)

    def sample(self, prepare: Action, run: Action, count: int, gated: bool = True) -> list[float]:
        """`count` times in µs. A kernel's first launch must not be gated: loading it would wait for the gate."""
        if gated and self._gate_works:
            for _ in range(3):
                with self._gate():
                    self._queue(prepare, run, count)
                times_us = self._read(count)
                if self._flags[1] != self._flags[0]:  # or the host stalled, and its stall may be in a time
                    break
        else:
            self._queue(prepare, run, count)
            times_us = self._read(count)
        return [max(time_us - self.offset_us, LEAST_US) for time_us in times_us]

    @cached_property
    def _zeros(self) -> Any:
        return self._backend.xp.zeros(2 * max(self._backend.cache_bytes, 2**22), np.uint8)

    def flush_caches(self) -> None:
        packs = self._zeros.nbytes // 16
        self._service.run("flush", packs, self._zeros, np.int64(packs))
