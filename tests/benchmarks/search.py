"""The search replayed on eight spaces that Kernel Tuner brute-forced, and its own cost."""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from toolkit.experiment.search import Search

from .common import report

# The FAIR Benchmark Hub's spaces, as CSV with the parameters to the left of time_ms.
SPACES = Path(os.environ.get("TUNING_SPACES", Path(__file__).parents[3] / "shared" / "tuning-spaces"))
KERNEL_TUNER = {50: 0.854, 100: 0.921}  # its best strategy at each budget, as recorded
# By the number of rows in flight, and then by the budget.
TARGETS = {1: {50: 0.936, 100: 0.981}, 4: {}, 8: {50: 0.925, 100: 0.978}, 16: {}}
BUDGETS = (20, 30, 50, 100)
SEEDS = 100  # for each space. The search's constants were chosen on seeds from 800 up.

COLD_SEARCH = """
import time, pandas as pd, toolkit.jobs.job
space = pd.MultiIndex.from_product([[16, 32, 64, 128], [16, 32, 64, 128], [8, 16, 24], [0, 1]]).to_frame(index=False)
start = time.process_time()
from toolkit.experiment.search import Search
search = Search(space)
for _ in range(30):
    row = search.ask()
    search.tell(row, row % 17 + row / 50)
print(time.process_time() - start)"""


def best_so_far(space, costs, in_flight, seed, budget=100):
    """The optimum over the best of the rows asked for. The oldest is told whenever `in_flight` are awaited."""
    search, rows, optimum = Search(space, seed), [], costs.min()
    while len(rows) < budget and optimum not in costs[rows[-1:]]:
        if len(rows) >= in_flight:
            search.tell(rows[-in_flight], costs[rows[-in_flight]])
        rows.append(search.ask())
    return np.r_[optimum / np.minimum.accumulate(costs[rows]), np.ones(budget - len(rows))]


def replay(in_flight, number, path):
    table = pd.read_csv(path)
    space, costs = table.loc[:, :"time_ms"].drop(columns="time_ms"), table.time_ms.fillna(np.inf).to_numpy()
    return [best_so_far(space, costs, in_flight, number * SEEDS + seed) for seed in range(SEEDS)]


def own_cost():
    cold_s = float(subprocess.check_output([sys.executable, "-c", COLD_SEARCH], cwd=Path(__file__).parents[2]))
    report("importing the search, and 30 steps on 96 configurations", cold_s, "s of CPU", 0.15)
    for sides in ((10, 10, 10, 5, 4), (10,) * 6):
        space = pd.MultiIndex.from_product(map(range, sides)).to_frame(index=False)
        costs = ((space - 3) ** 2).sum(axis=1).to_numpy()
        start = time.process_time()
        search = Search(space)
        for _ in range(100):
            row = search.ask()
            search.tell(row, costs[row])
        step_ms = (time.process_time() - start) * 10
        report(f"a step on {len(space)} configurations", step_ms, "ms of CPU", 20 if len(space) < 10**5 else None)


def main():
    own_cost()
    if not (paths := sorted(SPACES.glob("*.csv.gz"))):
        return print("(set TUNING_SPACES to a folder of spaces to replay them)")
    for in_flight, targets in TARGETS.items():
        with ProcessPoolExecutor() as pool:
            runs = np.array(list(pool.map(partial(replay, in_flight), range(len(paths)), paths)))
        scores = runs[:, :, np.subtract(BUDGETS, 1)]  # by space, seed and budget
        print(pd.DataFrame(scores.mean(1), [path.name for path in paths], BUDGETS).round(3))
        for budget, by_seed in zip(BUDGETS, scores.mean(0).T, strict=True):
            beside = {"standard_error": round(by_seed.std() / SEEDS**0.5, 4)}
            if budget in KERNEL_TUNER:
                beside["kernel_tuner"] = KERNEL_TUNER[budget]
            what = f"optimum / best found in {budget}, with {in_flight} in flight"
            report(what, by_seed.mean(), "", at_least=targets.get(budget), **beside)
