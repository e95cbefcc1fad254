"""The pure helpers: import, one call, and a table."""

import subprocess
import sys
import timeit
from functools import partial

import toolkit as tk

from .common import report, seconds


def main():
    script = (
        "import time; t = time.perf_counter(); import toolkit as tk; tk.occupancy('MI300X', 256); "
        "print(time.perf_counter() - t)"
    )
    report(
        "import and one call",
        min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)) * 1e3,
        "ms",
        100,
    )
    device = tk.spec("MI300X")
    calls = {
        "occupancy": partial(tk.occupancy, device, 256, 65),
        "openmp_grid": partial(tk.openmp_grid, device, trip_count=10**7),
        "openmp_grid, longest path": partial(tk.openmp_grid, device, "rocm-before", "generic-spmd", 5000),
        "hipthreads_vcores": partial(tk.hipthreads_vcores, device),
        "rccl_tuning": partial(tk.rccl_tuning, device),
    }
    for name, call in calls.items():
        report(name, min(timeit.repeat(call, number=2000, repeat=5)) / 2e-3, "µs", 20)
    tables = {
        "occupancy": partial(tk.tabulate, tk.occupancy, device=device, block_size=range(1, 1001), registers=range(100)),
        "openmp_grid": partial(
            tk.tabulate, tk.openmp_grid, device=device, rules=tk.OPENMP_RULES, trip_count=range(20_000)
        ),
    }
    for name, table in tables.items():
        report(f"100,000 rows of {name}", seconds(table), "s", 2)
