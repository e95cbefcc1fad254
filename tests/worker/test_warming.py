"""Warming the caches never changes a verdict, or the work that is timed."""

import numpy as np
import pytest

import toolkit as tk

SOURCE = """
#define EACH for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
__global__ void drain(int* jobs, int n) {
  EACH if (jobs[i] > 0) {
    float x = i;
    for (int step = 0; step < jobs[i]; step++) x = x * 0.5f + 1;
    jobs[i] = x < 0;
  }
}
// A second launch on its own counts would write far outside `out`.
__global__ void append(int* counts, int* out, int n) { EACH out[i + counts[i]++ * (1ll << 34)] = 1; }
// A second launch on its own results would never end.
__global__ void settle(int* jobs, int n) {
  EACH {
    while (((volatile int*)jobs)[i] == 0) {}
    jobs[i] = 0;
  }
}
__global__ void push(int* count, int* out, int n) { EACH if (i % 64 == 0) out[atomicAdd(count, 1)] = 1; }
"""


@pytest.fixture
def n():
    """On a GPU, enough to fill about half of its L2."""
    return 1000 if tk.device().is_small else 5_000_000


def test_a_queue_that_is_drained_is_timed_full(n):
    steps = 20 if n == 1000 else 300
    job = tk.Workload(SOURCE, "drain", {"jobs": np.full(n, steps, "i4"), "n": n}, size=n, expect={"jobs": 0})
    warm, cold = (tk.measure(job, cache=cache) for cache in ("warm", "cold"))
    assert (warm.status, cold.status) == ("ok", "ok")
    if warm.backend != "emulator":
        assert warm.time_us > cold.time_us / 2


@pytest.mark.parametrize("kernel", ["append", "settle", "push"])
def test_a_kernel_that_cannot_run_on_its_own_results_stays_ok(kernel, n):
    args, expect = {
        "append": ({"counts": np.zeros(n, "i4"), "out": tk.Scratch(n, "i4")}, {"counts": 1, "out": 1}),
        "settle": ({"jobs": np.ones(n, "i4")}, {"jobs": 0}),
        "push": ({"count": tk.Scratch(1, "i4"), "out": tk.Scratch(n, "i4")}, {"count": -(-n // 64)}),
    }[kernel]
    job = tk.Workload(SOURCE, kernel, args | {"n": n}, size=n, expect=expect)
    assert set(tk.sweep(job, block_size=[128, 256], timeout=2).status) == {"ok"}
