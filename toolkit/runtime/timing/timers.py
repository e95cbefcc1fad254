"""Time launches without Python's cost of making them. docs/timing.md gives the method."""

import time
from collections import deque
from collections.abc import Callable
from functools import cached_property, partial
from itertools import islice
from math import inf
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from ..gpu import Gpu
from ..service import Service

Action = Callable[[], None]

# A poll crosses the bus and takes about a microsecond.
GATE_POLLS = 200_000
# Enough to outlast a call that does not wait for the GPU. One that does costs this long to find out.
TRIAL_POLLS, TRIAL_POLLS_PER_US = 3000, 4
# A gate that keeps giving up cannot hold this launch, which is then timed without one.
MOST_STALLS = 5
# The shortest time reported: about the resolution of an event.
LEAST_US = 0.05
# On a quiet GPU the clock never jumps by more than a microsecond or two.
LEAST_JUMP_US = 20
MOST_WAITS = 2000
# hipEventDisableSystemFence. Without it each event flushes the caches, and the sample holds the write-back.
HIP_EVENT_FLAGS = 0x20000000
# Readings of the GPU's clock over two spans, whose difference leaves out what a launch adds.
_TRIAL_TICKS, _SPANS_US = 20_000, (100, 600)


class Probe(NamedTuple):
    """What one thread saw of the GPU's clock, which runs on while another process has its turn."""

    passed_us: float
    lost_us: float
    longest_us: float  # with nothing lost


class HostTimer:
    """For the emulator, whose launches return when they are done."""

    label = "host clock (emulated)"
    offset_us = 0.0
    ticks_per_us = 1000.0  # the host's clock counts nanoseconds

    def sample(self, prepare: Action, run: Action, count: int, gated: bool = True) -> list[float]:
        times_us = []
        for _ in range(count):
            prepare()
            start = time.perf_counter()
            run()
            times_us.append((time.perf_counter() - start) * 1e6)
        return times_us


class GpuTimer:
    """Events around a launch, queued behind a gate kernel that the host then opens.

    Each sample has a gate of its own. On an H100, a long queue behind the gate adds up to a microsecond of
    jitter to all but its last few samples.
    """

    def __init__(self, backend: Gpu, service: Service) -> None:
        self._backend, self._service, self._cuda = backend, service, backend.xp.cuda
        self._runtime = runtime = self._cuda.runtime
        event_flags = HIP_EVENT_FLAGS if runtime.is_hip else runtime.eventDefault
        self._start, self._stop = (runtime.eventCreateWithFlags(event_flags) for _ in range(2))
        # Not from CuPy's pool, whose memory HIP makes non-coherent: a running kernel would never see the host's write.
        self._pinned = self._cuda.PinnedMemoryPointer(self._cuda.PinnedMemory(64, runtime.hostAllocMapped), 0)
        self._flags = np.frombuffer(self._pinned, np.uint32, 3)  # tickets: the open, the expired and the begun
        self._flags[:] = 0
        self._flags_address = np.uint64(self._pinned.ptr)
        self.cache_bytes = backend.cache_bytes
        self._waits_us: deque[float] = deque(maxlen=MOST_WAITS)
        self.offset_us = 0.0
        self.gate_works = self._test_gate()
        self.label = "gated events" if self.gate_works else "plain events"
        if self.gate_works:
            self.offset_us = self._calibrate()

    def _empty(self, launches: int = 1) -> None:
        for _ in range(launches):
            self._service.kernels["empty"]((1,), (1,), ())

    def _wait_for_gate(self, ticket: int) -> None:
        """Note how long the GPU takes to reach it, which shows when it has other processes' work."""
        start = time.perf_counter()
        while not any(self._flags[2] == ticket for _ in range(1000)):
            if self._runtime.eventQuery(self._stop) == 0:
                break
        self._waits_us.append((time.perf_counter() - start) * 1e6)

    def waits_us(self, count: int) -> list[float]:
        """How long the GPU took to reach each of the latest gated samples."""
        return list(islice(reversed(self._waits_us), count))

    def _time(self, run: Action, gated: bool, most_polls: float = inf) -> float | None:
        """In µs, or None if the gate gave up before the host was ready, so that the host's stall may be in it."""
        runtime, stream, ticket = self._runtime, self._cuda.get_current_stream().ptr, self._flags[0] + 1
        if gated:
            self._service.kernels["gate"](
                (1,), (1,), (self._flags_address, np.int32(min(most_polls, GATE_POLLS)), ticket)
            )
        try:
            runtime.eventRecord(self._start, stream)
            run()
            runtime.eventRecord(self._stop, stream)
            if gated:
                self._wait_for_gate(ticket)
        finally:
            self._flags[0] = ticket
        runtime.eventSynchronize(self._stop)
        return None if self._flags[1] == ticket else runtime.eventElapsedTime(self._start, self._stop) * 1e3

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
            if (time_us := self._time(run, gated and self.gate_works and stalls < MOST_STALLS)) is None:
                stalls += 1
            else:
                times_us.append(max(time_us - self.offset_us, LEAST_US))
        return times_us

    def try_gated(self, prepare: Action, run: Action, host_us: float) -> float | None:
        """One sample, or None if `run` cannot be queued behind a gate. Without one it takes the host `host_us`."""
        for _ in range(2):
            prepare()
            if (time_us := self._time(run, True, TRIAL_POLLS + TRIAL_POLLS_PER_US * host_us)) is not None:
                return time_us - self.offset_us
        return None

    def _watch_clock(self, ticks: float, least_jump_ticks: float) -> tuple[Action, Any]:
        """The launch, and the array in which it leaves a `Probe` in ticks."""
        result = self._backend.xp.empty(3, np.uint64)
        arguments = result, np.uint64(ticks), np.uint64(least_jump_ticks)
        return partial(self._service.kernels["watch_clock"], (1,), (1,), arguments), result

    def _time_of_ticks_us(self, ticks: float) -> float:
        watch, _ = self._watch_clock(ticks, ticks)
        watch()
        return min(self.sample(self._empty, watch, 3))

    @cached_property
    def ticks_per_us(self) -> float:
        """Of the GPU's clock. It is measured, since it differs by chip and CuPy cannot ask, and is a round number."""
        rough = _TRIAL_TICKS / self._time_of_ticks_us(_TRIAL_TICKS)
        few, many = (rough * span_us for span_us in _SPANS_US)
        return float(f"{(many - few) / (self._time_of_ticks_us(many) - self._time_of_ticks_us(few)):.2g}")

    def idle(self, time_us: float) -> Any:
        """Hold the GPU for a while with one thread. It gives the array that `_watch_clock` does."""
        launch, result = self._watch_clock(time_us * self.ticks_per_us, LEAST_JUMP_US * self.ticks_per_us)
        launch()
        return result

    def watch(self, time_us: float) -> Probe:
        """See how much of the next `time_us` goes to other processes."""
        return Probe(*(self._backend.to_host(self.idle(time_us)) / self.ticks_per_us).tolist())

    @cached_property
    def _zeros(self) -> Any:
        return self._backend.xp.zeros(2 * max(self._backend.cache_bytes, 2**22), np.uint8)

    def flush_caches(self) -> None:
        self._service.reader(self._zeros, passes=1)()
