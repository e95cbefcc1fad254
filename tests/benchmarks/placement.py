"""Placements beside Nsight Compute's occupancy; the cause given to kernels built to have one; the picture's delay."""

import io
import shutil
import subprocess
import sys
import time
import warnings
from statistics import median

import numpy as np
import pandas as pd

import toolkit as tk

from .common import report, saxpy, saxpy_data

SOURCE = """
#define EACH_ITEM for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
__device__ float settle(float x, int rounds) {
  for (int round = 0; round < rounds; round++) x = x * 0.5f + 1;
  return x;
}
extern "C" __global__ void streaming(float* y, const float* x, int n) { EACH_ITEM y[i] = x[i] + 1; }
extern "C" __global__ void computing(float* y, const float* x, int n) { EACH_ITEM y[i] = settle(x[i], 300); }
extern "C" __global__ void gathering(float* y, const float* x, int n) { EACH_ITEM y[i] = x[i * 40503u & n - 1] + 1; }
extern "C" __global__ void uneven(float* y, const float* x, int n) {
  EACH_ITEM y[i] = settle(x[i], blockIdx.x % 97 ? 50 : 2000);
}
extern "C" __global__ void __launch_bounds__(1024) spilling(float* y, const float* x, int n) {
  EACH_ITEM {
    float held[100];
#pragma unroll
    for (int k = 0; k < 100; k++) held[k] = x[i + k & n - 1];
    for (int round = 0; round < n >> 22; round++)
#pragma unroll
      for (int k = 0; k < 100; k++) held[k] *= held[(k + 1) % 100];
    float sum = 0;
#pragma unroll
    for (int k = 0; k < 100; k++) sum += held[k];
    y[i] = sum / 50;
  }
}"""
N = 2**25
LAUNCHES = [(kernel, per_cu) for kernel in ("streaming", "computing", "gathering") for per_cu in (3, 8, 9, 40)]
METRICS = [f"sm__warps_active.avg.pct_of_peak_sustained_{cycles}" for cycles in ("active", "elapsed")]


def job(kernel, **more):
    args = {"y": tk.Scratch(N), "x": np.ones(N, "f"), "n": N}
    return tk.Workload(SOURCE, kernel, args, size=N, expect={"y": 2}, outputs="y", **more)


def launch_each():
    import cupy

    y, x = cupy.ones((2, N), "f")
    for kernel, per_cu in LAUNCHES:
        cupy.RawKernel(SOURCE, kernel)((per_cu * tk.device().compute_units,), (256,), (y, x, np.int32(N)))
    cupy.cuda.Device().synchronize()


def beside_nsight_compute():
    jobs = {kernel: job(kernel) for kernel in dict(LAUNCHES)}
    tables = [tk.placement(jobs[kernel], blocks_per_cu=per_cu, block_size=256) for kernel, per_cu in LAUNCHES]
    options = ["--csv", "--clock-control", "none", "--cache-control", "none", "-k", "regex:ing$", "--metrics"]
    command = ["ncu", *options, ",".join(METRICS), sys.executable, "-m", __name__]
    text = subprocess.run(command, capture_output=True, text=True).stdout
    theirs = pd.read_csv(io.StringIO(text[text.index('"ID"') :])).pivot(index="ID", columns="Metric Name")
    theirs = theirs["Metric Value"][METRICS].to_numpy(float)
    ours = np.array([100 * table.attrs["occupancy"] for table in tables])
    for launch, table, own, (active, elapsed) in zip(LAUNCHES, tables, ours, theirs, strict=True):
        life_us, said = (table.end_us - table.start_us).median(), table.attrs
        print(
            *launch, f"{own:.0f}% for {active:.0f} ({elapsed:.0f} of all cycles); blocks of {life_us:.0f} µs;", end=" "
        )
        print(said["cause"], said["note"])
    gaps = np.abs(ours - theirs[:, 0])
    report("mean occupancy's gap from Nsight Compute's, median", median(gaps), "points", 5, worst=gaps.max())


def causes():
    cus = tk.device().compute_units
    cases = {
        "idle CUs": (job("computing"), {"blocks": cus // 3}),
        "tail": (job("computing"), {"blocks": 2 * cus + 9, "block_size": 1024}),
        "uneven blocks": (job("uneven"), {"blocks_per_cu": 8}),
        "residency limit": (job("streaming", shared_bytes=60_000), {"blocks_per_cu": 60, "block_size": 64}),
        "spills": (job("spilling"), {"blocks_per_cu": 16}),
        "memory limit": (tk.reduction(2**27), {"blocks_per_cu": 8}),
    }
    found = {name: tk.placement(each, **knobs).attrs for name, (each, knobs) in cases.items()}
    for name, said in found.items():
        print(f"{name}: {said['explanation']} {said['note']}")
    report("causes named", sum(name == said["cause"] for name, said in found.items()), "of 6", at_least=6)


def delay_of_the_picture():
    for n, knobs in ((2**20, {}), (2**27, {}), (2**27, {"blocks_per_cu": [8]})):
        explorer, changes = tk.explore(saxpy(*saxpy_data(n)), block_size=[128, 256, 512], **knobs), []
        explorer.wait()
        explorer.chart.observe(lambda _, changes=changes: changes.append(time.perf_counter()), "state")
        delays_ms = []
        for index in (2, 0) * 5:
            explorer.controls["block_size"].index = index
            explorer.wait()
            delays_ms.append((changes[-1] - changes[-2]) * 1e3)
        row = explorer.history.iloc[-1]
        what = f"from the time to the picture, for {row.blocks} blocks in {row.time_us:.0f} µs"
        report(what, median(delays_ms), "ms", 50, worst=max(delays_ms))


def main():
    warnings.filterwarnings("ignore", "watching changed")
    if shutil.which("ncu"):
        beside_nsight_compute()
    causes()
    delay_of_the_picture()


if __name__ == "__main__":
    launch_each()
