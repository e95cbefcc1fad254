"""The configuration that a workload's functions are given, and the cache of what they return."""

from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from numbers import Number
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from ...geometry.validate import near_misses
from ...runtime.bfloat16 import readable
from .functions import captured_by, is_users
from .snapshots import Snapshot, sample_of
from .values import map_leaves

_MOST_HELD = 100


def _unwrapped(path: str, leaf: Any) -> Any:
    return readable(leaf.array) if isinstance(leaf, Snapshot) else leaf


class Config(Mapping[str, Any]):
    """What a workload's functions are given: the knobs, `device`, `size`, `blocks`, `block_size` and the arguments.

    Read each as `c.name` or `c["name"]`. In `check` and the metrics, an array is as the kernel left it.

    Args:
        values: By name.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self._reads: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"<Config of {', '.join(self._values)}>"

    def __dir__(self) -> list[str]:
        return list(self._values)

    def _frozen(self, name: str) -> Any:
        """The value as the workload holds it, where indexing unwraps a snapshot. It notes what was read."""
        if name not in self._values:
            self._reads[name] = None
            raise KeyError(f"{name} is not set here.{near_misses(name, self._values)} Set: {', '.join(self._values)}")
        value = self._reads[name] = self._values[name]
        return value

    def __getitem__(self, name: str) -> Any:
        value = self._frozen(name)
        return map_leaves(_unwrapped, name, value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __contains__(self, name: object) -> bool:
        if isinstance(name, str) and name not in self._values:
            self._reads[name] = None
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def _outside_state(function: Any) -> list[Any]:
    """What a function takes from outside, in a form that is quick to compare: numbers, samples and identities."""
    state: list[Any] = []
    waiting, seen = [function], set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, Number | str | None):
            state.append(repr(value))
        elif id(value) not in seen:
            seen.add(id(value))
            state.append(id(value))
            if isinstance(value, np.ndarray):
                state.append(sample_of(value))
            waiting += _held_by(value)
    return state


def _held_by(value: Any) -> list[Any]:
    if isinstance(value, FunctionType):
        return captured_by(value) if is_users(value) else []
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    # Not a list, which is how a function keeps a log of its calls.
    if isinstance(value, dict | tuple):
        return list(value.values() if isinstance(value, dict) else value)[:_MOST_HELD]
    is_settings = isinstance(value, SimpleNamespace | Namespace) or is_users(type(value))
    return list(getattr(value, "__dict__", {}).values())[:_MOST_HELD] if is_settings else []


def value_for(given: Any, values: Mapping[str, Any]) -> Any:
    """What is given, or what it returns if it is a function of the configuration."""
    return given(Config(values)) if callable(given) else given


class Derived:
    """A fixed value, or a function of the configuration that runs again only when something it read changes.

    That is what keeps a generated array from being made and uploaded afresh for every grid.
    """

    def __init__(self, given: Any, freeze: Callable[[Any], Any] = lambda value: value) -> None:
        self.function = given if callable(given) else None
        self.fixed = None if callable(given) else freeze(given)
        self.names_read: set[str] = set()  # by any call so far
        self._freeze = freeze
        self._recent: deque[tuple[dict[str, Any], Any]] = deque(maxlen=4)
        self._outside: list[Any] = []

    def forget_if_changed(self) -> None:
        """Drop the results if a variable that the function reads has been given another value."""
        if self._recent and _outside_state(self.function) != self._outside:
            self._recent.clear()

    def __call__(self, values: Mapping[str, Any]) -> Any:
        if self.function is None:
            return self.fixed
        for reads, result in list(self._recent):
            if all(_same(values.get(name), value) for name, value in reads.items()):
                return result
        config = Config(values)
        result = self._freeze(self.function(config))
        self._recent.append((config._reads, result))
        self.names_read |= config._reads.keys()
        self._outside = _outside_state(self.function)
        return result

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_recent": deque(maxlen=self._recent.maxlen)}


def _same(a: Any, b: Any) -> bool:
    return type(a) is type(b) and bool(a == b)
