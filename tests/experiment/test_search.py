import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from toolkit.experiment.search import Search
from toolkit.experiment.searching.features import Features, ranks_of
from toolkit.experiment.searching.model import Forecast, Model, log_expected_improvement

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
    seen = []
    first = tk.search(SPACE, lambda c: seen.append(c) or bowl(c), budget=15)
    pd.testing.assert_frame_equal(first, tk.search(SPACE, bowl, budget=15))
    assert [type(value) for value in seen[-1].values()] == [int, int, str, bool, float]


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


def in_flight(search, cost_of, budget, most):
    """The costs, when the oldest row is told whenever `most` are awaited."""
    rows = []
    for count in range(budget):
        if count >= most:
            search.tell(rows[count - most], cost_of(rows[count - most]))
        rows.append(search.ask())
    assert len(set(rows)) == budget
    return np.array([cost_of(row) for row in rows])


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_optimum_with_eight_in_flight(seed):
    costs = [bowl(row) for row in SPACE.to_dict("records")]
    assert np.nanmin(in_flight(Search(SPACE, seed), costs.__getitem__, 70, 8)) == pytest.approx(0.9)


@pytest.mark.filterwarnings("error")
@given(st.integers(1, 40), st.randoms(use_true_random=True), st.floats(0, 1))
def test_every_row_is_given_once_however_results_arrive(size, random, eagerness):
    starts = random.choices(range(size), k=random.randrange(4))
    search = Search(SPACE.sample(size, random_state=size), starts=starts)
    given_rows, awaited = [], []
    while (row := search.ask()) is not None:
        given_rows.append(row)
        awaited.append(row)
        while awaited and random.random() < eagerness:
            cost = random.choice([np.inf, np.nan, -np.inf, 0, 1, random.random()])
            search.tell(awaited.pop(random.randrange(len(awaited))), cost)
    assert sorted(given_rows) == list(range(size))
    assert given_rows[: len(set(starts))] == list(dict.fromkeys(starts))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("most", [1, 100])
def test_a_long_search_of_a_smooth_function_stays_sound(most):
    costs = in_flight(Search(pd.DataFrame({"x": range(3000)})), lambda row: abs(row - 1234), 400, most)
    assert costs.min() == 0


def test_a_good_start_is_improved_on_sooner():
    costs = [bowl(row) for row in SPACE.to_dict("records")]
    near = SPACE.query("tile == 10 and width == 128 and order == 'tiled'").index[:1]

    def mean_best(starts):
        return np.mean(
            [np.nanmin(in_flight(Search(SPACE, seed, starts), costs.__getitem__, 12, 1)) for seed in range(9)]
        )

    assert mean_best(near) < min(mean_best(()), costs[near[0]])


def test_a_row_that_is_not_awaited_or_not_there():
    search = Search(SPACE)
    search.tell(row := search.ask(), 1.0)
    with pytest.raises(ValueError, match=f"no result is awaited for row {row}"):
        search.tell(row, 1.0)
    with pytest.raises(ValueError, match="start 720 is not a position in a space of 720"):
        Search(SPACE, starts=[720])


def test_a_forecast_that_grew_is_the_textbook_one(rng):
    model, rows = Model(Features(SPACE)), rng.permutation(len(SPACE))
    forecast = Forecast(model, rows[:10], rows[10:])
    for place in range(5):
        forecast.add(place)
    scores = rng.normal(size=15)

    def textbook(count):
        known, rest = model.places(rows[:count]).astype(float), model.places(rows[count:]).astype(float)
        across = model.covariance(known, rest)
        solved = np.linalg.solve(model.covariance(known, known) + model.noise * np.eye(count), across)
        return scores[:count] @ solved, model.signal + 1 - (across * solved).sum(0)

    mean, sd = forecast.predict(scores)
    np.testing.assert_allclose([mean[5:], sd[5:] ** 2], textbook(15), atol=1e-3)
    mean, sd = forecast.predict_missing(np.r_[scores[:12], [np.nan] * 3])
    np.testing.assert_allclose([mean, sd**2 - model.noise], np.array(textbook(12))[:, :3], atol=1e-3)


def test_fitting_learns_which_parameter_matters(rng):
    space = pd.DataFrame(product(range(9, 16), repeat=2))
    model, rows = Model(Features(space)), rng.permutation(49)[:30]
    for _ in range(8):
        model.fit(rows, np.sin(space[0].to_numpy()[rows]))
    corner, along_first, along_second = model.places(np.array([0, 42, 6]))
    assert np.linalg.norm(along_first - corner) > 2 * np.linalg.norm(along_second - corner)


def test_ranks_and_expected_improvement(rng):
    assert ranks_of(np.array([np.inf, 2, np.nan, 2, 1])).tolist() == [3, 1.5, 4, 1.5, 0]
    mean, sd = np.array([-1, 0.5, 2]), np.array([0.5, 2, 1.5])
    sampled = np.maximum(0.2 - rng.normal(mean, sd, (200_000, 3)), 0).mean(0)
    np.testing.assert_allclose(np.exp(log_expected_improvement(0.2, mean, sd)), sampled, rtol=0.02)


def test_a_search_does_not_wait_for_scipy():
    script = """
import sys, pandas as pd, toolkit as tk
tk.search(pd.DataFrame({"x": range(50)}), lambda c: c["x"], 20)
print("scipy" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=Path(tk.__file__).parents[1]) == b"False\n"
