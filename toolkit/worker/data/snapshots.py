"""Frozen copies of a workload's data, which a worker fetches once by token."""

import hashlib
import sys
import uuid
import weakref
from functools import cached_property
from typing import Any

import numpy as np

from ...runtime.bfloat16 import BFLOAT16
from .comparison import has_some_nan
from .layout import Array, Layout, c_strides

# A worker drops its uploads of snapshots that are no longer here.
LIVE: weakref.WeakValueDictionary[str, "Snapshot"] = weakref.WeakValueDictionary()


def is_array(value: Any) -> bool:
    return not isinstance(value, np.generic) and hasattr(value, "shape") and hasattr(value, "dtype")


def is_tensor(value: Any) -> bool:
    """Whether it is PyTorch's."""
    return hasattr(value, "detach")


def host_array(value: Any) -> Array:
    """A NumPy, CuPy or PyTorch array on the host, with no copy if it is there already."""
    if is_tensor(value):
        tensor = value.detach().cpu()
        if str(tensor.dtype) == "torch.bfloat16":
            return tensor.view(sys.modules["torch"].int16).numpy().view(BFLOAT16)
        return tensor.numpy()
    return np.asarray(value.get() if hasattr(value, "__cuda_array_interface__") else value)


def _unusual_strides(value: Any, array: Array) -> tuple[int, ...] | None:
    """The strides in bytes of the caller's own array, unless they are those of C order."""
    strides = getattr(value, "strides", None)
    if is_tensor(value):
        strides = tuple(step * array.itemsize for step in value.stride())
    if not isinstance(strides, tuple) or not array.size:
        return None
    pairs = zip(strides, c_strides(array.shape, array.itemsize), array.shape, strict=True)
    return strides if any(stride != usual and length > 1 for stride, usual, length in pairs) else None


class Snapshot:
    """An array that nothing will change, as its `memory` and its `layout`. A worker's copy has no memory."""

    was_tensor = False

    def __init__(
        self, memory: Array, layout: Layout | None = None, given_layout: Layout | None = None, token: str | None = None
    ) -> None:
        memory.flags.writeable = False
        self.memory = memory
        self.layout = layout or Layout(memory.shape, memory.dtype)
        self.given_layout = given_layout or self.layout  # that of the caller's array
        self.token = token or uuid.uuid4().hex
        self._as_given: Snapshot | None = None
        LIVE[self.token] = self

    @classmethod
    def of(cls, name: str, value: Any) -> "Snapshot":
        """A copy in C order."""
        array = host_array(value)
        if array.dtype.kind not in "biufcV" or array.dtype.hasobject or array.dtype.char in "gG":
            raise TypeError(f"{name} holds {array.dtype}, which no kernel can read: use a numeric dtype")
        layout = Layout(array.shape, array.dtype if array.dtype.isnative else array.dtype.newbyteorder("="))
        snapshot = cls(layout.filled(array), layout, layout._replace(strides=_unusual_strides(value, array)))
        snapshot.was_tensor = is_tensor(value)
        return snapshot

    def as_given(self, name: str) -> "Snapshot":
        """The same elements, with the strides that the caller's array had."""
        layout = self.given_layout
        if any(stride < 0 or stride % layout.dtype.itemsize for stride in layout.strides or ()):
            raise ValueError(f"{name} has the strides {layout.strides}, which cannot be kept: pass a copy of it")
        if self._as_given is None:
            self._as_given = Snapshot(layout.filled(self.array), layout)
            self._as_given.was_tensor = self.was_tensor
        return self._as_given

    def __reduce__(self) -> tuple[Any, ...]:
        known = {name: value for name, value in vars(self).items() if name in ("digest", "was_tensor")}
        return _revive, (self.memory, self.layout, self.given_layout, self.token), known

    @property
    def array(self) -> Array:
        return self.layout.view(self.memory)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.layout.dtype

    @cached_property
    def digest(self) -> str:
        return digest_of(self.layout, hashlib.sha256(self.memory.data).hexdigest())

    @cached_property
    def sampled_digest(self) -> str:
        """Quick for any size, and enough to tell one problem's data from another's."""
        return digest_of(self.layout, sample_of(self.memory))

    @cached_property
    def has_nan(self) -> bool:
        return has_some_nan(self.dtype, self.memory)


def _revive(memory: Array, layout: Layout, given_layout: Layout, token: str) -> Snapshot:
    return LIVE.get(token) or Snapshot(memory, layout, given_layout, token)


def sample_of(array: Array) -> bytes:
    """Some thousands of an array's elements. The odd step keeps it from picking one column."""
    return array.flat[:: array.size // 4096 | 1].tobytes()


def digest_of(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
