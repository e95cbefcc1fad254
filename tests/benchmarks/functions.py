"""A Triton matrix product tuned through `tk.Function`, checked, beside Triton's autotuner, which checks nothing."""

import uuid
from functools import partial
from itertools import product
from statistics import median

import toolkit as tk

from .common import device_us, installed, report, seconds

N = 2048
KNOBS = {"ROWS": [64, 128], "COLUMNS": [64, 128, 256], "DEPTH": [32, 64], "num_stages": [2, 3, 4]}
WARPS = 8


def fresh_kernel():
    """A function whose text no compile cache has seen. Triton reads a kernel's text through `linecache`."""
    import linecache

    text = f"""
import triton.language as tl
def product_{uuid.uuid4().hex[:8]}(a, b, c, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    steps = tl.arange(0, DEPTH)
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, n, DEPTH):
        left = tl.load(a + rows[:, None] * n + (start + steps)[None, :])
        right = tl.load(b + (start + steps)[:, None] * n + columns[None, :])
        sums = tl.dot(left, right, sums)
    tl.store(c + rows[:, None] * n + columns[None, :], sums.to(tl.float16))
"""
    file_name, names = f"<cell {uuid.uuid4().hex}>", {"__name__": "__main__"}
    linecache.cache[file_name] = 0, None, text.splitlines(keepends=True), file_name
    exec(compile(text, file_name, "exec"), names)
    return next(value for name, value in names.items() if name.startswith("product"))


def ours(function, a, b, want, knobs=KNOBS):
    import triton

    kernel = triton.jit(function)

    def launch(c):
        grid = N // c.ROWS, N // c.COLUMNS
        kernel[grid](c.a, c.b, c.out, N, c.ROWS, c.COLUMNS, c.DEPTH, num_stages=c.num_stages, num_warps=WARPS)

    args = {"a": a, "b": b, "out": tk.Scratch((N, N), "float16")}
    table = tk.sweep(tk.Function(launch, args, expect={"out": want}, outputs="out", knobs=knobs))
    assert set(table.status) == {"ok"}, table.groupby("status").reason.first()
    assert set(table.timer) == {"gated events"}, table.reason.unique()
    return table


def theirs(function, a, b, want, knobs=KNOBS):
    import torch
    import triton

    configs = [
        triton.Config({"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}, WARPS, stages)
        for rows, columns, depth, stages in product(*knobs.values())
    ]
    tuner = triton.autotune(configs, key=["n"])(triton.jit(function))
    tuner[lambda meta: (N // meta["ROWS"], N // meta["COLUMNS"])](a, b, torch.empty_like(want), N)
    torch.cuda.synchronize()


def main():
    if not (installed("torch") and installed("triton")):
        return
    import torch

    a, b = torch.rand((2, N, N), device="cuda", dtype=torch.float16)
    data, one = (a, b, a @ b), {name: values[:1] for name, values in KNOBS.items()}
    starts_s = [seconds(partial(run, fresh_kernel(), *data, one)) for run in (ours, theirs)]
    report("a first configuration, with our worker's start and imports", starts_s[0], "s", theirs_s=starts_s[1])
    functions = {run: fresh_kernel() for run in (ours, theirs)}
    for caches, target, tries in (("cold", 1, 1), ("warm", 10, 3)):
        our_s, their_s = (median(seconds(partial(run, f, *data)) for _ in range(tries)) for run, f in functions.items())
        report(f"36 configurations, {caches}", their_s / our_s, "x", at_least=target, ours_s=our_s, theirs_s=their_s)
    best = tk.best(ours(functions[ours], *data))
    library = tk.measure(tk.Function(lambda c: c.a @ c.b, {"a": a, "b": b}, expect={"return": data[2]}))
    report("PyTorch's product", library.time_us, "µs", timed_here=device_us(lambda: a @ b), best_triton=best.time_us)
