"""Time launches without Python's cost of making them. docs/timing.md gives the method."""

import time
from collections.abc import Callable
from functools import cached_property, partial
from math import inf
from statistics import median
from typing import Any

import numpy as np

from .gpu import Gpu
from .service import Service

Action = Callable[[], None]

# A poll crosses the bus and takes about a microsecond.
GATE_POLLS = 200_000
# A gate that keeps giving up cannot hold this launch, which is then timed without one.
MOST_STALLS = 5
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
    """Events around a launch, queued behind a gate kernel that the host then opens.

    Each sample has a gate of its own. On an H100, a long queue behind the gate adds up to a microsecond of
    jitter to all but its last few samples.
    """

    def __init__(self, backend: Gpu, service: Service) -> None:
        self._backend, self._service, self._cuda = backend, service, backend.xp.cuda
        self._start, self._stop = self._cuda.Event(), self._cuda.Event()
        self._pinned = self._cuda.alloc_pinned_memory(64)
        self._flags = np.frombuffer(self._pinned, np.uint32, 2)  # the open ticket; the last one that expired
        self._flags[:] = 0
        self._gate_arguments = np.uint64(self._pinned.ptr), np.int32(GATE_POLLS)
        self.offset_us = 0.0
        self._gate_works = self._test_gate()
        self.label = "gated events" if self._gate_works else "plain events"
        if self._gate_works:
            self.offset_us = self._calibrate()

    def _empty(self, launches: int = 1) -> None:
        for _ in range(launches):
            self._service.kernels["empty"]((1,), (1,), ())

    def _time(self, run: Action, gated: bool) -> float | None:
        """In µs, or None if the gate gave up before the host was ready, so that the host's stall may be in it."""
        stream, ticket = self._cuda.get_current_stream(), self._flags[0] + 1
        if gated:
            self._service.kernels["gate"]((1,), (1,), (*self._gate_arguments, ticket))
        try:
            self._start.record(stream)
            run()
            self._stop.record(stream)
        finally:
            self._flags[0] = ticket
        self._stop.synchronize()
        return None if self._flags[1] == ticket else self._cuda.get_elapsed_time(self._start, self._stop) * 1e3

    def _test_gate(self) -> bool:
        """A gate works if it hides a pause of the host, and opens when told to."""

        def pause_then_launch() -> None:
            time.sleep(0.002)
            self._empty()

        self._empty()
        # Three tries, since another process may hold the GPU for one.
        return any((self._time(pause_then_launch, gated=True) or inf) < 1000 for _ in range(3))

    def _calibrate(self) -> float:
        """What a pair of events adds: an empty kernel's reading, less the time that the kernel itself takes.

        Each further empty kernel adds its own time and a gap. Only a profiler can tell those apart, so half
        is taken for each, which makes the largest possible error smallest.
        """
        one, five = (median(self.sample(self._empty, partial(self._empty, n), 31)) for n in (1, 5))
        return max(0.0, one - (five - one) / 4 / 2)

    def sample(self, prepare: Action, run: Action, count: int, gated: bool = True) -> list[float]:
        """`count` times in µs. A kernel's first launch must not be gated: loading it would wait for the gate."""
        times_us, stalls = list[float](), 0
        while len(times_us) < count:
            prepare()
            if (time_us := self._time(run, gated and self._gate_works and stalls < MOST_STALLS)) is None:
                stalls += 1
            else:
                times_us.append(max(time_us - self.offset_us, LEAST_US))
        return times_us

    @cached_property
    def _zeros(self) -> Any:
        return self._backend.xp.zeros(2 * max(self._backend.cache_bytes, 2**22), np.uint8)

    def flush_caches(self) -> None:
        self._service.reader(self._zeros, passes=1)()
