"""Warm times against the profiler's (CUPTI) plain loop, most closely where the arrays nearly fill the L2."""

from statistics import median

import numpy as np

import toolkit as tk

from .common import report

# For the H100's 50 MiB, at least six of these put one array, or two, between a quarter of the L2 and twice it.
SIZES = (2**10, 2**16, 2**20, 2_000_003, 4_000_000, 5_000_000, 6 * 2**20, 9_000_000, 12_000_000, 2**24, 2**26, 2**28)
LOOP = "for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)"
SOURCE = f"""
extern "C" __global__ void in_place(float* y, float* x, long long n) {{ {LOOP} x[i] *= -1.001f; }}
extern "C" __global__ void copy(float* y, const float* x, long long n) {{ {LOOP} y[i] = x[i]; }}
extern "C" __global__ void copy_without_const(float* y, float* x, long long n) {{ {LOOP} y[i] = x[i]; }}
extern "C" __global__ void reduce(float* y, float* x, long long n) {{
  float sum = 0;
  {LOOP} sum += x[i];
  for (int lanes = 16; lanes; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
  if (threadIdx.x % 32 == 0) atomicAdd(y + blockIdx.x, sum);
}}"""
KERNELS = ("in_place", "copy", "copy_without_const", "reduce")


def blocks_for(n):
    return min(-(-n // 256), 8 * tk.device().compute_units)


def output_length(kernel, n):
    return n if kernel.startswith("copy") else blocks_for(n)


def our_us(kernel, x):
    n, blocks = len(x), blocks_for(len(x))
    if kernel == "reduce":
        expect = {"y": np.pad(x, (0, -n % (256 * blocks))).reshape(-1, blocks, 256).sum((0, 2), dtype=float)}
    else:
        expect = {"x": x * np.float32(-1.001)} if kernel == "in_place" else {"y": x}
    args = {"y": tk.Scratch(output_length(kernel, n)), "x": x, "n": n}
    row = tk.measure(tk.Workload(SOURCE, kernel, args, size=n, expect=expect), blocks=blocks)
    assert row.status == "ok", row.reason
    return row.time_us


def profiled_us(kernel, n, offset):
    """Each `offset` puts the arrays elsewhere, which matters where they only just fit in the cache."""
    import cupy
    import torch

    cupy.get_default_memory_pool().free_all_blocks()
    _filler = cupy.empty(offset * 2**24, "u1")
    launch, x = cupy.RawKernel(SOURCE, kernel), cupy.random.rand(n, dtype="f")
    y = cupy.zeros(output_length(kernel, n), "f")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True) as profile:
        for _ in range(60):
            launch((blocks_for(n),), (256,), (y, x, np.int64(n)))
        torch.cuda.synchronize()
    return median(event.device_time for event in profile.events() if event.name == kernel)


def main():
    data = np.random.default_rng(0).random(max(SIZES), np.float32)
    ours = {(kernel, n): our_us(kernel, data[:n]) for kernel in KERNELS for n in SIZES}
    for (kernel, n), time_us in ours.items():  # afterwards, since the profiler slows every launch that follows it
        looped_us = median(profiled_us(kernel, n, offset) for offset in range(3))
        limit_us = 0.3 + 0.03 * looped_us
        report(f"{kernel}, error at {n}", abs(time_us - looped_us), "µs", limit_us, profiler=looped_us, ours=time_us)
