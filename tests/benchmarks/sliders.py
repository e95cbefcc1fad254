"""From a slider's change to the widget's new state, for each study; cold start; memory over 1,000 moves."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import pandas as pd

import toolkit as tk
from toolkit.results.store import save
from toolkit.worker.handle import worker_for
from toolkit.worker.kernel.runner import KernelRunner

from .common import report, saxpy, saxpy_data, seconds, seconds_to_show

FIRST_LINES = {
    "an explorer's first checked row and picture": "tk.explore(tk.reduction()).wait()",
    "a modelled chart": "tk.show(tk.occupancy_chart(['MI300X'], 256, 72)[0])",
}


def move_ms(widget, name, moves=40):
    widget.wait()
    indices = islice(cycle(range(len(widget.controls[name].options))), moves)
    return median(seconds_to_show(widget, name, index) for index in indices) * 1e3


def with_a_large_store():
    """The moves find their rows in the store, so all of the time is the explorer's own."""
    job = saxpy(*saxpy_data(777))
    with tempfile.TemporaryDirectory() as folder:
        save(pd.concat([tk.sweep(job, block_size=[64])] * 50_000), path := Path(folder, "rows.jsonl"))
        explorer = tk.explore(job, store=path)
        explorer.sweep("block_size")
        report("a slider with a store of 50,000 rows", move_ms(explorer, "block_size"), "ms", 20)


def resident_mb(pid):
    with open(f"/proc/{pid}/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize() / 1e6


def seconds_to_answer(line, cache):
    """From starting Python until it has run one line. What it then takes to exit, nobody waits for."""
    command = [sys.executable, "-c", f"import toolkit as tk; {line}; print(flush=True)"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"TOOLKIT_CACHE": cache}) as process:
        assert process.stdout.readline()
        return time.perf_counter() - start


def first_charts():
    for what, line in FIRST_LINES.items():
        with tempfile.TemporaryDirectory() as cache:
            empty_s, *warm_s = (seconds_to_answer(line, cache) for _ in range(6))
        report(f"a new process to {what}", median(warm_s), "s", 2, least=min(warm_s), with_an_empty_cache=empty_s)


def main():
    on_gpu = tk.device().vendor != "emulator"
    print(f"on {tk.device().name}")
    first_charts()
    jobs = {
        "reduction": (tk.reduction(), "blocks_per_cu"),
        "scheduler": (tk.scheduler(), "vcores_per_wgp"),
        "OpenMP loop": (tk.openmp_loop(), "block_size"),
        "RCCL": (tk.rccl_reduce_copy(), "channels"),
        "overhead": (tk.overhead(iterations=8448), "blocks_per_cu"),
        "hash look-ups": (tk.hash_lookups(), "blocks_per_cu"),
        "a small saxpy": (saxpy(*saxpy_data(777)), "block_size"),
        "a large saxpy": (saxpy(*saxpy_data(150_000_001 if on_gpu else 100_001)), "block_size"),
    }
    for title, (job, knob) in jobs.items():
        explorer = tk.explore(job)
        taken_ms, history = move_ms(explorer, knob), explorer.history
        report(f"{title} slider", taken_ms, "ms", 20 if on_gpu else None, kernel_us=history.time_us.median())
    with_a_large_store()
    cliffs = tk.live(partial(tk.occupancy_chart, ["MI300X", "H100"], 256), registers=range(8, 257, 8))
    report("occupancy slider", move_ms(cliffs, "registers"), "ms")
    explorer = tk.explore(jobs["reduction"][0])
    move_ms(explorer, "blocks_per_cu")
    control = explorer.controls["blocks_per_cu"]
    typed_ms = [1e3 * seconds(lambda n=n: (control.move_to(n), explorer.wait())) for n in (5, 7, 9, 11, 13)]
    report("a typed number, to its picture", median(typed_ms), "ms")
    processes = ("self", worker_for(KernelRunner)._process.pid)
    before = sum(map(resident_mb, processes))
    move_ms(explorer, "blocks_per_cu", 1000)
    report("memory growth over 1,000 moves, with the worker's", sum(map(resident_mb, processes)) - before, "MB")
