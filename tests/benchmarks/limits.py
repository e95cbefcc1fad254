"""The measured limits, beside what well-made kernels and libraries reach."""

import numpy as np

import toolkit as tk

from .common import installed, report, seconds

# Just under what tuned kernels reach there.
H100_AT_LEAST = {"memory": 3.1, "float32": 57, "float64": 29}


def share(what, job, **knobs):
    row = tk.measure(job, **knobs)
    print(f"  {row.status} {row.reason} {row.time_us:.1f} µs: {tk.limit_sentence(row)}")
    report(what, 100 * row.limit_share, f"% of the {row.limit_name} limit", at_most=105)


def main():
    tk.limits()
    report("measuring the limits", seconds(lambda: tk.limits(again=True)), "s", at_most=1)
    first, second = tk.limits(), tk.limits(again=True)
    print(second.drop(columns=["device", "driver"]).to_string())
    targets = H100_AT_LEAST if "H100 80GB HBM3" in first.device[0] else {}
    for one, other in zip(first[:3].itertuples(), second[:3].itertuples(), strict=True):
        name = one.limit_name
        report(name, one.limit_per_s / 1e12, "T/s", at_least=targets.get(name), again=other.limit_per_s / 1e12)
    for n in (2**22, 2**23, 2**24, 2**26):
        share(f"a sum of {n}", tk.reduction(n), blocks_per_cu=8, block_size=256)
    share("reduce-copy", tk.rccl_reduce_copy(), channels=128, block_size=512)
    if installed("torch"):
        import torch

        a = torch.from_numpy(np.random.default_rng(0).random((4096, 4096), np.float32))
        job = tk.Function(lambda c: c.a @ c.a, {"a": a}, flops=2 * 4096**3, flop_type="float32")
        share("PyTorch's float32 product", job)
