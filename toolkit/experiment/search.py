"""Find a fast configuration in few evaluations: a Gaussian process on ranks, with expected improvement."""

from collections.abc import Callable
from functools import cache
from numbers import Real
from typing import Any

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
# Priors for the log weight of each way in which two values can differ, and for the signal and noise.
ORDER, SWITCH, POWER_OF_TWO, IDENTITY, WEIGHT_SD = -1.0, -1.5, -1.8, -3.0, 0.8
SIGNAL_AND_NOISE, SIGNAL_AND_NOISE_SD = (0.0, -4.0), (1.0, 1.5)


def _views(values: list[Any]) -> list[tuple[Array, float]]:
    """Coordinates for a parameter's values, in each way that can matter, with that way's prior."""
    count = len(values)
    if count <= 2:
        return [(np.eye(count)[:, :1], SWITCH)]
    numbers = np.array([value if isinstance(value, Real) else np.nan for value in values], float)
    views = []
    if not np.isnan(numbers).all():  # a missing value goes last
        views.append(((rankdata(np.nan_to_num(numbers, nan=np.inf))[:, None] - 1) / (count - 1), ORDER))
        powers = np.frexp(numbers)[0] == 0.5  # hardware likes these, wherever they fall in the order
        views += [(powers[:, None], POWER_OF_TWO)] if 0 < powers.sum() < count else []
    if count <= MOST_CATEGORIES or not views:
        views.append(
            (
                np.eye(MOST_CATEGORIES)[np.arange(count) % MOST_CATEGORIES, :count] / 2**0.5,
                IDENTITY if views else SWITCH,
            )
        )
    return views


def _matern(squared: Array) -> tuple[Array, Array]:
    """The Matérn 5/2 correlation, and its slope in the squared distance."""
    r = np.sqrt(5 * squared)
    decay = np.exp(-r)
    return (1 + r + r * r / 3) * decay, -5 / 6 * (1 + r) * decay


class _Model:
    def __init__(self, space: pd.DataFrame) -> None:
        columns = [pd.factorize(space[name], use_na_sentinel=False) for name in space]
        self.codes = np.stack([codes.astype(np.int32) for codes, _ in columns])
        self._views = [(i, *view) for i, (_, values) in enumerate(columns) for view in _views(list(values))]
        self._view_of = np.repeat(range(len(self._views)), [table.shape[1] for _, table, _ in self._views])
        self._prior = self._logs = np.array([*(prior for *_, prior in self._views), *SIGNAL_AND_NOISE])
        self._prior_sd = np.array([WEIGHT_SD] * len(self._views) + [*SIGNAL_AND_NOISE_SD])

    def _coordinates(self, rows: Array) -> Array:
        return np.hstack([table[self.codes[i, rows]] for i, table, _ in self._views], dtype=np.float32)

    def _covariance(self, logs: Array, squared: Array) -> tuple[Array, Array, Array]:
        weights = np.exp(logs)
        correlation, slope = _matern(squared @ weights[:-2])
        return weights[-2] * correlation + 1 + (weights[-1] + 1e-6) * np.eye(len(squared)), correlation, slope

    def _misfit(self, logs: Array, squared: Array, y: Array) -> tuple[float, Array]:
        """The negative log posterior of the weights, and its gradient."""
        covariance, correlation, slope = self._covariance(logs, squared)
        factor = cho_factor(covariance, lower=True, check_finite=False)
        inverse = cho_solve(factor, np.eye(len(y)), check_finite=False)
        alpha, z = inverse @ y, (logs - self._prior) / self._prior_sd
        pull = (inverse - np.outer(alpha, alpha)) / 2
        gradient = np.r_[
            np.exp(logs[-2]) * np.tensordot(pull * slope, squared), (pull * correlation).sum(), np.trace(pull)
        ]
        return (y @ alpha + z @ z) / 2 + np.log(np.diag(factor[0])).sum(), gradient * np.exp(logs) + z / self._prior_sd

    def most_promising(self, seen: Array, costs: Array, candidates: Array, refit: bool) -> int:
        # Ranks make a failure, or a time 1000 times the rest, merely the worst.
        y = ndtri((rankdata(costs) - 0.5) / len(costs))
        y = (y - y.mean()) / (y.std() or 1)
        known = self._coordinates(seen)
        squared = (known[:, None] - known) ** 2 @ np.eye(len(self._views))[self._view_of]
        if refit:
            bounds = [(-9, 5)] * len(self._logs)
            self._logs = minimize(
                self._misfit, self._logs, (squared, y), "L-BFGS-B", True, bounds=bounds, options={"maxiter": 8}
            ).x
        whitener = solve_triangular(
            np.linalg.cholesky(self._covariance(self._logs, squared)[0]), np.eye(len(y)), lower=True
        )
        weights = np.exp(self._logs).astype(np.float32)
        a, b = (points * np.sqrt(weights[self._view_of]) for points in (self._coordinates(candidates), known))
        distances = np.maximum((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T, 0)
        whitened = (weights[-2] * _matern(distances)[0] + 1) @ whitener.T.astype(np.float32)
        sd = np.sqrt(np.maximum(weights[-2] + 1 - (whitened * whitened).sum(1), 1e-6))
        z = (y.min() - whitened @ (whitener @ y)) / sd
        return int(candidates[np.argmax(sd * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi)))])


