"""Argument checks whose errors name the value, the limit and what would work."""

from collections.abc import Collection, Iterable, Mapping
from math import inf
from numbers import Real
from operator import index
from typing import Any, TypeVar

T = TypeVar("T")


def whole(name: str, value: Any, least: int = 0) -> int:
    """`value` as an int of at least `least`. NumPy integers pass; fractions, text and booleans do not."""
    if type(value) is not int:
        if isinstance(value, bool) or not hasattr(value, "__index__"):
            raise TypeError(f"{name}={value!r} must be an integer of at least {least}")
        value = index(value)
    if value < least:
        raise ValueError(f"{name}={value} is too small: it must be at least {least}")
    return value


def amount(name: str, value: Any, most: float = inf, may_be_zero: bool = True) -> float:
    """`value` as a finite float from 0 to `most`. Text and booleans do not pass."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    is_large_enough = is_number and (value >= 0 if may_be_zero else value > 0)
    if is_large_enough and value <= most and value != inf:
        return float(value)
    limits = ("of at least 0" if may_be_zero else "above 0") + (f" and at most {most:,}" if most < inf else "")
    raise (ValueError if is_number else TypeError)(f"{name}={value!r:.60} must be a finite number {limits}")


def extent(name: str, value: Any, least: int = 1) -> tuple[int, ...]:
    """A count, or one for each of up to three dimensions."""
    parts = value if isinstance(value, tuple | list) else (value,)
    if not 1 <= len(parts) <= 3:
        raise ValueError(f"{name}={value!r} must have 1 to 3 dimensions")
    return tuple(whole(name, part, least) for part in parts)


def by_name(name: str, value: Mapping[str, T] | None) -> Mapping[str, T]:
    """An optional dict of things by their names."""
    if value is not None and not isinstance(value, Mapping):
        raise TypeError(f'{name} must be a dict, as in {name}={{"name": ...}}, and not a {type(value).__name__}')
    return value or {}


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def one_of(name: str, value: T, choices: Collection[T]) -> T:
    """`value`, if it is among `choices`."""
    if value not in choices:
        raise ValueError(f"{name}={value!r} is not one of {', '.join(map(repr, choices))}")
    return value


def near_misses(text: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known names closest to `text`, or nothing."""
    from difflib import get_close_matches

    names = {name.lower(): name for name in known}
    close = get_close_matches(text.lower(), names, n=3)
    if not close:
        return ""
    return f" Did you mean {' or '.join(names[name] for name in close)}?"
