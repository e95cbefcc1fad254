"""The scheduler's own workloads for a device, as the arguments that `task_scheduler` takes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...geometry.device import DeviceSpec
from ...geometry.validate import ceil_div
from ...worker.data.values import Scratch
from ..sizes import size_for


def _uneven(device: DeviceSpec, n: int | None, spread: float = 1.0, mean_steps: int = 0) -> dict[str, Any]:
    """Chains of multiply-adds whose lengths are log-normal."""
    n = size_for(device, n, full=200_000, small=400)
    weights = np.random.default_rng(0).lognormal(0, spread, n).clip(max=20)
    mean_steps = mean_steps or size_for(device, None, full=1000, small=20)
    steps = np.ceil(weights / weights.mean() * mean_steps).astype(np.int32)
    # After k steps of x -> 1664525 x + 1, x has become 1664525^k x + (1 + 1664525 + ... + 1664525^(k-1)).
    powers = np.cumprod(np.r_[1, np.full(steps.max(), 1664525)], dtype=np.uint32)
    sums = np.cumsum(np.r_[0, powers[:-1]], dtype=np.uint32)
    seeds = (32 * np.arange(n) + sum(range(32))).astype(np.uint32)
    body = """
    unsigned x = task + fiber;
    for (int step = steps[task]; step > 0; step--) x = x * factor + 1;
    x = vcore::sum(x);
    if (fiber == 0) atomicAdd(totals + task, x);"""
    args = {"totals": Scratch(n, np.uint32), "steps": steps, "factor": np.uint32(1664525)}
    return {"body": body, "args": args, "tasks": n, "expect": {"totals": powers[steps] * seeds + 32 * sums[steps]}}


def _saxpy(device: DeviceSpec, n: int | None) -> dict[str, Any]:
    """hipThreads' compute-bound sample, with a factor below 1 so that the results are finite."""
    n = size_for(device, n, full=2**22, small=2**11)
    a = np.float32(0.999)
    x, y = np.random.default_rng(0).random((2, n), np.float32)
    body = """
    for (long long i = task * 128 + fiber; i < min(n, (task + 1) * 128); i += width) {
      float t = x[i];
      const float addend = y[i];
      for (int step = 0; step < 512; step++) t = a * t + addend;
      y[i] = t;
    }"""
    power = float(a) ** 512
    expected = power * x + (1 - power) / (1 - float(a)) * y
    args = {"y": y, "x": x, "a": a, "n": n}
    return {"body": body, "args": args, "tasks": ceil_div(n, 128), "expect": {"y": expected}}


def _sparse(device: DeviceSpec, n: int | None) -> dict[str, Any]:
    """A sparse matrix times a vector. A task is a row, as wide as the row is long."""
    n = size_for(device, n, full=100_000, small=300)
    rng = np.random.default_rng(0)
    row_lengths = np.ceil(rng.lognormal(3.3, 1.2, n)).clip(max=2000).astype(np.int64)
    starts = np.r_[0, np.cumsum(row_lengths)]
    entries = starts[-1]
    columns = rng.integers(1, n + 1, entries, np.int32)
    values = rng.integers(1, 9, entries, np.int32)
    x = rng.integers(1, 9, n + 1, np.int32)
    body = """
    int sum = 0;
    for (long long i = starts[task] + fiber; i < starts[task + 1]; i += width) sum += values[i] * x[columns[i]];
    atomicAdd(y + task, sum);"""
    return {
        "body": body,
        "args": {"y": Scratch(n, np.int32), "starts": starts, "columns": columns, "values": values, "x": x},
        "tasks": n,
        "width": "min(32ll, starts[task + 1] - starts[task])",
        "expect": {"y": np.add.reduceat(values * x[columns], starts[:-1])},
    }


def _tree(device: DeviceSpec, n: int | None) -> dict[str, Any]:
    """One root, and each task spawns its two children."""
    n = size_for(device, n, full=2**16 - 1, small=2**8 - 1)
    body = """
    atomicAdd(visits + task, 1);
    for (long long child = 2 * task + 1; child < min(n, 2 * task + 3); child++) spawn(child);"""
    args = {"visits": Scratch(n, np.int32), "n": n}
    return {"body": body, "args": args, "tasks": 1, "spawned": n - 1, "width": 1, "expect": {"visits": 1}}


def _empty(device: DeviceSpec, n: int | None) -> dict[str, Any]:
    """Nothing but the cost of the queue."""
    return {"body": "", "args": {}, "tasks": size_for(device, n, full=2**21, small=2000)}


WORK: dict[str, Callable[..., dict[str, Any]]] = {
    "uneven": _uneven,
    "saxpy": _saxpy,
    "sparse": _sparse,
    "tree": _tree,
    "empty": _empty,
}
