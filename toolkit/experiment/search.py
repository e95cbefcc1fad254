"""Find a fast configuration in few evaluations: a Gaussian process on ranks, with expected improvement."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata
from threadpoolctl import ThreadpoolController

from ..geometry.validate import whole

Array = np.ndarray[Any, Any]

RANDOM_STARTS = 8
# Each step scores a random pool, and everything within two changes of the leaders.
POOL, LEADERS = 3000, 4
# Beyond this many results the model keeps the best half and a sample of the rest, so a step's cost is bounded.
MOST_MODELLED = 150
MOST_CATEGORIES = 64
# The model's weights are refitted at every step until there are this many results, and then at every few.
ALWAYS_REFIT_BELOW, REFIT_EVERY = 25, 3
# Priors for the log weight of each way in which two values can differ, and for the signal and noise.
ORDER, SWITCH, POWER_OF_TWO, IDENTITY, WEIGHT_SD = -1.0, -1.5, -1.8, -3.0, 0.8
SIGNAL_AND_NOISE, SIGNAL_AND_NOISE_SD = (0.0, -4.0), (1.0, 1.5)


class _View(NamedTuple):
    """One way in which a parameter's values can differ, such as by their order."""

    parameter: int  # its column in the space
    coordinates: Array  # a row for each value
    prior: float  # for the log of its weight


def _views(parameter: int, values: list[Any]) -> list[_View]:
    """Each way that can matter for these values."""
    count = len(values)
    if count <= 2:
        return [_View(parameter, np.eye(count)[:, :1], SWITCH)]
    numbers = np.array([value if isinstance(value, Real) else np.nan for value in values], float)
    has_numbers = not np.isnan(numbers).all()
    views = []
    if has_numbers:
        ranks = rankdata(np.nan_to_num(numbers, nan=np.inf))  # a missing value goes last
        views.append(_View(parameter, (ranks[:, None] - 1) / (count - 1), ORDER))
        mantissas, _ = np.frexp(numbers)
        is_power_of_two = mantissas == 0.5  # hardware likes these, wherever they fall in the order
        if is_power_of_two.any() and not is_power_of_two.all():
            views.append(_View(parameter, is_power_of_two[:, None], POWER_OF_TWO))
    if count <= MOST_CATEGORIES or not has_numbers:
        categories = np.arange(count) % MOST_CATEGORIES
        one_hot = np.eye(MOST_CATEGORIES)[categories, :count]
        prior = IDENTITY if has_numbers else SWITCH
        views.append(_View(parameter, one_hot / 2**0.5, prior))  # any two categories are then 1 apart
    return views


def _matern(squared: Array) -> tuple[Array, Array]:
    """The Matérn 5/2 correlation, and its slope in the squared distance."""
    r = np.sqrt(5 * squared)
    decay = np.exp(-r)
    return (1 + r + r * r / 3) * decay, -5 / 6 * (1 + r) * decay


def _normal_scores(costs: Array) -> Array:
    """Costs by their rank alone, which makes a failure, or a time 1000 times the rest, merely the worst."""
    scores = ndtri((rankdata(costs) - 0.5) / len(costs))
    return (scores - scores.mean()) / (scores.std() or 1)


def _squared_distances(a: Array, b: Array) -> Array:
    """From each row of `a` to each row of `b`."""
    squared = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
    return np.maximum(squared, 0)  # rounding can leave one just below


def _expected_improvement(best: float, mean: Array, sd: Array) -> Array:
    z = (best - mean) / sd
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return sd * (z * ndtr(z) + density)


