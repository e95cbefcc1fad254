"""`reduce_sum` and `reduce_copy` beside CuPy and PyTorch."""

from functools import partial

import toolkit as tk

from .common import call_us, device_us, report


def main():
    import cupy
    import torch

    for n in (2**10, 70_001, 2**20, 2**24, 99_999_989, 2**28):
        x, y, z = (cupy.random.rand(n, dtype="f") for _ in range(3))
        a, b, c = map(torch.from_dlpack, (x, y, z))
        clock, how = (call_us, "a call") if n <= 2**20 else (device_us, "on the GPU")
        peers = {"cupy": clock(partial(cupy.sum, x)), "torch": clock(partial(torch.sum, a))}
        report(
            f"sum of {n}",
            clock(partial(tk.reduce_sum, x)),
            f"µs {how}",
            peers["cupy"] * (1 if n <= 2**20 else 1.01),
            **peers,
        )
        peers = {"cupy": clock(partial(cupy.add, x, y, z)), "torch": clock(partial(torch.add, a, b, out=c))}
        target = None if n <= 2**20 else min(1.01 * peers["torch"], peers["cupy"] / (1.2 if n == 2**28 else 1))
        report(f"add of {n}", clock(partial(tk.reduce_copy, [x, y], z)), f"µs {how}", target, **peers)
