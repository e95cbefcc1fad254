"""Times and statuses beside another process that uses the GPU."""

import numpy as np
import pandas as pd

import toolkit as tk

from ..neighbour import neighbour, spinner
from .common import report, saxpy, saxpy_data

ROUNDS = [10**3, 10**4, 10**5, 2 * 10**5, 4 * 10**5, 2 * 10**6, 10**7]


def rows_of(jobs):
    tables = [tk.sweep(jobs[0], rounds=ROUNDS), *(tk.sweep(job, blocks_per_cu=[8]) for job in jobs[1:])]
    return pd.concat(tables, ignore_index=True)


def main():
    jobs = [spinner(), *(saxpy(*saxpy_data(n)) for n in (2**12, 2**20, 3 * 10**6, 2**24, 2**26))]
    quiet = rows_of(jobs)
    print("quiet, µs:", *quiet.time_us.round(1))
    again = rows_of(jobs)
    report("the worst change between two quiet runs", 100 * (again.time_us / quiet.time_us - 1).abs().max(), "%")
    for busy_ms, share in [(0.05, 1), (2, 1), (20, 1), (0.1, 0.05), (0.5, 0.05), (2, 0.05), (50, 0.05)]:
        with neighbour(busy_ms, share):
            table = rows_of(jobs)
        errors = 100 * (table.time_us / quiet.time_us - 1)
        what = f"beside bursts of {busy_ms} ms for {share:.0%} of the time"
        print(f"{what}, % longer:", *errors.round(1))
        disturbed = np.sum(table.status != "ok")
        report(f"{what}: the worst ok row's error", errors.abs().max(), "%", 3 if share == 1 else None)
        report(f"{what}: disturbed", disturbed, f"of {len(table)} rows", None if share == 1 else 0)
    table = tk.sweep(jobs[0], rounds=[10**4, 3 * 10**5], blocks=range(1, 501))
    report("disturbed on a quiet GPU", np.sum(table.status != "ok"), f"of {len(table)} rows", 0)
