"""Find a fast configuration in few evaluations, several at a time."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from ..geometry.validate import whole
from ..worker.data.layout import Array
from .searching.features import Features
from .searching.model import Forecast, Model, log_expected_improvement, normal_scores

# The first rows are chosen at random, and fewer of them if the caller says where to start.
RANDOM_ROWS, RANDOM_ROWS_WITH_STARTS = 8, 4
POWER_OF_TWO_ODDS = 7.0  # each such value makes a row this many times as likely to be among them
FEWEST_RESULTS = 4  # that the model is asked about
# The model chooses among a random pool, and the rows within two changes of the leaders.
POOL, LEADERS, MOST_NEAR = 2000, 6, 500
# Beyond this many results the model keeps the best half and a sample of the rest, so a step's cost is bounded.
MOST_MODELLED = 150
# The model is fitted again when its results have grown by this factor, or there is a new best.
REFIT_GROWTH = 1.1
# The model is surer than it should be, so its standard deviations are widened by this factor.
DOUBT = 1.8

_blas = cache(ThreadpoolController)


class Search:
    """Chooses the rows of a space to try. Any number may be awaited at once, and told in any order.

    Args:
        space: A row for each configuration, and a column for each parameter.
        seed: For the random choices. The same seed and the same calls give the same rows.
        starts: Positions to try first, such as the best of similar problems.
    """

    def __init__(self, space: pd.DataFrame, seed: int = 0, starts: Sequence[int] = ()) -> None:
        if outside := [start for start in starts if not 0 <= start < len(space)]:
            raise ValueError(f"the start {outside[0]} is not a position in a space of {len(space)} rows")
        self._starts = deque(dict.fromkeys(map(int, starts)))
        self._random_rows = RANDOM_ROWS_WITH_STARTS if self._starts else RANDOM_ROWS
        self._rng = np.random.default_rng(seed)
        self._features = Features(space)
        self._model = Model(self._features)
        self._is_unasked = np.ones(len(space), bool)
        self._awaited: list[int] = []
        self._costs: dict[int, float] = {}
        self._neighbours: dict[int, Array] = {}
        self._forecast: Forecast | None = None
        self._fitted_results = 0

    def ask(self) -> int | None:
        """The position of the next row to try, or None when all have been asked for."""
        asked = len(self._awaited) + len(self._costs)
        if asked == len(self._is_unasked):
            return None
        can_learn = len(self._costs) >= FEWEST_RESULTS and min(self._costs.values()) < np.inf
        if self._starts:
            row = self._starts.popleft()
        elif asked < self._random_rows or not can_learn:
            row = self._at_random()
        else:
            with _blas().limit(limits=1):  # the matrices are too small to share out
                row = self._most_promising()
        self._is_unasked[row] = False
        self._awaited.append(row)
        return row

    def tell(self, position: int, cost: float) -> None:
        """Give the result of a row that was asked for. Lower is better, and a failure is infinite or NaN."""
        if position not in self._awaited:
            raise ValueError(f"no result is awaited for row {position}: tell each row that ask gave, once")
        self._awaited.remove(position)
        cost = np.inf if np.isnan(cost) else cost
        is_best = cost < min(self._costs.values(), default=np.inf)
        self._costs[position] = cost
        if is_best or len(self._costs) >= REFIT_GROWTH * self._fitted_results:
            self._forecast = None

    def _at_random(self) -> int:
        pool = self._random_pool()
        powers_of_two = self._features.powers_of_two(pool)
        odds = POWER_OF_TWO_ODDS ** (powers_of_two - powers_of_two.max())
        return int(self._rng.choice(pool, p=odds / odds.sum()))

    def _most_promising(self) -> int:
        if self._forecast is None or not self._is_unasked[self._forecast.candidates].any():
            self._forecast = self._new_forecast()
        forecast = self._forecast
        scores = self._scores(forecast.rows)
        if self._awaited:
            # Each is taken to turn out somewhat worse than expected, which sends the next row elsewhere.
            mean, sd = forecast.predict_missing(scores)
            scores[np.isnan(scores)] = np.maximum(mean + sd, np.nanmin(scores))
        mean, sd = forecast.predict(scores)
        # Without its noise, or else nothing near a sharp optimum would seem able to beat it.
        best = forecast.smoothed(scores).min()
        promise = log_expected_improvement(best, mean, DOUBT * sd)
        chosen = int(np.where(self._is_unasked[forecast.candidates], promise, -np.inf).argmax())
        forecast.add(chosen)
        return int(forecast.candidates[chosen])

    def _scores(self, rows: Array) -> Array:
        """NaN for those that are awaited."""
        scores = np.array([self._costs.get(row, np.nan) for row in rows.tolist()], float)
        is_told = ~np.isnan(scores)
        scores[is_told] = normal_scores(scores[is_told])
        return scores

    def _new_forecast(self) -> Forecast:
        told = self._rows_to_model()
        self._model.fit(told, self._scores(told))
        self._fitted_results = len(self._costs)
        pool = np.unique(np.concatenate([self._random_pool(), *map(self._near, told[:LEADERS])]))
        return Forecast(self._model, np.array([*told, *self._awaited]), pool[self._is_unasked[pool]])

    def _rows_to_model(self) -> Array:
        """Rows with results, starting with the best."""
        ranked = np.array(sorted(self._costs, key=self._costs.__getitem__))
        if len(ranked) <= MOST_MODELLED:
            return ranked
        half = MOST_MODELLED // 2
        sample_of_rest = self._rng.choice(ranked[half:], half, replace=False)
        return np.r_[ranked[:half], sample_of_rest]

    def _random_pool(self) -> Array:
        """Rows that have not been asked for, and at least one."""
        pool = self._rng.integers(len(self._is_unasked), size=POOL)
        pool = pool[self._is_unasked[pool]]
        return pool if len(pool) else np.flatnonzero(self._is_unasked)

    def _near(self, row: int) -> Array:
        """The rows that differ from this one in at most two parameters, or a sample of them."""
        if row not in self._neighbours:
            near = np.flatnonzero(self._features.changes_from(row) <= 2)
            self._neighbours[row] = self._rng.choice(near, min(len(near), MOST_NEAR), replace=False)
        return self._neighbours[row]


def _configuration(space: pd.DataFrame, row: int) -> dict[str, Any]:
    if space.columns.empty:
        return {}
    # A slice keeps each column's type, where a single row would give them all one.
    return space.iloc[row : row + 1].to_dict("records")[0]


def search(
    space: pd.DataFrame, evaluate: Callable[[dict[str, Any]], float], budget: int = 50, seed: int = 0
) -> pd.DataFrame:
    """Look for the configuration with the lowest time, and give the rows tried, in order, with a column `time`.

    No row is evaluated twice. `tune` is this search on a job.

    Args:
        space: A row for each configuration, and a column for each parameter. None may be called `time`.
        evaluate: Takes one configuration as a dict, and gives its time, or NaN or None if it failed. Any unit will
            do, since only the order of the times matters.
        budget: The most rows to evaluate; 50 by default. A space no larger than this is evaluated in full.
        seed: For the random choices; 0 by default. The same seed and the same times give the same rows.

    Example:
        >>> import pandas as pd
        >>> space = pd.DataFrame({"tile": range(1, 101)})
        >>> tried = tk.search(space, lambda c: (c["tile"] - 40) ** 2, budget=20)
        >>> len(tried), list(tried)
        (20, ['tile', 'time'])
    """
    if not isinstance(space, pd.DataFrame) or not len(space):
        raise ValueError("space must be a DataFrame with a row for each configuration, and at least one")
    if "time" in space:
        raise ValueError("space has a column called time, which the result needs: drop or rename it")
    budget = whole("budget", budget, 1)
    space = space[:1] if space.columns.empty else space.drop_duplicates()
    chooser = Search(space, seed, starts=range(len(space)) if len(space) <= budget else ())
    times: dict[int, float] = {}
    while len(times) < budget and (row := chooser.ask()) is not None:
        time = evaluate(_configuration(space, row))
        times[row] = np.nan if time is None else float(time)
        chooser.tell(row, times[row])
    return space.iloc[list(times)].assign(time=list(times.values()))
