"""Frozen copies of a workload's arrays and functions, which a worker fetches once by token."""

import hashlib
import io
import types
import uuid
import weakref
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np

from ..runtime.service import Tolerance

Array = np.ndarray[Any, Any]

# By the bytes of one real part: loose enough for a sum taken in another order.
_RTOL = {2: 5e-3, 4: 5e-5, 8: 1e-10}
_CHUNK = 2**16

# A worker drops its uploads of snapshots that are no longer here.
LIVE: weakref.WeakValueDictionary[str, "Snapshot"] = weakref.WeakValueDictionary()


def is_array(value: Any) -> bool:
    return not isinstance(value, np.generic) and hasattr(value, "shape") and hasattr(value, "dtype")


def host_array(value: Any) -> Array:
    """A NumPy, CuPy or PyTorch array on the host, with no copy if it is there already."""
    if hasattr(value, "detach"):
        value = value.detach().cpu().numpy()
    return np.asarray(value.get() if hasattr(value, "__cuda_array_interface__") else value)


class Snapshot:
    """An array in C order that nothing will change. A worker's copy has no `array`."""

    def __init__(self, array: Array, token: str | None = None) -> None:
        array.flags.writeable = False
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.token = token or uuid.uuid4().hex
        LIVE[self.token] = self

    @classmethod
    def of(cls, name: str, value: Any) -> "Snapshot":
        array = host_array(value)
        if array.dtype.kind not in "biufcV" or array.dtype.hasobject or array.dtype.char in "gG":
            raise TypeError(f"{name} holds {array.dtype}, which no kernel can read: use a numeric dtype")
        return cls(np.array(array, array.dtype.newbyteorder("="), order="C"))

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self.array, self.token)

    @cached_property
    def digest(self) -> str:
        return digest_of(self.dtype.descr, self.shape, hashlib.sha256(self.bytes()).hexdigest())

    @cached_property
    def has_nan(self) -> bool:
        """Whether NaN is part of the data. An array of nothing else is the caller's own poison."""
        return self.dtype.kind in "fc" and 0 < int(np.count_nonzero(np.isnan(self.array))) < self.array.size

    def bytes(self) -> Any:
        return self.array.reshape(-1).view(np.uint8)


def _revive(array: Array, token: str) -> Snapshot:
    return LIVE.get(token) or Snapshot(array, token)


class _Fingerprinter(cloudpickle.Pickler):
    """Pickles a function by what it does, leaving out the file name, which differs for each run of a cell."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return tuple, ((value.co_code, value.co_consts, value.co_names),)
        if isinstance(value, frozenset | set):
            return list, (sorted(value, key=repr),)
        return super().reducer_override(value)


def freeze_functions(functions: dict[str, Any]) -> Snapshot:
    """Functions as bytes, so that those from a notebook cell reach the worker with the values they refer to."""
    snapshot = Snapshot(np.frombuffer(cloudpickle.dumps(functions), np.uint8))
    stable = io.BytesIO()
    # A function in a module is pickled by name, so its code is added.
    _Fingerprinter(stable).dump([(name, f, getattr(f, "__code__", None)) for name, f in functions.items()])
    snapshot.digest = hashlib.sha256(stable.getbuffer()).hexdigest()
    return snapshot


def digest_of(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def spaced_sample(flat: Any) -> Any:
    """About a thousand elements. The odd step keeps it from picking one column of a matrix."""
    return flat[:: flat.size // 1024 | 1]


def tolerance_for(sample: Array, rtol: float | None, atol: float | None) -> Tolerance:
    """The default `atol` scales with a typical element: a sum may cancel to near 0, and all data may be tiny."""
    if sample.dtype.kind not in "fc":
        return Tolerance(0.0, 0.0)
    limits = np.finfo(sample.dtype)
    if rtol is None:
        rtol = _RTOL[limits.dtype.itemsize]
    if atol is None:
        sizes = np.abs(sample[np.isfinite(sample) & (sample != 0)])
        flushed = float(limits.tiny) if limits.bits == 32 else 0.0  # CuPy flushes float32 denormals to zero
        atol = flushed + rtol * float(np.median(sizes.astype(float)) if sizes.size else 0)
    return Tolerance(rtol, atol)


def already_meets(start: Array, expected: Array, tolerance: Tolerance) -> bool:
    """In chunks, since the first nearly always settles it."""
    a, b = start.reshape(-1), expected.reshape(-1)
    chunks = ((a[i : i + _CHUNK], b[i : i + _CHUNK]) for i in range(0, a.size, _CHUNK))
    if a.dtype.kind not in "fc":
        return all(np.array_equal(*pair) for pair in chunks)
    return all(np.allclose(*pair, tolerance.rtol, tolerance.atol, equal_nan=True) for pair in chunks)
