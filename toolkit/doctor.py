"""`python -m toolkit doctor`: which back end is in use, and whether every shipped kernel is right on it."""

import platform
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from . import __version__
from .experiment.session import Session
from .experiment.sweep import sweep
from .geometry.device import WAVE_SIZES
from .jobs.workload import Workload
from .kernels.hash_map import HashMap
from .kernels.hash_multimap import HashMultimap
from .kernels.hash_study import distinct_keys, hash_lookups, hash_retrieval, random_reads
from .kernels.openmp import openmp_loop, openmp_reduction
from .kernels.overhead import overhead
from .kernels.reduce_copy import rccl_reduce_copy, reduce_copy
from .kernels.reduction import reduce_sum, reduction
from .kernels.scheduler import scheduler
from .kernels.scheduler_work import WORK
from .kernels.tracing import trace
from .runtime.choice import wants_gpu


def _workload(job: Workload, wave_size: int, **knobs: Any) -> str:
    table = sweep(job, wave_size=wave_size, **knobs)
    if len(failed := table[table["status"] != "ok"]):
        raise RuntimeError(f"{failed['status'].iloc[0]}: {failed['reason'].iloc[0]}")
    return f"{len(table)} variants, {table['wave_mode'][0]} waves, {table['timer'][0]}"


def _array_helpers(wave_size: int) -> str:
    # On a GPU, enough keys to take the bulk insert.
    keys = distinct_keys(0, 5_000_003 if wants_gpu() else 5003)
    table = HashMap(keys.size, "uint32", "uint32", wave_size=wave_size)
    table.insert(keys, ~keys)
    table.erase(keys[:99])
    multimap = HashMultimap(999, "uint32", "uint32", wave_size=wave_size)
    multimap.insert(keys[:999] % 7, keys[:999])
    right = {
        "reduce_sum": reduce_sum(keys, wave_size=wave_size) == keys.sum(),
        "reduce_copy": np.array_equal(reduce_copy([keys, keys[::-1]], wave_size=wave_size), keys + keys[::-1]),
        "HashMap": np.array_equal(table.find(keys)[0], np.where(np.arange(keys.size) < 99, 0, ~keys)),
        "HashMultimap": sorted(multimap.retrieve_all()[1]) == sorted(keys[:999]),
    }
    if wrong := [name for name, holds in right.items() if not holds]:
        raise RuntimeError(f"wrong: {', '.join(wrong)}")
    return ", ".join(right)


def _checks() -> Iterator[tuple[str, Callable[[], str]]]:
    jobs: list[tuple[Callable[[], Workload], dict[str, Any]]] = [
        (reduction, {}),
        (openmp_loop, {"MODE": ..., "blocks_per_cu": None}),
        (openmp_reduction, {"PAYLOAD_BYTES": ...}),
        (rccl_reduce_copy, {"UNROLL": ..., "message_kib": 256}),
        *((partial(scheduler, work), {"QUEUE": ...}) for work in WORK),
        (overhead, {"SHARING": ...}),
        (hash_lookups, {"LANES": ...}),
        (hash_retrieval, {}),
        (random_reads, {}),
    ]
    for wave_size in WAVE_SIZES:
        for make, knobs in jobs:
            name = " ".join([make.func.__name__, *make.args]) if isinstance(make, partial) else make.__name__
            yield (
                f"{name}, wave {wave_size}",
                partial(lambda make, size, knobs: _workload(make(), size, **knobs), make, wave_size, knobs),
            )
    yield "tracing", lambda: repr(trace(scheduler(n=999)))
    # Last, because these run in this process, where a fault would spoil whatever came after.
    for wave_size in WAVE_SIZES:
        yield f"array helpers, wave {wave_size}", partial(_array_helpers, wave_size)


def doctor() -> int:
    """Print a report, and return the number of checks that failed."""
    print(f"toolkit {__version__}, Python {platform.python_version()}, {platform.platform()}")
    try:
        machine = Session(reduction(1)).machine
    except (RuntimeError, ValueError, OSError) as error:
        print(f"FAILED  back end: {error}")
        return 1
    print(f"back end: {machine.backend} ({machine.driver})\n{machine.device}")
    if machine.backend == "emulator":
        print("Kernels run on the CPU emulator: no GPU is visible, or TOOLKIT_BACKEND=cpu is set.")
    failures = 0
    for name, check in _checks():
        try:
            print(f"ok      {name}: {check()}", flush=True)
        except Exception as error:  # the report goes on, whatever broke
            failures += 1
            print(f"FAILED  {name}: {error}", flush=True)
    print(f"{failures} checks failed" if failures else "Every check passed.")
    return failures
