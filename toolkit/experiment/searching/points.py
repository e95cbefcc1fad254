"""Many configurations, held as the numbers of their values."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import Any, overload

import numpy as np
import pandas as pd

from ...results.rows import Knobs
from ...worker.data.layout import Array

# The values of each knob.
Axes = dict[str, list[Any]]

_MADE_AT_ONCE = 4096


def code_type(axes: Axes) -> np.dtype[Any]:
    """The smallest that can number any knob's values."""
    return np.min_scalar_type(max(map(len, axes.values()), default=0))


class Points(Sequence[Knobs]):
    """A sequence of configurations, each of which becomes a dict only when it is read.

    Args:
        axes: The values of each knob.
        codes: For each knob, the place among its values of each configuration's.
    """

    def __init__(self, axes: Axes, codes: Array) -> None:
        self._axes, self._codes = axes, codes

    @classmethod
    def every(cls, axes: Axes) -> "Points":
        """Every combination, with the last knob changing fastest."""
        lengths = [len(values) for values in axes.values()]
        codes = np.empty((len(axes), prod(lengths)), code_type(axes))
        for knob, length in enumerate(lengths):
            codes[knob].reshape(prod(lengths[:knob]), length, -1)[:] = np.arange(length)[:, None]
        return cls(axes, codes)

    def __len__(self) -> int:
        return self._codes.shape[1]

    def __repr__(self) -> str:
        return f"<{len(self)} points of {', '.join(self._axes)}>"

    def _point(self, codes: list[int]) -> Knobs:
        return {name: values[code] for (name, values), code in zip(self._axes.items(), codes, strict=True)}

    @overload
    def __getitem__(self, position: int) -> Knobs: ...
    @overload
    def __getitem__(self, position: slice) -> "Points": ...
    def __getitem__(self, position: int | slice) -> "Knobs | Points":
        codes = self._codes[:, position]
        return Points(self._axes, codes) if isinstance(position, slice) else self._point(codes.tolist())

    def __iter__(self) -> Iterator[Knobs]:
        for start in range(0, len(self), _MADE_AT_ONCE):
            yield from map(self._point, self._codes[:, start : start + _MADE_AT_ONCE].T.tolist())

    def table(self) -> pd.DataFrame:
        """A row for each, as `Search` takes them. A value that cannot be hashed is given as text."""
        columns = {}
        for (name, values), codes in zip(self._axes.items(), self._codes, strict=True):
            labels = [value if isinstance(value, Hashable) else repr(value) for value in values]
            are_ints = all(type(value) is int and abs(value) < 2**63 for value in values)
            column = np.fromiter(labels, np.int64 if are_ints else object, len(labels)).take(codes)
            columns[name] = pd.Series(column, dtype=column.dtype, copy=False)
        return pd.DataFrame(columns, pd.RangeIndex(len(self)), copy=False)

    def position_of(self, knobs: Mapping[str, Any]) -> int | None:
        """Of the first that agrees with `knobs` in every knob that both have, or None if none does."""
        agrees = np.ones(len(self), bool)
        for (name, values), codes in zip(self._axes.items(), self._codes, strict=True):
            if name in knobs:
                agrees &= np.array([repr(value) == repr(knobs[name]) for value in values])[codes]
        return int(agrees.argmax()) if agrees.any() else None

    def grouped_by(self, names: Iterable[str]) -> list["Points"]:
        """Those that agree in these knobs, with the groups in the order in which they first appear."""
        groups = np.zeros(len(self), np.int64)
        for name in filter(self._axes.__contains__, names):
            codes = self._codes[list(self._axes).index(name)]
            groups, _ = pd.factorize(groups * len(self._axes[name]) + codes)
        if not groups.any():
            return [self]
        ordered = self._codes[:, groups.argsort(kind="stable")]
        ends = np.bincount(groups).cumsum()
        return [Points(self._axes, codes) for codes in np.split(ordered, ends[:-1], axis=1)]
