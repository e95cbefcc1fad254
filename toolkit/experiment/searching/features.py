"""A space's rows as coordinates, so that a model can tell which of them are alike."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...worker.data.layout import Array

MOST_CATEGORIES = 64
# Priors for the log weight of each way in which two values can differ.
ORDER, SWITCH, POWER_OF_TWO, IDENTITY = -0.4, -1.0, -1.8, -4.0


class View(NamedTuple):
    """One way in which a parameter's values can differ, such as by their order."""

    parameter: int  # its column in the space
    coordinates: Array  # a row for each value
    prior: float  # for the log of its weight
    marks_powers_of_two: bool = False


def ranks_of(numbers: Array) -> Array:
    """From 0. Equal numbers share their mean rank, and NaN goes last."""
    ordered = np.sort(numbers)
    return (ordered.searchsorted(numbers, "left") + ordered.searchsorted(numbers, "right") - 1) / 2


def _views(parameter: int, values: list[Any]) -> list[View]:
    """Each way that can matter for these values."""
    count = len(values)
    if count == 1:
        return []
    if count == 2:
        return [View(parameter, np.eye(count)[:, :1], SWITCH)]
    numbers = np.array([value if isinstance(value, Real) else np.nan for value in values], float)
    has_numbers = not np.isnan(numbers).all()
    views = []
    if has_numbers:
        views.append(View(parameter, ranks_of(numbers)[:, None] / (count - 1), ORDER))
        mantissas, _ = np.frexp(numbers)
        is_power_of_two = mantissas == 0.5  # hardware likes these, wherever they fall in the order
        if is_power_of_two.any() and not is_power_of_two.all():
            views.append(View(parameter, is_power_of_two[:, None], POWER_OF_TWO, marks_powers_of_two=True))
    if count <= MOST_CATEGORIES or not has_numbers:
        categories = np.arange(count) % MOST_CATEGORIES
        one_hot = np.eye(MOST_CATEGORIES)[categories, :count]
        prior = IDENTITY if has_numbers else SWITCH
        views.append(View(parameter, one_hot / 2**0.5, prior))  # any two categories are then 1 apart
    return views


class Features:
    """The views of every parameter of a space. Coordinates are made only for the rows that are asked about."""

    def __init__(self, space: pd.DataFrame) -> None:
        self.views: list[View] = []
        # For each parameter, the number of each row's value.
        self._codes = np.empty((len(space.columns), len(space)), np.int32)
        for parameter, (_, column) in enumerate(space.items()):
            self._codes[parameter], values = pd.factorize(column, use_na_sentinel=False)
            self.views += _views(parameter, list(values))
        widths = [view.coordinates.shape[1] for view in self.views]
        self.view_of = np.repeat(np.arange(len(self.views)), widths)  # for each coordinate

    def coordinates(self, rows: Array) -> Array:
        """A row of them for each of `rows`."""
        by_view = [view.coordinates.take(self._codes[view.parameter, rows], axis=0) for view in self.views]
        return np.hstack([np.empty((len(rows), 0)), *by_view], dtype=np.float32)

    def powers_of_two(self, rows: Array) -> Array:
        """How many of each row's values are, among the parameters that have other numbers too."""
        counts = np.zeros(len(rows))
        for view in self.views:
            if view.marks_powers_of_two:
                counts += view.coordinates[self._codes[view.parameter, rows], 0]
        return counts

    def changes_from(self, row: int) -> Array:
        """For every row, in how many parameters it differs from this one."""
        return (self._codes != self._codes[:, row, None]).sum(0, dtype=np.int16)
