"""Where an array's elements lie in its memory."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]


# Most of a large array's first pass is page faults, which threads can take side by side.
_THREADS, _LEAST_BYTES_EACH = 8, 2**20


def slices_of(length: int, size_bytes: int) -> list[Any]:
    """One for each thread that an array of this size is worth."""
    count = max(min(_THREADS, size_bytes // _LEAST_BYTES_EACH, length), 1)
    return [slice(length * part // count, length * (part + 1) // count) for part in range(count)]


_pool = cache(partial(ThreadPoolExecutor, _THREADS, "toolkit-data"))
os.register_at_fork(after_in_child=_pool.cache_clear)


def side_by_side(work: Callable[[Any], Any], parts: list[Any]) -> list[Any]:
    return list(_pool().map(work, parts) if len(parts) > 1 else map(work, parts))


class Layout(NamedTuple):
    """An array's shape and type, and its strides in bytes unless it is in C order."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...] | None = None

    @property
    def size_bytes(self) -> int:
        """From the first element to the last, with any gaps."""
        if self.strides is None:
            return prod(self.shape) * self.dtype.itemsize
        last = sum((length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True))
        return last + self.dtype.itemsize

    @property
    def has_gaps(self) -> bool:
        return self.size_bytes > prod(self.shape) * self.dtype.itemsize

    def view(self, memory: Array) -> Array:
        """The array that `memory`, as bytes, holds."""
        return np.ndarray(self.shape, self.dtype, memory, strides=self.strides)

    def filled(self, values: Array) -> Array:
        """Memory that holds `values`. Gaps and padding are zero, so that equal arrays have equal bytes."""
        has_holes = self.strides is not None or self.dtype.names is not None
        memory = (np.zeros if has_holes else np.empty)(self.size_bytes, np.uint8)
        array, values = self.view(memory), np.broadcast_to(values, self.shape)
        parts = slices_of(len(array), memory.nbytes) if array.ndim else [...]
        side_by_side(lambda part: array.__setitem__(part, values[part]), parts)
        return memory

    def subscript(self, element: int) -> str:
        """An element's place in memory, as the subscript that reaches it."""
        strides = self.strides or c_strides(self.shape, self.dtype.itemsize)
        left_bytes, place = element * self.dtype.itemsize, [0] * len(self.shape)
        for axis in sorted(range(len(self.shape)), key=lambda axis: -strides[axis]):
            if strides[axis] and self.shape[axis] > 1:
                place[axis], left_bytes = divmod(left_bytes, strides[axis])
        return f"[{', '.join(map(str, place)) or 0}]"


def c_strides(shape: tuple[int, ...], item_bytes: int) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) * item_bytes for axis in range(len(shape)))
