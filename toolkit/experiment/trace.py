"""Record a run's regions, on the GPU or the host."""

import copy
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry.validate import one_of, whole
from ..jobs.job import Job
from ..jobs.kernel.launches import Launch
from ..jobs.kernel.workload import Workload
from ..jobs.program import Program
from ..worker.data.config import Config
from ..worker.data.values import Scratch
from .region_trace import RegionTrace
from .session import Session
from .sweep import run

TRACE_MODES = {"off": 0, "regions": 1, "samples": 2}
DEFAULT_CAPACITY = 256
HOST_HZ, GPU_HZ = 50, 100_000

_SPIN = """#include <toolkit/trace.h>
extern "C" __global__ void spin(int* done, unsigned long long ticks) {
  for (const unsigned long long start = trace::now(); trace::now() - start < ticks;) {}
  *done = 1;
}"""


def trace_buffer(workers: Callable[[Config], int]) -> Callable[[Config], Scratch]:
    """The argument for a kernel's `trace::Recorder`, given how many workers record. Its name must hold `trace`."""

    def buffer(c: Config) -> Scratch:
        shape = (workers(c), 1 + c.get("TRACE_CAPACITY", DEFAULT_CAPACITY), 2) if c.get("TRACE") else 1
        return Scratch(shape, np.uint64)

    return buffer


def clock_workload(ticks: int = 2_000_000) -> Workload:
    args = {"done": Scratch(1, np.int32), "ticks": ticks}
    return Workload(_SPIN, Launch("spin", blocks=1, block_size=1), args, size=ticks, expect={"done": 1})


@cache
def _ticks_per_us(device: str) -> float:
    """Measured, since AMD's clock rate differs by chip and CuPy cannot ask for it. The rates are round numbers."""
    return float(f"{run(clock_workload())[0]['items_per_s'] / 1e6:.2g}")


def trace(
    job: Job,
    /,
    mode: str = "regions",
    *,
    frequency_hz: float | None = None,
    capacity: int | None = None,
    names: Sequence[str] = (),
    **knobs: Any,
) -> RegionTrace:
    """Run a workload that uses `<toolkit/trace.h>`, or an `overhead_program` built for `mode`, and record it.

    `mode="samples"` notes the open regions at `frequency_hz`: by default 50 on the host and 100000 on a GPU.
    `capacity` is the records kept for each worker. `names` names regions 5 and up.
    """
    sampled = one_of("mode", mode, ("regions", "samples")) == "samples"
    host = isinstance(job, Program)
    frequency_hz = (HOST_HZ if host else GPU_HZ) if frequency_hz is None else frequency_hz
    if not 0 < frequency_hz <= (most_hz := 10**4 if host else 10**6):
        raise ValueError(f"frequency_hz={frequency_hz!r} must be above 0 and at most {most_hz}")
    machine = Session(job).machine
    ticks_per_us = _ticks_per_us(machine.name) if machine.backend in ("rocm", "cuda") else 1000.0
    knobs |= {"TRACE_PERIOD": round(1e6 * ticks_per_us / frequency_hz)} if sampled else {}
    knobs |= {} if capacity is None else {"TRACE_CAPACITY": whole("capacity", capacity, 1)}
    if not isinstance(job, Program):
        row, arrays = run(job, TRACE=TRACE_MODES[mode], **knobs)
        buffers = [array for name, array in arrays.items() if "trace" in name and array.ndim == 3]
        if not buffers:
            raise ValueError(f"{job.title} has no tk.trace_buffer argument with `trace` in its name")
        return RegionTrace(buffers[0], ticks_per_us, sampled, names, row)
    with tempfile.TemporaryDirectory() as folder:
        path, once = Path(folder, "trace"), copy.copy(job)
        once.env = job.env | {"TRACE_FILE": str(path), "TRACE_MODE": str(TRACE_MODES[mode])}
        row, _ = run(once, **knobs)
        if not path.exists():
            raise ValueError(f"{job.title} wrote no trace: build it with tk.overhead_program(trace={mode!r})")
        records = 1 + int(knobs.get("TRACE_CAPACITY", job.env["TRACE_CAPACITY"]))
        return RegionTrace(np.fromfile(path, np.uint64).reshape(-1, records, 2), ticks_per_us, sampled, names, row)
