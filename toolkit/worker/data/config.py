"""The configuration that a workload's functions are given, and the cache of what they return."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...geometry.validate import near_misses
from ...runtime.bfloat16 import readable
from .snapshots import Snapshot
from .values import map_leaves


def _unwrapped(path: str, leaf: Any) -> Any:
    return readable(leaf.array) if isinstance(leaf, Snapshot) else leaf


class Config(Mapping[str, Any]):
    """Knobs, then what follows from them, as `c["name"]` or `c.name`. It notes what was read."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self._reads: dict[str, Any] = {}

    def frozen(self, name: str) -> Any:
        """The value as the workload holds it, where indexing unwraps a snapshot."""
        if name not in self._values:
            self._reads[name] = None
            raise KeyError(f"{name} is not set here.{near_misses(name, self._values)} Set: {', '.join(self._values)}")
        value = self._reads[name] = self._values[name]
        return value

    def __getitem__(self, name: str) -> Any:
        value = self.frozen(name)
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


class Derived:
    """A fixed value, or a function of the configuration that runs again only when something it read changes.

    That is what keeps a generated array from being made and uploaded afresh for every grid.
    """

    def __init__(self, given: Any, freeze: Callable[[Any], Any] = lambda value: value) -> None:
        self.function = given if callable(given) else None
        self.fixed = None if callable(given) else freeze(given)
        self._freeze = freeze
        self._recent: deque[tuple[dict[str, Any], Any]] = deque(maxlen=4)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        if self.function is None:
            return self.fixed
        for reads, result in list(self._recent):
            if all(_same(values.get(name), value) for name, value in reads.items()):
                return result
        config = Config(values)
        result = self._freeze(self.function(config))
        self._recent.append((config._reads, result))
        return result

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_recent": deque(maxlen=self._recent.maxlen)}


def _same(a: Any, b: Any) -> bool:
    return type(a) is type(b) and bool(a == b)
