"""An argument's value: a number, an array, None, or a list, tuple or dict of those."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...runtime.variant import Keys
from .layout import Layout
from .snapshots import Snapshot


class Scratch(NamedTuple):
    """A work array that is zeroed before each run, and never uploaded.

    It is compared with a covering launch's only if the kernel writes nothing else.

    Args:
        shape: Its length, or a tuple of up to three.
        dtype: NumPy's name for its elements' type; float32 by default.
    """

    shape: Any
    dtype: Any = np.float32

    @property
    def layout(self) -> Layout:
        return Layout(self.shape, self.dtype)


# An argument that the kernel gets a pointer to.
Buffer = Snapshot | Scratch


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) and not isinstance(value, Scratch)


def map_leaves(change: Callable[[str, Any], Any], path: str, value: Any) -> Any:
    """`value` with `change(path, leaf)` in place of each leaf. A part's path is like `view.data` or `planes.1`."""
    if isinstance(value, Mapping):
        return {key: map_leaves(change, f"{path}.{key}", part) for key, part in value.items()}
    if is_sequence(value):
        parts = [map_leaves(change, f"{path}.{number}", part) for number, part in enumerate(value)]
        return parts if isinstance(value, list) else tuple(parts)
    return change(path, value)


def leaves(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Every leaf of these named values, with its path."""
    for name, value in values.items():
        if isinstance(value, Mapping) or is_sequence(value):
            parts = value.items() if isinstance(value, Mapping) else enumerate(value)
            yield from leaves({f"{name}.{key}": part for key, part in parts})
        else:
            yield name, value


def buffers(values: Mapping[str, Any]) -> dict[str, Buffer]:
    return {path: leaf for path, leaf in leaves(values) if isinstance(leaf, Buffer)}


def keys_of(value: Any) -> Keys:
    """What the compiler must be told in order to describe the structs in a value."""
    if isinstance(value, Mapping):
        return tuple((key, keys_of(part)) for key, part in value.items())
    return next(filter(None, map(keys_of, value)), None) if is_sequence(value) else None
