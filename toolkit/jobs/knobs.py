"""Knobs: how they are declared, and which names and values a kernel's source can take."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ..geometry.device import WAVE_SIZES
from ..geometry.tabulate import alternatives
from ..geometry.validate import near_misses, one_of, whole
from ..runtime.variant import without_comments
from ..schema import COLUMNS, LAUNCH_KNOBS

# What `block_size=...` sweeps in a workload that does not declare it. A grid of None covers `size`.
USUAL_VALUES: dict[str, list[Any]] = {
    "block_size": [64, 128, 256, 512, 1024],
    "blocks_per_cu": [None, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32],
    "vcores_per_wgp": [1, 2, 4, 8, 16, 32, 64, 128],
    "wave_size": list(WAVE_SIZES),
    "launch_bounds": [False, True],
    "cu_mode": [False, True],
}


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


def macro_text(name: str, value: Any) -> str:
    if not isinstance(value, int | float | str):
        raise TypeError(f"{name}={value!r} must be a number or text; to try several values, use tk.sweep")
    text = str(int(value) if isinstance(value, bool) else value)
    if re.search(r"[\r\n\0]|/[/*]|\\\s*$", text):
        raise ValueError(f"{name}={value!r} must be one line with no comment, since it becomes a macro")
    return text


@lru_cache(maxsize=1024)
def is_macro(name: str, source: str, kernel_names: tuple[str, ...]) -> bool:
    """True for a macro; False for a template argument, which only the kernel's name holds. Else it is refused."""
    code = re.sub(r'"(?:\\.|[^"\\\n])*"', '""', without_comments(source))
    word = rf"\b{name}\b"
    in_name = any(re.search(rf"<.*{word}", kernel) for kernel in kernel_names)
    if in_name and re.search(rf"template\s*<[^>]*{word}", code):
        return False
    # `#ifndef X / #define X 4 / #endif` only gives a default, and is no use of X.
    code = re.sub(rf"#\s*(ifndef\s+|if\s*!\s*defined[\s(]*){word}.*?#\s*endif", "", code, flags=re.DOTALL)
    if re.search(rf"#\s*(define|undef)\s+{word}|\b(const|constexpr)\s+[\w\s]+{word}\s*=", code):
        raise ValueError(f"the source defines {name} itself, so the knob would do nothing: wrap that in #ifndef {name}")
    if not in_name and not re.search(word, code):
        known = [*LAUNCH_KNOBS, *re.findall(r"\b[A-Z]\w+", code)]
        raise ValueError(
            f"{name} is no launch knob, and the source never uses it.{near_misses(name, known)} "
            "If only Python functions read it, declare it with tk.Knob(values, macro=False)."
        )
    return True
