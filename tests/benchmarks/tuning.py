"""Whole tuning jobs, in which every configuration compiles anew: ours checked, beside peers that are not."""

import re
import time
import uuid
from functools import partial
from statistics import median

import numpy as np

import toolkit as tk

from .common import installed, report, seconds, seconds_to_show

PRODUCT = """
extern "C" __global__ void product(float* C, const float* A, const float* B, int n) {
  constexpr int ROWS = block_size_y * TILE_Y, COLUMNS = block_size_x * TILE_X, THREADS = block_size_x * block_size_y;
  __shared__ float a[DEPTH][ROWS + 1], b[DEPTH][COLUMNS];
  const int thread = threadIdx.y * block_size_x + threadIdx.x, top = blockIdx.y * ROWS, left = blockIdx.x * COLUMNS;
  float sums[TILE_Y][TILE_X] = {};
  for (int start = 0; start < n; start += DEPTH) {
    for (int i = thread; i < ROWS * DEPTH; i += THREADS)
      a[i % DEPTH][i / DEPTH] = A[(top + i / DEPTH) * n + start + i % DEPTH];
    for (int i = thread; i < DEPTH * COLUMNS; i += THREADS)
      b[i / COLUMNS][i % COLUMNS] = B[(start + i / COLUMNS) * n + left + i % COLUMNS];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < DEPTH; k++)
      for (int y = 0; y < TILE_Y; y++)
        for (int x = 0; x < TILE_X; x++)
          sums[y][x] += a[k][threadIdx.y + y * block_size_y] * b[k][threadIdx.x + x * block_size_x];
    __syncthreads();
  }
  for (int y = 0; y < TILE_Y; y++)
    for (int x = 0; x < TILE_X; x++)
      C[(top + threadIdx.y + y * block_size_y) * n + left + threadIdx.x + x * block_size_x] = sums[y][x];
}"""
SEARCH_BUDGET = 30


class Problem:
    """One call of Kernel Tuner's `tune_kernel`, for both sides."""

    def __init__(self, name, source, size, arguments, parameters, answer, atol=1e-6, **options):
        self.name, self.source, self.call = name, source, (size, arguments, parameters)
        self.checks, self.options = {"answer": answer, "atol": atol}, options

    def renamed(self):
        """No compile cache has seen this kernel."""
        name = f"{self.name}_{uuid.uuid4().hex[:8]}"
        return name, re.sub(rf"\b{self.name}\b", name, self.source)

    def job(self, kernel):
        return tk.from_kernel_tuner(*kernel, *self.call, **self.checks, **self.options)

    def ours(self, kernel, run=tk.sweep):
        self.table = run(self.job(kernel))
        assert set(self.table.status) <= {"ok", "infeasible"}, self.table.groupby("status").reason.first()

    def theirs(self, kernel, **strategy):
        from kernel_tuner import tune_kernel

        tune_kernel(*kernel, *self.call, lang="cupy", quiet=True, **self.options, **strategy)


def product(n=2048):
    a, b = np.random.default_rng(0).random((2, n, n), np.float32)
    tiles = {"TILE_X": [1, 2, 4], "TILE_Y": [1, 2, 4, 8], "DEPTH": [16, 32]}
    return Problem(
        "product",
        PRODUCT,
        (n, n),
        [np.zeros_like(a), a, b, np.int32(n)],
        {"block_size_x": [16, 32], "block_size_y": [8, 16], **tiles},
        [a @ b, None, None, None],
        grid_div_x=["block_size_x", "TILE_X"],
        grid_div_y=["block_size_y", "TILE_Y"],
    )


def loss_of_the_pick(job, table):
    """Against the best of the ten quickest, each measured in full five times."""
    points = [tk.knobs_of(row) for _, row in table.nsmallest(10, "time_us").iterrows()]
    rounds = [[tk.measure(job, **point).time_us for point in points] for _ in range(5)]
    times_us = np.median(rounds, axis=0)
    return times_us[points.index(tk.knobs_of(tk.best(table)))] / times_us.min() - 1


def slider_ms(problem, knob):
    """Each step along one knob, after a second's rest, less the time of its samples."""
    explorer, steps_ms = tk.explore(problem.job(problem.renamed())), []
    control = explorer.controls[knob]
    for index in range(control.index + 1, len(control.options)):
        explorer.wait()
        time.sleep(1)
        taken_s = seconds_to_show(explorer, knob, index)
        row = explorer.history.iloc[-1]
        steps_ms.append(taken_s * 1e3 - row.samples * row.time_us / 1e3)
    explorer.close()
    return steps_ms


def beside_kernel_tuner(problem, knob):
    name, kernel = problem.name, problem.renamed()
    first_s = seconds(partial(problem.ours, kernel))
    cold_s, their_s = seconds(partial(problem.ours, problem.renamed())), seconds(partial(problem.theirs, kernel))
    rows = sum(problem.table.status == "ok")
    report(
        f"{name}: all {rows}, cold", their_s / cold_s, "x", at_least=6, ours_s=cold_s, theirs_s=their_s, first_s=first_s
    )
    warm_s = median(seconds(partial(problem.ours, kernel)) for _ in range(3))
    their_s = median(seconds(partial(problem.theirs, kernel)) for _ in range(3))
    report(f"{name}: all {rows}, warm", their_s / warm_s, "x", at_least=1.5, ours_s=warm_s, theirs_s=their_s)
    best_us, mean_us = problem.table.time_us.min(), problem.table.time_us.mean()
    loss = loss_of_the_pick(problem.job(kernel), problem.table)
    report(f"{name}: the pick's loss", 100 * loss, "%", 1, best_us=best_us, mean_us=mean_us)
    our_s = seconds(partial(problem.ours, problem.renamed(), partial(tk.tune, budget=SEARCH_BUDGET)))
    strategy = {"strategy": "random_sample", "strategy_options": {"max_fevals": SEARCH_BUDGET, "fraction": 1.0}}
    their_s = seconds(partial(problem.theirs, problem.renamed(), **strategy))
    found = best_us / problem.table.time_us.min()
    report(f"{name}: a cold search", their_s / our_s, "x", at_least=3, ours_s=our_s, theirs_s=their_s, found=found)
    steps_ms = slider_ms(problem, knob)
    report(f"{name}: a slider's step, less its samples", median(steps_ms), "ms", 30, worst=max(steps_ms))


def main():
    if installed("kernel_tuner"):
        warm_up = product(256)
        warm_up.call[2].update({name: values[:1] for name, values in warm_up.call[2].items()})
        for run in (warm_up.ours, warm_up.theirs):
            run(warm_up.renamed())
        beside_kernel_tuner(product(), "TILE_Y")