class _Model:
    """A Gaussian process over a space's rows, which learns how much each view of each parameter matters.

    Its `logs` are the logarithms of a weight for each view, then of the signal's variance and of the noise's.
    In its methods `squared[i, j, view]` is the squared distance between results `i` and `j` in one view.
    """

    def __init__(self, space: pd.DataFrame) -> None:
        codes = []
        self._views: list[_View] = []
        for parameter, name in enumerate(space):
            numbered, values = pd.factorize(space[name], use_na_sentinel=False)
            codes.append(numbered.astype(np.int32))
            self._views += _views(parameter, list(values))
        self.codes = np.stack(codes)  # for each parameter, the number of each row's value
        widths = [view.coordinates.shape[1] for view in self._views]
        self._view_of = np.repeat(range(len(self._views)), widths)  # for each coordinate
        self._prior = np.array([*(view.prior for view in self._views), *SIGNAL_AND_NOISE])
        self._prior_sd = np.array([WEIGHT_SD] * len(self._views) + [*SIGNAL_AND_NOISE_SD])
        self._logs = self._prior

    def _coordinates(self, rows: Array) -> Array:
        by_view = [view.coordinates[self.codes[view.parameter, rows]] for view in self._views]
        return np.hstack(by_view, dtype=np.float32)

    def _covariance(self, logs: Array, squared: Array) -> tuple[Array, Array, Array]:
        """The covariance of the results, with the correlation and the slope that its gradient needs."""
        weights = np.exp(logs)
        signal, noise = weights[-2], weights[-1]
        correlation, slope = _matern(squared @ weights[:-2])
        # The 1 allows for an unknown mean, and the 1e-6 keeps the matrix positive definite.
        covariance = signal * correlation + 1 + (noise + 1e-6) * np.eye(len(squared))
        return covariance, correlation, slope

    def _misfit(self, logs: Array, squared: Array, scores: Array) -> tuple[float, Array]:
        """The negative log posterior of the weights, and its gradient."""
        covariance, correlation, slope = self._covariance(logs, squared)
        factor = cho_factor(covariance, lower=True, check_finite=False)
        inverse = cho_solve(factor, np.eye(len(scores)), check_finite=False)
        alpha = inverse @ scores
        from_prior = (logs - self._prior) / self._prior_sd
        half_log_determinant = np.log(np.diag(factor[0])).sum()
        misfit = (scores @ alpha + from_prior @ from_prior) / 2 + half_log_determinant

        by_covariance = (inverse - np.outer(alpha, alpha)) / 2
        by_views = np.exp(logs[-2]) * np.tensordot(by_covariance * slope, squared)
        by_signal = (by_covariance * correlation).sum()
        by_noise = np.trace(by_covariance)
        by_logs = np.r_[by_views, by_signal, by_noise] * np.exp(logs)
        return misfit, by_logs + from_prior / self._prior_sd

    def _refit(self, squared: Array, scores: Array) -> None:
        """A few steps are enough, since each fit starts where the last ended."""
        fitted = minimize(
            self._misfit,
            self._logs,
            args=(squared, scores),
            method="L-BFGS-B",
            jac=True,
            bounds=[(-9, 5)] * len(self._logs),
            options={"maxiter": 8},
        )
        self._logs = fitted.x

    def _predict(self, candidates: Array, known: Array, squared: Array, scores: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of each candidate's score. `known` are the results' coordinates."""
        covariance, _, _ = self._covariance(self._logs, squared)
        whitener = solve_triangular(np.linalg.cholesky(covariance), np.eye(len(scores)), lower=True)
        weights = np.exp(self._logs).astype(np.float32)
        signal = weights[-2]
        stretch = np.sqrt(weights[self._view_of])
        distances = _squared_distances(self._coordinates(candidates) * stretch, known * stretch)
        correlation = _matern(distances)[0]
        whitened = (signal * correlation + 1) @ whitener.T.astype(np.float32)
        variance = signal + 1 - (whitened * whitened).sum(1)
        return whitened @ (whitener @ scores), np.sqrt(np.maximum(variance, 1e-6))

    def most_promising(self, seen: Array, costs: Array, candidates: Array, refit: bool) -> int:
        """The row among `candidates` that is expected to improve most on the `costs` of the rows `seen`."""
        scores = _normal_scores(costs)
        known = self._coordinates(seen)
        sum_by_view = np.eye(len(self._views))[self._view_of]
        squared = (known[:, None] - known) ** 2 @ sum_by_view
        if refit:
            self._refit(squared, scores)
        mean, sd = self._predict(candidates, known, squared, scores)
        return int(candidates[np.argmax(_expected_improvement(scores.min(), mean, sd))])


class _Chooser:
    """Picks the next row of a space to evaluate: at random to begin with, and then by the model."""

    def __init__(self, space: pd.DataFrame, rng: np.random.Generator) -> None:
        self._model = _Model(space)
        self._rng = rng
        self._random_order = rng.permutation(len(space))
        self._untried = np.ones(len(space), bool)
        self._neighbours: dict[int, Array] = {}
        self._blas = ThreadpoolController()

    def next_row(self, seen: list[int], times: list[float]) -> int:
        """A row that it has not given before, knowing the `times` of those that it has."""
        can_learn = len(seen) >= RANDOM_STARTS and not np.isnan(times).all()
        row = self._by_model(seen, times) if can_learn else int(self._random_order[len(seen)])
        self._untried[row] = False
        return row

    def _by_model(self, seen: list[int], times: list[float]) -> int:
        costs = np.nan_to_num(times, nan=np.inf, posinf=np.inf)
        kept = self._results_to_model(costs)
        candidates = self._candidates(leaders=[seen[result] for result in kept[:LEADERS]])
        refit = len(seen) < ALWAYS_REFIT_BELOW or len(seen) % REFIT_EVERY == 0
        with self._blas.limit(limits=1):  # the matrices are too small to share out
            return self._model.most_promising(np.array(seen)[kept], costs[kept], candidates, refit)

    def _results_to_model(self, costs: Array) -> Array:
        """Places in `costs`, starting with the best."""
        ranked = np.argsort(costs, kind="stable")
        if len(ranked) <= MOST_MODELLED:
            return ranked
        half = MOST_MODELLED // 2
        sample_of_rest = self._rng.choice(ranked[half:], half, replace=False)
        return np.r_[ranked[:half], sample_of_rest]

    def _candidates(self, leaders: list[int]) -> Array:
        at_random = self._rng.integers(len(self._untried), size=POOL)
        pool = np.concatenate([at_random, *map(self._near, leaders)])
        pool = np.unique(pool[self._untried[pool]])
        return pool if len(pool) else np.flatnonzero(self._untried)

    def _near(self, row: int) -> Array:
        """The rows that differ from this one in at most two parameters, or a sample of them."""
        if row not in self._neighbours:
            changes = sum(codes != codes[row] for codes in self._model.codes)
            near = np.flatnonzero(changes <= 2)
            self._neighbours[row] = self._rng.choice(near, min(len(near), POOL // 2), replace=False)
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
    rng = np.random.default_rng(seed)
    space = space[:1] if space.columns.empty else space.drop_duplicates()
    chooser = _Chooser(space, rng) if len(space) > budget else None
    seen: list[int] = []
    times: list[float] = []
    for step in range(min(budget, len(space))):
        row = chooser.next_row(seen, times) if chooser else step
        time = evaluate(_configuration(space, row))
        seen.append(row)
        times.append(np.nan if time is None else float(time))
    return space.iloc[seen].assign(time=times)
