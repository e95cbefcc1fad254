"""Any helper over ranges of its inputs, as a tidy table."""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice, product
from math import prod
from typing import Any

import pandas as pd

from .device import DeviceSpec

MAX_TABLE_ROWS = 5_000_000


def alternatives(value: Any) -> list[Any]:
    """A list, range or array as its items; text, a mapping or a single value as itself."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    is_several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    if not is_several:
        return [value]
    items = list(islice(value, MAX_TABLE_ROWS + 1))  # a range or a generator may have no end in sight
    if len(items) > MAX_TABLE_ROWS:
        what = repr(value) if isinstance(value, range) else f"this {type(value).__name__}"
        raise ValueError(f"{what} has too many values: a table has 1 to {MAX_TABLE_ROWS} rows, so take larger steps")
    return items


def _label(value: Any) -> Any:
    if isinstance(value, DeviceSpec):
        return value.name
    if isinstance(value, Mapping):
        return " ".join(f"{name}={text}" for name, text in value.items())
    return value


def tabulate(helper: Callable[..., Any], /, **inputs: Any) -> pd.DataFrame:
    """A row for every combination of `inputs`, up to 5 million: the inputs, then the fields of `helper`'s result.

    Devices are shown by name, and a result with no fields goes in the column `value`.

    Args:
        helper: A function to call by keyword for each row, such as `occupancy` or `openmp_grid`.
        **inputs: Its arguments. A list, tuple, range or array is swept. Text, a mapping or one value is held fixed.

    Example:
        >>> table = tk.tabulate(tk.occupancy, device="MI300X", block_size=256, registers=[64, 72, 128])
        >>> table["blocks_per_unit"].tolist()
        [8, 7, 4]
    """
    axes = {name: alternatives(value) for name, value in inputs.items()}
    count = prod(map(len, axes.values()))
    if not 0 < count <= MAX_TABLE_ROWS:
        raise ValueError(f"these ranges give {count} rows; a table has 1 to {MAX_TABLE_ROWS}")
    results = [helper(**dict(zip(axes, point, strict=False))) for point in product(*axes.values())]
    labels = [map(_label, values) for values in axes.values()]
    table = pd.DataFrame(product(*labels), columns=list(axes))
    if not hasattr(results[0], "_fields"):
        return table.assign(value=results)
    columns = zip(*results, strict=True)
    for name, column in zip(results[0]._fields, columns, strict=True):
        if name in ("limits", "demand"):  # nested values, which no chart can use
            continue
        holds_phrases = isinstance(column[0], tuple)
        table[name] = ["; ".join(phrases) for phrases in column] if holds_phrases else list(column)
    return table
