"""Any helper over ranges of its inputs, as a tidy table."""

from collections.abc import Callable, Iterable, Mapping
from itertools import product
from math import prod
from typing import Any

import pandas as pd

from .device import DeviceSpec

MAX_TABLE_ROWS = 5_000_000


def alternatives(value: Any) -> list[Any]:
    """A list, range or array as its items; text, a mapping or a single value as itself."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]


def _label(value: Any) -> Any:
    if isinstance(value, DeviceSpec):
        return value.name
    return " ".join(f"{name}={text}" for name, text in value.items()) if isinstance(value, Mapping) else value


def tabulate(helper: Callable[..., Any], /, **inputs: Any) -> pd.DataFrame:
    """A row for every combination of `inputs`: the inputs, then the fields of `helper`'s result.

    A list, range or array is swept, and anything else is held fixed. Devices are shown by name, and a result
    with no fields goes in the column `value`.
    """
    axes = {name: alternatives(value) for name, value in inputs.items()}
    if not 0 < (count := prod(map(len, axes.values()))) <= MAX_TABLE_ROWS:
        raise ValueError(f"these ranges give {count} rows; a table has 1 to {MAX_TABLE_ROWS}")
    results = [helper(**dict(zip(axes, point, strict=False))) for point in product(*axes.values())]
    table = pd.DataFrame(product(*(map(_label, values) for values in axes.values())), columns=list(axes))
    if not hasattr(results[0], "_fields"):
        return table.assign(value=results)
    for name, column in zip(results[0]._fields, zip(*results, strict=True), strict=True):
        if name not in ("limits", "demand"):  # nested values, which no chart can use
            words = isinstance(column[0], tuple)
            table[name] = ["; ".join(parts) for parts in column] if words else list(column)
    return table
