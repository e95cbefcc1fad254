from itertools import product

import numpy as np
import pandas as pd
import pytest

import toolkit as tk

SPACE = pd.DataFrame(
    product(range(1, 21), [32, 48, 64, 96, 128, 256], ["row", "column", "tiled"], [False, True], [0.5]),
    columns=["tile", "width", "order", "prefetch", "fixed"],
)


def bowl(c):
    if c["tile"] * c["width"] > 3000:
        return np.nan
    return (1 + (c["tile"] - 13) ** 2 / 30) * (1 + abs(np.log2(c["width"] / 128))) * (
        2 - (c["order"] == "tiled")
    ) - 0.1 * c["prefetch"]


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_optimum_of_720_mixed_configurations_with_failures_in_60(seed):
    tried = tk.search(SPACE, bowl, budget=60, seed=seed)
    assert len(tried) == tried.index.nunique() == 60
    assert tried.time.min() == pytest.approx(0.9)


def test_a_seed_repeats_and_values_keep_their_types():
    given = []
    first = tk.search(SPACE, lambda c: given.append(c) or bowl(c), budget=15)
    pd.testing.assert_frame_equal(first, tk.search(SPACE, bowl, budget=15))
    assert [type(value) for value in given[-1].values()] == [int, int, str, bool, float]


@pytest.mark.parametrize("evaluate", [lambda c: np.nan, lambda c: 1.0, lambda c: np.inf, lambda c: -hash(c["shape"])])
def test_awkward_spaces_and_results(evaluate):
    space = pd.DataFrame(
        product([(1, 2), (2, 1), (4, 4)], [None, 1, 2, 3, 4, 5]), columns=["shape", "grid"], dtype=object
    )
    assert len(tk.search(pd.concat([space, space]), evaluate, budget=17).drop_duplicates(["shape", "grid"])) == 17
    assert len(tk.search(space, evaluate, budget=500)) == 18


def test_bad_input():
    with pytest.raises(ValueError, match="budget=0"):
        tk.search(SPACE, bowl, budget=0)
    with pytest.raises(ValueError, match="at least one"):
        tk.search(SPACE[:0], bowl)


def test_a_real_space_recorded_by_kernel_tuner(shared):
    table = pd.read_csv(shared("tuning-spaces", "dedispersion_mi250x.csv.gz"))
    space = table.loc[:, :"time_ms"].drop(columns="time_ms")
    times = table.set_index(list(space)).time_ms.to_dict()
    assert tk.search(space, lambda c: times[tuple(c.values())]).time.min() < 1.03 * table.time_ms.min()
