"""What sharing a total costs: ROCm's parallel-overhead example, on the GPU and on the host."""

import os
import platform
from functools import lru_cache

import numpy as np

from ...experiment.trace import MOST_RECORDS, TRACE_MODES, trace_buffer
from ...geometry.validate import one_of, whole
from ...jobs.kernel.knob_rules import USUAL_VALUES
from ...jobs.kernel.launches import Launch
from ...jobs.kernel.workload import Workload
from ...jobs.knobs import Knob
from ...jobs.program import Program
from ...runtime.compilers.host import build
from ...runtime.source.files import shipped
from ...worker.data.config import Config
from ...worker.data.values import Scratch
from ..sizes import SizedWorkload, size_by_device, within
from ..study import Exhibit, Study

GPU_SHARING: list[str] = [
    "none",
    "atomic_per_worker",
    "atomic_per_wave",
    "atomic_per_iteration",
    "queue_lock",
    "spin_lock",
]
HOST_SHARING: list[str] = ["none", "atomic_per_worker", "atomic_per_iteration", "mutex"]
# Deeper recursion could outgrow a GPU thread's stack.
_MOST_GPU_GRAIN, _MOST_HOST_GRAIN, _MOST_ITERATIONS = 20, 45, 10**9
_MOST_THREADS = 4096  # as in overhead_host.cpp


@lru_cache(maxsize=64)
def expected_total(n: int, iterations: int) -> int:
    """The sum of the Fibonacci numbers that `draw` in overhead.h picks."""
    if iterations > _MOST_ITERATIONS:
        raise ValueError(f"{iterations} iterations in all is above the limit of {_MOST_ITERATIONS}")
    counts = np.zeros(5, np.int64)
    for start in range(0, iterations, 2**20):
        end = min(start + 2**20, iterations)
        mixed = np.arange(start + 1, end + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
        draws = ((mixed ^ mixed >> 31) * 0xD6E8FEB86659FD93 >> 32) % 5
        counts += np.bincount(draws.astype(np.int64), minlength=5)
    fibonacci = [-2, -1, 0, 1]  # the example's fib(k) is k below 2
    while len(fibonacci) < n + 5:
        fibonacci.append(fibonacci[-1] + fibonacci[-2])
    return sum(count * value for count, value in zip(counts.tolist(), fibonacci[n:], strict=True))


def host_threads(given: int | None) -> int:
    if given is None:
        return min(16, len(os.sched_getaffinity(0)))
    return within("threads", given, _MOST_THREADS)


def overhead(n: int = 10, iterations: int | None = None) -> Workload:
    """A workload whose workers add Fibonacci numbers to one total on the GPU, to show what sharing it costs.

    The knobs are `SHARING` (atomics, a lock, or nothing shared), `grain`, `blocks_per_cu` and `wave_size`. Every
    thread is a worker, and a row gives its `iterations_per_worker`. A wave takes a lock once for all its lanes, so a
    lock is used as often as `atomic_per_wave` uses its atomic. `trace` takes the workload.

    Args:
        n: The default `grain`, up to 20; 10 by default. An iteration computes one of fib(n - 2) to fib(n + 2) by
            recursion.
        iterations: The iterations in all, however many workers share them. By default 2**20, or 8192 on a small
            device such as the emulator, which leaves each worker several at every value of `blocks_per_cu`.

    Example:
        >>> tk.measure(tk.overhead(n=5, iterations=100), SHARING="atomic_per_wave").status
        'ok'
    """
    recording = "overhead" if (n, iterations) == (10, None) else None

    def total_is_exact(c: Config) -> None:
        """The total is exact."""
        got, want = int(c.totals.sum()), expected_total(c.grain, c.size)
        assert got == want, f"the total is {got}, not {want}"

    return SizedWorkload(
        shipped("studies/overhead/overhead.h") + shipped("studies/overhead/overhead.cu"),
        Launch("overhead", block_size=lambda c: c.wave_size),
        {
            "totals": lambda c: Scratch(c.blocks * c.block_size if c.SHARING == "none" else 1, np.int64),
            "lines": lambda c: 1 << c.blocks.bit_length(),
            "lock": lambda c: Scratch(32 * (1 + c.lines), np.uint32),
            "trace_buffer": trace_buffer(lambda c: c.blocks),
            "n": lambda c: within("grain", c.grain, _MOST_GPU_GRAIN, least=0),
            "iterations": lambda c: c.size,
        },
        size=size_by_device(iterations, full=2**20, small=2**13),
        check=total_is_exact,
        metrics={"iterations_per_worker": lambda c: c.size / (c.blocks * c.block_size)},
        knobs={
            "blocks_per_cu": Knob([1, 2, 4, 8, 16], 4),
            "SHARING": Knob(GPU_SHARING, "atomic_per_iteration"),
            "grain": Knob(sorted({2, 10, 13, within("n", n, _MOST_GPU_GRAIN, least=0)}), n, macro=False),
            "wave_size": USUAL_VALUES["wave_size"],
        },
        title="parallel overhead",
        recording=recording,
    )


def overhead_program(n: int = 10, threads: int | None = None, iterations: int = 50_000, trace: str = "off") -> Program:
    """A `Program` that does `overhead`'s work on the host, with pthreads. Its one knob is `SHARING`.

    It is timed from the start barrier to the last worker's end.

    Args:
        n: The work in an iteration, which computes one of fib(n - 2) to fib(n + 2). It is up to 45, and 10 by default.
        threads: The workers, up to 4096. By default one for each CPU, up to 16.
        iterations: The iterations for each worker; 50,000 by default.
        trace: The mode of `tk.trace` to build it for: `"regions"`, `"samples"`, or `"off"`, the default.
    """
    threads = host_threads(threads)
    total = expected_total(within("n", n, _MOST_HOST_GRAIN, least=0), threads * whole("iterations", iterations, 1))
    headers = "".join(
        map(shipped, ("runtime/headers/clock.h", "runtime/headers/trace.h", "studies/overhead/overhead.h"))
    )
    source = shipped("studies/overhead/overhead_host.cpp").replace("/* HEADERS */", headers)
    flags = f"-std=c++17 -fno-exceptions -fno-rtti -target {platform.machine()}-linux-gnu.2.28".split()
    one_of("trace", trace, TRACE_MODES)
    executable = build(source, "overhead.cpp", f"-DTRACE={TRACE_MODES[trace]}", *flags)
    return Program(
        [executable, str(n), str(threads), str(iterations)],
        figure=r"elapsed: (\d+) ns",
        unit="ns",
        expect=f"^total: {total}$",
        # Room for every region, if that is not too much.
        env={"TRACE_CAPACITY": min(3 * iterations + 1, MOST_RECORDS // threads)},
        knobs={"SHARING": Knob(HOST_SHARING, "atomic_per_worker")},
    )


STUDY = Study((Exhibit("overhead", overhead, {"SHARING": ...}, traced_with={"SHARING": "queue_lock"}),))
