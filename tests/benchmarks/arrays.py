"""`reduce_sum` and `reduce_copy` beside CuPy, PyTorch and a bare launch."""

from functools import partial

import toolkit as tk

from .common import call_us, device_us, report

# Up to 2^20 floats a call takes the host longer than the GPU.
SMALL = (2**10, 70_001, 2**20)
LARGE = (3_000_017, 2**24, 99_999_989, 2**28)
SMALL_CALL_US = 9


def bare_launch():
    """The least that a launch from Python costs: a `RawKernel` that takes four arguments and does nothing."""
    import cupy

    kernel = cupy.RawKernel('extern "C" __global__ void idle(long long, float*, float*, float*) {}', "idle")
    x = cupy.empty(1, "f")
    return partial(kernel, (1,), (256,), (1, x, x, x))


def times_us(n, clock):
    """For the sum, the addition in place and the addition into a new array: our time, and the peers' by name."""
    import cupy
    import torch

    x, y, z = (cupy.random.rand(n, dtype="f") for _ in range(3))
    a, b, c = map(torch.from_dlpack, (x, y, z))
    calls = (
        (partial(tk.reduce_sum, x), partial(cupy.sum, x), partial(torch.sum, a)),
        (partial(tk.reduce_copy, [x, y], z), partial(cupy.add, x, y, z), partial(torch.add, a, b, out=c)),
        (partial(tk.reduce_copy, [x, y]), partial(cupy.add, x, y), partial(torch.add, a, b)),
    )
    return [(clock(ours), {"cupy": clock(cupys), "torch": clock(torchs)}) for ours, cupys, torchs in calls]


def small_calls(n):
    bare_us = call_us(bare_launch())
    targets = {"sum": SMALL_CALL_US, "add": SMALL_CALL_US, "add into a new array": None}
    for (what, target), (time_us, peers) in zip(targets.items(), times_us(n, call_us), strict=True):
        report(f"{what} of {n}", time_us, "µs a call", target, RawKernel=bare_us, **peers)


def large_calls(n):
    (sum_us, sum_peers), (add_us, add_peers), _ = times_us(n, device_us)
    report(f"sum of {n}", sum_us, "µs on the GPU", 1.01 * sum_peers["cupy"], **sum_peers)
    target = min(1.01 * add_peers["torch"], add_peers["cupy"] / (1.2 if n == 2**28 else 1))
    report(f"add of {n}", add_us, "µs on the GPU", target, **add_peers)


def main():
    for n in SMALL:
        small_calls(n)
    for n in LARGE:
        large_calls(n)
