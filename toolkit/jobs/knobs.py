"""Knobs: the settings that a sweep varies and a slider moves."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..geometry.tabulate import alternatives
from ..geometry.validate import by_name
from ..results.rows import COLUMNS, plain

# They are passed beside the knobs, so one that is misspelt arrives as a knob.
SWEEP_OPTIONS = ("timeout", "cache", "precision_us", "store", "client", "budget", "objective")


class Knob:
    """The values that sliders and sweeps offer for a knob, and how it acts.

    Args:
        values: What to offer.
        default: The value when none is given. By default it is the first, and for `wave_size` the device's own.
        macro: True, the default, for a macro or a template argument. False for a knob that only the workload's
            functions read, or that gives the argument of its name a value.
        problem: Whether it changes the problem, as a size does, so that times compare only among its equal values.
            By default that is so if `macro` is false, or if the expected results follow it. Say False for another
            way to solve the same problem.

    Example:
        >>> tk.Knob([1, 2, 4], 2)
        Knob([1, 2, 4], default=2)
    """

    def __init__(
        self, values: Iterable[Any], default: Any = ..., *, macro: bool = True, problem: bool | None = None
    ) -> None:
        self.values = [plain(value) for value in alternatives(values)]
        if not self.values:
            raise ValueError("a knob needs at least one value")
        self.default, self.macro = plain(default), macro
        self.problem = True if problem is None and not macro else problem

    def __repr__(self) -> str:
        return f"Knob({self.values}, default={self.default!r})"


def declare(knobs: Mapping[str, Any] | None) -> dict[str, Knob]:
    """Each knob as a `Knob` of its own, with its default settled."""
    declared = {}
    for name, given in by_name("knobs", knobs).items():
        knob = given if isinstance(given, Knob) else Knob(given)
        default = knob.default
        if default is ...:
            default = None if name == "wave_size" else knob.values[0]
        declared[name] = Knob(knob.values, default, macro=knob.macro, problem=knob.problem)
    return declared


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"{name!r} cannot be a knob: use letters, digits and underscores")
    if name in (*COLUMNS, "size", "figure", "goal"):
        raise ValueError(f"{name} cannot be a knob, because results use that name: choose another")
