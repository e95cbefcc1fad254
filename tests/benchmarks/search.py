"""`search` replayed on eight spaces that Kernel Tuner brute-forced, and its cost on large spaces."""

import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import toolkit as tk

from .common import report, seconds

# The FAIR Benchmark Hub's spaces, as CSV with the parameters to the left of time_ms.
SPACES = Path(os.environ.get("TUNING_SPACES", Path(__file__).parents[3] / "shared" / "tuning-spaces"))
KERNEL_TUNER = {50: 0.854, 100: 0.921, 200: 0.963}  # its best strategy at each budget, as recorded


def replay(path):
    table = pd.read_csv(path)
    space = table.loc[:, :"time_ms"].drop(columns="time_ms")
    times = table.set_index(list(space)).time_ms.to_dict()
    runs = [tk.search(space, lambda c: times[tuple(c.values())], 100, seed).time.to_numpy() for seed in range(20)]
    return (table.time_ms.min() / np.fmin.accumulate(runs, axis=1)).mean(0)[[49, 99]]


def main():
    tk.search(pd.DataFrame({"warm_up": range(20)}), lambda c: c["warm_up"], 10)
    for sides in ((10, 10, 10, 5, 4), (10,) * 6):
        space = pd.MultiIndex.from_product(map(range, sides)).to_frame(index=False)
        taken_s = seconds(lambda space=space: tk.search(space, lambda c: sum((v - 3) ** 2 for v in c.values()), 100))
        report(f"a step on {len(space)} configurations", taken_s * 10, "ms", 20 if len(space) < 10**5 else None)
    if not (paths := sorted(SPACES.glob("*.csv.gz"))):
        return print("(set TUNING_SPACES to a folder of spaces to replay them)")
    with ProcessPoolExecutor(2) as pool:
        scores = pd.DataFrame(pool.map(replay, paths), [path.name for path in paths], [50, 100])
    print(scores.round(3))
    for budget, aim in ((50, 0.95), (100, 0.98)):
        score, doubled = scores[budget].mean(), KERNEL_TUNER[2 * budget]
        report(
            f"optimum / best found in {budget}", score, "", at_least=doubled, aim=aim, kernel_tuner=KERNEL_TUNER[budget]
        )
