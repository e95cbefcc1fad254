"""Whether energy repeats: for a kernel that only reads, one that must be restored, and one that Python cannot feed."""

import time

import toolkit as tk

from .common import report, saxpy, saxpy_data

COLUMNS = ["status", "time_us", "joules", "watts", "clock_mhz", "memory_clock_mhz"]


def main():
    jobs = {
        "a sum of 2^26": (tk.reduction(2**26), {"blocks_per_cu": 8, "block_size": 256}),
        "saxpy of 2^24, restored": (saxpy(*saxpy_data(2**24)), {}),
        "a sum of 2^20, too short": (tk.reduction(2**20), {}),
    }
    joules = {name: [] for name in jobs}
    for _ in range(3):  # in turn, so that each follows other work
        for name, (job, knobs) in jobs.items():
            start = time.monotonic()
            row = tk.measure(job, energy=True, **knobs)
            joules[name].append(row.joules)
            print(f"  {name}: {row[COLUMNS].to_dict()} {row.reason} in {time.monotonic() - start:.1f} s", flush=True)
    for name, each in joules.items():
        report(f"{name}, most over least", 100 * (max(each) / min(each) - 1), "%", at_most=5)
