"""Reported times against the profiler's (CUPTI), beside the other timers."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

import toolkit as tk

from .common import SAXPY, installed, report, saxpy, saxpy_data

SIZES = (2**10, 300_007, 2**20, 3_000_017, 2**22, 2**24, 2**26, 220_000_001)


def blocks_for(n):
    return min(-(-n // 256), 8 * tk.device().compute_units)


def launcher(n):
    import cupy

    kernel, x, y = cupy.RawKernel(SAXPY, "saxpy"), cupy.random.rand(n, dtype="f"), cupy.random.rand(n, dtype="f")
    geometry, arguments = ((blocks_for(n),), (256,)), (y, x, np.float32(0.5), np.int64(n))
    return lambda: kernel(*geometry, arguments)


def profiled_us(launch):
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True) as profile:
        for _ in range(40):
            launch()
        torch.cuda.synchronize()
    return median(event.device_time for event in profile.events() if event.name == "saxpy")


def run_nvbench(options):
    import cupy
    from cuda import bench

    def benchmark(state):
        launch = launcher(state.get_int64("n"))
        launch()

        def on_stream(launched):
            with cupy.cuda.ExternalStream(launched.get_stream().addressof()):
                launch()

        state.exec(on_stream, batched=False)

    bench.register(benchmark).add_int64_axis("n", list(SIZES))
    bench.run_all_benchmarks(["nvbench", *options])


def nvbench_us():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.json")
        subprocess.run(
            [sys.executable, "-m", __name__, "--timeout", "0.5", "--json", path], check=True, capture_output=True
        )
        states = json.loads(path.read_text())["benchmarks"][0]["states"]
    means = [next(s for s in state["summaries"] if s["tag"] == "nv/cold/time/gpu/mean") for state in states]
    return {n: float(mean["data"][0]["value"]) * 1e6 for n, mean in zip(SIZES, means, strict=True)}


def main():
    from cupyx.profiler import benchmark
    from triton.testing import do_bench

    ours, ours_cold = {}, {}
    for n in SIZES:
        job = saxpy(*saxpy_data(n))
        ours[n], ours_cold[n] = (tk.measure(job, cache=how, blocks=blocks_for(n)).time_us for how in ("warm", "cold"))
    job, grids = saxpy(*saxpy_data(2**24)), [1, 2, 4, 8, 16, 32]
    forward, backward = (tk.sweep(job, blocks_per_cu=order).time_us.to_numpy() for order in (grids, grids[::-1]))
    report("largest change when a sweep's order is reversed", 100 * np.abs(forward / backward[::-1] - 1).max(), "%")
    cold_peers = {n: {"nvbench": time_us} for n, time_us in nvbench_us().items()} if installed("cuda.bench") else {}
    warm_peers = {}
    for n in SIZES:
        launch = launcher(n)
        warm_peers[n] = np.median(benchmark(launch, n_repeat=50).gpu_times) * 1e6
        cold_peers.setdefault(n, {})["do_bench"] = do_bench(launch, warmup=5, rep=20, return_mode="median") * 1e3
        report(f"{n} elements, with the cache flushed", ours_cold[n], "µs", **cold_peers[n])
    for n in SIZES:  # last, since the profiler slows every launch after it
        looped_us = profiled_us(launcher(n))
        times = {"profiler": looped_us, "ours": ours[n], "cupyx": warm_peers[n]}
        report(f"error at {n} elements", abs(ours[n] - looped_us), "µs", 0.3 + 0.03 * looped_us, **times)


if __name__ == "__main__":
    run_nvbench(sys.argv[1:])