def search(
    space: pd.DataFrame, evaluate: Callable[[dict[str, Any]], float], budget: int = 50, seed: int = 0
) -> pd.DataFrame:
    """Evaluate up to `budget` rows of `space`, none twice, looking for the lowest time.

    `space` has a row for each configuration and a column for each parameter. `evaluate` takes one as a dict,
    and gives its time, or NaN if it failed. The result is the rows tried, in order, with a column `time`.
    """
    if not isinstance(space, pd.DataFrame) or not len(space):
        raise ValueError("space must be a DataFrame with a row for each configuration, and at least one")
    if "time" in space:
        raise ValueError("space has a column called time, which the result needs: drop or rename it")
    budget, rng = whole("budget", budget, 1), np.random.default_rng(seed)
    space = space.drop_duplicates() if space.shape[1] else space[:1]
    model = _Model(space) if len(space) > budget else None
    order = rng.permutation(len(space)) if model else np.arange(len(space))
    untried, seen, times = np.ones(len(space), bool), list[int](), list[float]()

    blas = ThreadpoolController()

    @cache
    def neighbours(row: int) -> Array:
        assert model
        near = np.flatnonzero(sum(codes != codes[row] for codes in model.codes) <= 2)
        return rng.choice(near, min(len(near), POOL // 2), replace=False)

    while len(seen) < min(budget, len(space)):
        if model is None or len(seen) < RANDOM_STARTS or np.isnan(times).all():  # nothing to learn from yet
            row = int(order[len(seen)])
        else:
            costs = np.nan_to_num(times, nan=np.inf, posinf=np.inf)
            kept = np.argsort(costs, kind="stable")
            if len(kept) > MOST_MODELLED:
                kept = np.r_[
                    kept[: MOST_MODELLED // 2], rng.choice(kept[MOST_MODELLED // 2 :], MOST_MODELLED // 2, False)
                ]
            pool = np.concatenate([rng.integers(len(space), size=POOL), *(neighbours(seen[i]) for i in kept[:LEADERS])])
            pool = np.unique(pool[untried[pool]])
            with blas.limit(limits=1):  # the matrices are too small to share out
                refit = len(seen) < 25 or len(seen) % 3 == 0
                row = model.most_promising(
                    np.array(seen)[kept], costs[kept], pool if len(pool) else np.flatnonzero(untried), refit
                )
        time = evaluate(space.iloc[row : row + 1].to_dict("records")[0] if space.shape[1] else {})
        times.append(np.nan if time is None else float(time))
        seen.append(row)
        untried[row] = False
    return space.iloc[seen].assign(time=times)
