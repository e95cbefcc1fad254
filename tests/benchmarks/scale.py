"""Time and memory of a stored sweep from 1,000 to 10,000 configurations."""

import resource
import tempfile
from functools import partial
from pathlib import Path

import toolkit as tk

from .common import report, saxpy, saxpy_data, seconds


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def main():
    print(f"on {tk.device().name}")
    job = saxpy(*saxpy_data(16), knobs={"copy": tk.Knob([0], macro=False, problem=False)})
    tk.measure(job)
    start_mb = peak_mb()
    with tempfile.TemporaryDirectory() as folder:
        for count in (1000, 10_000):
            sweep = partial(
                tk.sweep, job, copy=range(count), block_size=16, precision_us=100, store=Path(folder, str(count))
            )
            report(
                f"{count} configurations",
                seconds(sweep) / count * 1e3,
                "ms each",
                resumed_ms=seconds(sweep) / count * 1e3,
                peak_growth_mb=peak_mb() - start_mb,
            )
