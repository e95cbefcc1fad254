"""Knobs: how they are declared, and which names and values a kernel's source can take."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..geometry.device import WAVE_SIZES
from ..geometry.tabulate import alternatives
from ..geometry.validate import one_of, whole
from ..schema import COLUMNS

# What `block_size=...` sweeps in a workload that does not declare it. A grid of None covers `size`.
USUAL_VALUES: dict[str, list[Any]] = {
    "block_size": [64, 128, 256, 512, 1024],
    "blocks_per_cu": [None, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32],
    "vcores_per_wgp": [1, 2, 4, 8, 16, 32, 64, 128],
    "wave_size": list(WAVE_SIZES),
    "launch_bounds": [False, True],
    "cu_mode": [False, True],
}

USUAL_BLOCKS_2D = ((8, 8), (16, 8), (16, 16), (32, 8), (64, 4), (32, 16), (32, 32))


class Knob:
    """The values that sliders and sweeps offer, and the default.

    With no `default` it is the first value; `wave_size` takes the device's own. `macro=False` declares a knob
    that only the workload's functions read. It is taken to change the problem, as a size does, so that times
    compare only among its equal values; `problem=False` says that it is a way to solve the same one.
    """

    def __init__(
        self, values: Iterable[Any], default: Any = ..., *, macro: bool = True, problem: bool | None = None
    ) -> None:
        self.values = [plain(value) for value in alternatives(values)]
        if not self.values:
            raise ValueError("a knob needs at least one value")
        self.default, self.macro = plain(default), macro
        self.problem = not macro if problem is None else problem

    def __repr__(self) -> str:
        return f"Knob({self.values}, default={self.default!r})"


def declare(knobs: Mapping[str, Any] | None) -> dict[str, Knob]:
    """Each knob as a `Knob` of its own, with its default settled."""
    declared = {}
    for name, given in (knobs or {}).items():
        knob = given if isinstance(given, Knob) else Knob(given)
        default = knob.default if knob.default is not ... else None if name == "wave_size" else knob.values[0]
        declared[name] = Knob(knob.values, default, macro=knob.macro, problem=knob.problem)
    return declared


def plain(value: Any) -> Any:
    """A value as Python's own type, so that one read back from a table is the same knob."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    return None if value is pd.NA or value != value else value


def extent(name: str, value: Any, least: int = 1) -> tuple[int, ...]:
    """A count, or one for each of up to three dimensions."""
    parts = value if isinstance(value, tuple | list) else (value,)
    if not 1 <= len(parts) <= 3:
        raise ValueError(f"{name}={value!r} must have 1 to 3 dimensions")
    return tuple(whole(name, part, least) for part in parts)


def check_launch_value(name: str, value: Any) -> None:
    if name in ("block_size", "blocks"):
        extent(name, value)
    elif name in ("launch_bounds", "cu_mode"):
        one_of(name, value, (False, True))
    elif name == "wave_size":
        one_of(name, whole(name, value, 1), WAVE_SIZES)
    else:
        whole(name, value, 1)


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"{name!r} cannot be a knob: use letters, digits and underscores")
    if name in (*COLUMNS, "size", "figure", "goal"):
        raise ValueError(f"{name} cannot be a knob, because results use that name: choose another")
