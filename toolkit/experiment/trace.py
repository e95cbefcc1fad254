"""Trace a run's regions, on the GPU or the host."""

import copy
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..geometry.validate import amount, one_of, whole
from ..jobs.job import Job
from ..jobs.kernel.workload import Workload
from ..jobs.program import Program
from ..results.rows import Knobs
from ..runtime.timing.timers import HostTimer
from ..worker.data.config import Config
from ..worker.data.values import Scratch
from ..worker.handle import Worker
from ..worker.kernel.requests import ClockRate
from .region_trace import Buffer, RegionTrace
from .session import Session
from .sweep import run

TRACE_MODES = {"off": 0, "regions": 1, "samples": 2}
DEFAULT_CAPACITY = 256
MOST_RECORDS = 2**24  # in a buffer whose size the caller did not choose, which is then 256 MiB
HOST_HZ, GPU_HZ = 50, 100_000
MOST_HOST_HZ, MOST_GPU_HZ = 10**4, 10**6


def trace_buffer(workers: Callable[[Config], int]) -> Callable[[Config], Scratch]:
    """The workload's argument for a kernel's `trace::Recorder`. Its name in `args` must contain `trace`.

    Under `trace` it has a row for each worker, and in any other run it is a single word.

    Args:
        workers: A function of the `Config` that gives the number of workers, such as `lambda c: c.blocks`.
    """

    def buffer(c: Config) -> Scratch:
        if not c.get("TRACE"):
            return Scratch(1, np.uint64)
        records = 1 + c.get("TRACE_CAPACITY", DEFAULT_CAPACITY)  # the first holds the count
        return Scratch((workers(c), records, 2), np.uint64)

    return buffer


def _clock_rate(job: Job, worker: Worker, stop: threading.Event | None) -> float:
    return HostTimer.ticks_per_us if isinstance(job, Program) else worker.call(ClockRate())


def _frequency_hz(given: float | None, on_host: bool) -> float:
    usual_hz, most_hz = (HOST_HZ, MOST_HOST_HZ) if on_host else (GPU_HZ, MOST_GPU_HZ)
    return usual_hz if given is None else amount("frequency_hz", given, most_hz, may_be_zero=False)


def _run_kernel(job: Job, mode: str, knobs: Knobs) -> tuple[pd.Series, Buffer]:
    row, arrays = run(job, TRACE=TRACE_MODES[mode], **knobs)
    for name, array in arrays.items():
        if "trace" in name and array.ndim == 3:
            return row, array
    raise ValueError(f"{job.title} has no tk.trace_buffer argument with `trace` in its name")


def _run_kernel_with_room(job: Job, mode: str, knobs: Knobs) -> tuple[pd.Series, Buffer]:
    """Again with a larger buffer, until every record fits or the buffer is at its limit."""
    capacity = DEFAULT_CAPACITY
    row, buffer = _run_kernel(job, mode, knobs)
    while True:
        needed = int(buffer[:, 0, 0].max(initial=0))
        # With room to spare, since the next run may share the work out differently.
        larger = min(2 << needed.bit_length(), MOST_RECORDS // max(len(buffer), 1))
        if needed <= capacity or larger <= capacity:
            return row, buffer
        capacity = larger
        row, buffer = _run_kernel(job, mode, knobs | {"TRACE_CAPACITY": capacity})


def _run_program(job: Program, mode: str, knobs: Knobs) -> tuple[pd.Series, Buffer]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace")
        traced = copy.copy(job)
        traced.env = job.env | {"TRACE_FILE": str(path), "TRACE_MODE": str(TRACE_MODES[mode])}
        row, _ = run(traced, **knobs)
        if not path.exists():
            raise ValueError(f"{job.title} wrote no trace: build it with tk.overhead_program(trace={mode!r})")
        records = 1 + int(knobs.get("TRACE_CAPACITY", job.env["TRACE_CAPACITY"]) or 0)
        return row, np.fromfile(path, np.uint64).reshape(-1, records, 2)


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
    """Run one configuration with tracing on, and give a `RegionTrace` of where each worker spent its time.

    Args:
        job: A workload that uses `<toolkit/trace.h>` and has a `trace_buffer`, or an `overhead_program` that was
            built for `mode`.
        mode: `"regions"`, the default, keeps every region. `"samples"` notes the open ones at regular times.
        frequency_hz: Samples per second. On a GPU it is 100,000 by default and at most 1,000,000; for a program,
            50 by default and at most 10,000.
        capacity: The regions or samples to keep for each worker, after which they are dropped. By default a
            workload is run again with as much as it needs, up to 256 MiB in all, and a program has the room that it
            was made with.
        names: What to call your own regions, which are numbered from 5 to 15. By default, `region 5` and so on.
        **knobs: One value for each, as for `measure`.

    Example:
        >>> traced = tk.trace(tk.scheduler(n=100), vcores_per_wgp=1)
        >>> "worker > task" in traced.profile()["path"].tolist()
        True
    """
    if not isinstance(job, Workload | Program):
        raise TypeError(f"trace needs a tk.Workload or a tk.Program that records regions, not {type(job).__name__}")
    sampled = one_of("mode", mode, ("regions", "samples")) == "samples"
    frequency_hz = _frequency_hz(frequency_hz, on_host=isinstance(job, Program))
    ticks_per_us = Session(job).queues(most_devices=1)[0](_clock_rate).result()
    if sampled:
        knobs["TRACE_PERIOD"] = round(1e6 * ticks_per_us / frequency_hz)
    if capacity is not None:
        knobs["TRACE_CAPACITY"] = whole("capacity", capacity, 1)
    if isinstance(job, Program):
        row, buffer = _run_program(job, mode, knobs)
    elif "TRACE_CAPACITY" in knobs:
        row, buffer = _run_kernel(job, mode, knobs)
    else:
        row, buffer = _run_kernel_with_room(job, mode, knobs)
    return RegionTrace(buffer, ticks_per_us, sampled, names, row)
