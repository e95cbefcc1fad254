"""`fit_rule` on sizes that it was not fitted on, and its cost on large tables. With no GPU it uses the recordings."""

import time

import numpy as np

import toolkit as tk
from toolkit.runtime.choice import wants_gpu

from ..made_up import made_up
from .common import report
from .suggestions import BODIES

SIZES = np.geomspace(2000, 2 * 10**7, 17).astype(int).tolist()
LAUNCHES = {"block_size": [64, 128, 256, 512, 1024], "blocks_per_cu": [1, 2, 4, 8, 16, None]}
TIMER_STEP_US = 0.2
EXPECTED = {
    "stencil": lambda c: c.x[:-2] + 2 * c.x[1:-1] + c.x[2:],
    "histogram": lambda c: np.bincount(c.index % 256, minlength=256),
    "dot": lambda c: np.array([np.dot(c.x[:-2], c.index.astype(float))]),
}


def workloads(sizes):
    rng = np.random.default_rng(0)
    x, index = rng.random(max(sizes) + 2, np.float32), rng.integers(0, 2**16, max(sizes), np.int32)
    for name, expected in EXPECTED.items():
        source = f"""#include <toolkit/wave.h>
        extern "C" __global__ void k(float* __restrict__ y, const float* __restrict__ x, const int* __restrict__ index,
                                     long long n) {{ {BODIES[name]} }}"""
        args = {
            "y": lambda c, name=name: tk.Scratch({"stencil": c.n, "histogram": 256, "dot": 1}[name]),
            "x": lambda c: x[: c.n + 2],
            "index": lambda c: index[: c.n],
            "n": 0,
        }
        knobs = {"n": tk.Knob(sizes, macro=False)}
        yield tk.Workload(
            source, "k", args, size=lambda c: c.n, expect={"y": expected}, rtol=1e-3, knobs=knobs, title=name
        )


def beyond_the_step(scores):
    """In percent. A pick that failed, or was not measured, keeps its whole loss."""
    allowance = (TIMER_STEP_US / scores["best"]).where(scores["status"] == "ok", 0)
    return 100 * (scores["loss"] - allowance).clip(lower=0).mean()


def held_out(name, table, size, at_most=None):
    """Fit on the first size and every second one after it, and score on the rest."""
    is_fitted = table[size].isin(sorted(table[size].unique())[::2])
    rule, single = (tk.fit_rule(table[is_fitted], max_branches=most) for most in (4, 1))
    scores = rule.score(table[~is_fitted])
    report(
        f"{name}: loss beyond {TIMER_STEP_US} µs on {len(scores)} other sizes",
        beyond_the_step(scores),
        "%",
        at_most,
        whole_loss=100 * scores["loss"].mean(),
        branches=len(rule.branches),
        picks_not_ok=(scores["status"] != "ok").sum(),
        one_branch=beyond_the_step(single.score(table[~is_fitted])),
    )
    return rule


def on_the_gpu(sizes=SIZES):
    for job in workloads(sizes):
        start = time.perf_counter()
        table = tk.sweep(job, n=..., **LAUNCHES)
        print(f"{job.title}: {table.status.value_counts().to_dict()} in {time.perf_counter() - start:.1f} s")
        print(held_out(job.title, table, "n", at_most=3))


def on_the_recordings():
    for name, size, kinds in (
        ("openmp", "items", "shape"),
        ("openmp-loop", "items", "MODE"),
        ("openmp-reduction", "items", "PAYLOAD_BYTES"),
        ("rccl", "message_kib", "workload"),
        ("hash", "table_keys", "queries"),
    ):
        for kind, table in tk.recorded(name).query("wave_size == 32").groupby(kinds, sort=False):
            held_out(f"recorded {name}, {kind}", table, size)


def cost_of_fitting():
    rng = np.random.default_rng(0)
    for sides, settings in (((20,), 5000), ((1000,), 100), ((10_000,), 10), ((20, 20), 250), ((10, 10, 10), 100)):
        sizes = {name: range(1, side + 1) for name, side in zip("NMK", sides, strict=False)}
        table = made_up(lambda **_: rng.uniform(10, 20), list(sizes), **sizes, B=range(settings))
        start = time.process_time()
        tk.fit_rule(table)
        shape = " x ".join(map(str, sides))
        report(f"fitting {len(table):,} rows of {shape} sizes", time.process_time() - start, "s of CPU time")


def main():
    if wants_gpu():
        return on_the_gpu()
    on_the_recordings()
    cost_of_fitting()
