"""A Gaussian process on the ranks of a search's results.

It needs NumPy alone, because importing SciPy takes several times as long as a whole search of a small space.
"""

from statistics import NormalDist

import numpy as np

from ...worker.data.layout import Array
from .features import Features, ranks_of

# Priors for the logarithms of each view's weight, and of the signal's variance and the noise's.
WEIGHT_SD = 0.4
SIGNAL_AND_NOISE, SIGNAL_AND_NOISE_SD = (0.0, -5.0), (1.0, 1.5)
LONGEST_STEP = 1.0  # of a fit, in any one logarithm
JITTER = 1e-4  # added to the noise, which keeps a covariance positive definite in single precision

_NORMAL = NormalDist()
# What a standard normal variable is expected to fall short of z by, as a table of logarithms.
_Z = np.linspace(-7, 7, 141)
_LOG_SHORTFALL = np.log([z * _NORMAL.cdf(z) + _NORMAL.pdf(z) for z in _Z])


def normal_scores(costs: Array) -> Array:
    """Costs by their rank alone, which makes a failure, or a time 1000 times the rest, merely the worst."""
    quantiles = (ranks_of(costs) + 0.5) / len(costs)
    scores = np.array([_NORMAL.inv_cdf(quantile) for quantile in quantiles.tolist()])
    return (scores - scores.mean()) / (scores.std() or 1)


def log_expected_improvement(best: float, mean: Array, sd: Array) -> Array:
    """Of scores that are normally distributed, on the lowest so far."""
    return np.log(sd) + np.interp((best - mean) / sd, _Z, _LOG_SHORTFALL)


def _matern(squared: Array) -> Array:
    """The Matérn 3/2 correlation at these squared distances."""
    r = np.sqrt(3 * squared)
    return (1 + r) * np.exp(-r)


def _matern_slope(squared: Array) -> Array:
    """In the squared distance."""
    return -1.5 * np.exp(-np.sqrt(3 * squared))


def _squared_distances(a: Array, b: Array) -> Array:
    """From each row of `a` to each row of `b`."""
    squared = np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T
    return np.maximum(squared, 0)  # rounding can leave one just below


class Model:
    """How alike the scores of any two rows are. It learns how much each view of each parameter matters."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self._prior = np.array([*(view.prior for view in features.views), *SIGNAL_AND_NOISE])
        self._prior_precision = np.array([WEIGHT_SD] * len(features.views) + [*SIGNAL_AND_NOISE_SD]) ** -2
        # The logarithms of a weight for each view, then of the signal's variance and of the noise's.
        self._logs = self._prior

    @property
    def signal(self) -> float:
        return float(np.exp(self._logs[-2]))

    @property
    def noise(self) -> float:
        return float(np.exp(self._logs[-1])) + JITTER

    def places(self, rows: Array) -> Array:
        """The rows' coordinates, stretched by how much each matters."""
        stretch = np.exp(self._logs[self._features.view_of] / 2, dtype=np.float32)
        return self._features.coordinates(rows) * stretch

    def covariance(self, a: Array, b: Array) -> Array:
        """Between two sets of places. The 1 allows for an unknown mean."""
        return self.signal * _matern(_squared_distances(a, b)) + 1

    def fit(self, rows: Array, scores: Array) -> None:
        """Take one Newton step towards the most probable weights, which is enough as each follows the last.

        The curvature is the average information (Gilmour, Thompson and Cullis, 1995), which costs no more than the
        gradient and is never negative.
        """
        places = self.places(rows).astype(float)
        squared = _squared_distances(places, places)
        correlated = self.signal * _matern(squared)
        inverse = np.linalg.inv(correlated + 1 + self.noise * np.eye(len(rows)))
        alpha = inverse @ scores

        # The covariance's derivative by a coordinate's log weight is slope[i, j] * (x[i] - x[j]) ** 2. Expanding
        # the square gives its product with a vector, and its trace with the inverse, from matrix products.
        slope = self.signal * _matern_slope(squared)
        pulls = slope * alpha
        times_alpha = places**2 * pulls.sum(1)[:, None] - 2 * places * (pulls @ places) + pulls @ places**2
        both = slope * inverse
        traces = 2 * (both.sum(1) @ places**2 - (places * (both @ places)).sum(0))

        by_view = np.eye(len(self._features.views))[self._features.view_of]
        times_alpha = np.column_stack([times_alpha @ by_view, correlated @ alpha, self.noise * alpha])
        traces = np.r_[traces @ by_view, (inverse * correlated).sum(), self.noise * inverse.trace()]
        gradient = (traces - alpha @ times_alpha) / 2 + (self._logs - self._prior) * self._prior_precision
        curvature = times_alpha.T @ inverse @ times_alpha / 2 + np.diag(self._prior_precision)
        self._logs = self._logs - np.linalg.solve(curvature, gradient).clip(-LONGEST_STEP, LONGEST_STEP)


class Forecast:
    """What the scores of some `rows` say of the `candidates`, for as long as the model is not fitted again.

    Only the last step reads the scores. So a row can be added before its result is known, and at little cost.
    """

    def __init__(self, model: Model, rows: Array, candidates: Array) -> None:
        self.rows, self.candidates = rows, candidates
        self._model = model
        self._places = model.places(candidates)
        known = model.places(rows)
        precise = known.astype(float)
        covariance = model.covariance(precise, precise) + model.noise * np.eye(len(rows))
        # The whitener makes the scores independent, and `_whitened` is their covariance with each candidate.
        self._whitener = np.linalg.inv(np.linalg.cholesky(covariance)).astype(np.float32)
        self._whitened = self._whitener @ model.covariance(known, self._places)
        self._variance = model.signal + 1 - np.einsum("ij,ij->j", self._whitened, self._whitened)

    def add(self, candidate: int) -> None:
        """Make the candidate at this place the last of `rows`."""
        explained = self._whitened[:, candidate]
        sd = (max(self._variance[candidate], 0) + self._model.noise) ** 0.5
        covariance = self._model.covariance(self._places[candidate, None], self._places)[0]
        whitened = (covariance - explained @ self._whitened) / sd
        whitener = np.zeros((len(self.rows) + 1,) * 2, np.float32)
        whitener[:-1, :-1] = self._whitener
        whitener[-1] = np.r_[-explained @ self._whitener, 1] / sd
        self._whitener = whitener
        self._whitened = np.vstack([self._whitened, whitened])
        self._variance -= whitened**2
        self.rows = np.append(self.rows, self.candidates[candidate])

    def predict_missing(self, scores: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of those of the rows' scores that are NaN, given the others."""
        of_missing = self._whitener[:, np.isnan(scores)].astype(float)
        covariance = np.linalg.inv(of_missing.T @ of_missing)
        mean = -covariance @ (self._whitener @ np.nan_to_num(scores) @ of_missing)
        return mean, np.sqrt(np.maximum(covariance.diagonal(), 0))

    def smoothed(self, scores: Array) -> Array:
        """The rows' scores, less what the model takes for noise."""
        return scores - self._model.noise * (self._whitener @ scores @ self._whitener)

    def predict(self, scores: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of each candidate's score, given one for each of `rows`."""
        mean = self._whitener @ scores.astype(np.float32) @ self._whitened
        return mean, np.sqrt(np.maximum(self._variance, 1e-6))
