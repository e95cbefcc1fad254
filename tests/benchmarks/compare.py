"""How often `compare` claims a difference that is not there, and finds one of 1% that is."""

import time
from collections import Counter

import numpy as np

import toolkit as tk

from .common import report, saxpy, saxpy_data

# A chain of dependent operations, whose time follows its length.
CHAIN = """
__global__ void chain(float* out, int steps) {
  float x = threadIdx.x;
#pragma unroll 1
  for (int step = 0; step < steps; step++) x = x * 0.5f + 1;
  out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}"""
TARGET_US = 100


def chain(steps):
    n = 256 * tk.device().compute_units
    return tk.Workload(CHAIN, "chain", {"out": tk.Scratch(n), "steps": steps}, size=n, expect={"out": 2}, outputs="out")


def tried(what, make, tries, most_s):
    """The share of each verdict. `make` gives new jobs for each try, with their own copies of the data."""
    start, rows = time.monotonic(), []
    while len(rows) < tries and time.monotonic() < start + most_s:
        rows.append(tk.compare(dict(zip(("old", "new"), make(), strict=True)), seconds=0.25).loc["new"])
    verdicts = Counter(row.verdict for row in rows)
    changes = np.percentile([100 * (row.ratio - 1) for row in rows], [0, 5, 50, 95, 100]).round(2)
    widths = np.percentile([50 * (row.high - row.low) for row in rows], [50, 100]).round(2)
    rounds = np.percentile([row.rounds for row in rows], [50, 100])
    print(f"{what}: {len(rows)} tries in {time.monotonic() - start:.1f} s, {rows[0].time_us:.1f} µs, {dict(verdicts)}")
    print(f"  change in % (least, 5th, median, 95th, most) {changes}; half-width {widths}; rounds {rounds}")
    print("  reasons:", {row.reason for row in rows}, flush=True)
    return {verdict: 100 * count / len(rows) for verdict, count in verdicts.items()}


def false_claims(what, make, tries, most_s):
    shares = tried(what, make, tries, most_s)
    report("  claims a difference", 100 - shares.get("no clear difference", 0), "in 100", at_most=5)


def streaming(n):
    """Of zeros, which need not be sent."""
    source = (
        "__global__ void copy(float* y, const float* x) { int i = blockIdx.x * blockDim.x + threadIdx.x; y[i] = x[i]; }"
    )
    args = {"y": tk.Scratch(n), "x": tk.Scratch(n)}
    return tk.Workload(source, "copy", args, size=n, expect={"y": 0}, outputs="y")


def main():
    steps = int(10_000 * TARGET_US / tk.measure(chain(10_000)).time_us)
    short_us, long_us = (tk.measure(chain(each)).time_us for each in (steps, 2 * steps))
    more = round(0.01 * short_us / (long_us - short_us) * steps)
    false_claims("a chain beside its twin", lambda: (chain(steps), chain(steps)), 100, 12)
    shares = tried("a chain 1% longer", lambda: (chain(steps), chain(steps + more)), 100, 12)
    report("  finds it", shares.get("slower", 0), "in 100", at_least=95)
    large = streaming(2**25), streaming(2**25)
    false_claims("a copy through memory beside its twin", lambda: large, 40, 6)
    for n in (2**12, 2**22):
        data = saxpy_data(n)
        false_claims(f"saxpy of {n} beside its twin", lambda data=data: (saxpy(*data), saxpy(*data)), 40, 4)
    x, y, want = saxpy_data(2**24)

    def call(c):
        import cupy

        from tests.benchmarks.common import SAXPY

        cupy.RawKernel(SAXPY, "saxpy")((c.x.size // 256,), (256,), (c.y, c.x, np.float32(0.5), np.int64(c.x.size)))

    pair = (saxpy(x, y, want), {"block_size": 256}), tk.Function(call, {"y": y, "x": x}, expect={"y": want})
    tk.measure(pair[1])
    false_claims("saxpy beside the same launch in a Function", lambda: pair, 20, 5)
