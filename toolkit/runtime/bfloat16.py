"""bf16, which NumPy lacks. It comes as `ml_dtypes`' type or from PyTorch, and neither package is needed."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

# Holds the bits of a PyTorch tensor.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype == BFLOAT16 or dtype.name == "bfloat16"


def as_numbers(array: Array) -> Array:
    """bf16 as float32, which is exact. Any other array is returned as it is."""
    if not is_bfloat16(array.dtype):
        return array
    return np.asarray(array.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)


def readable(array: Array) -> Array:
    """An array as a user's function should see it: PyTorch's bf16, which NumPy cannot compute with, as float32."""
    return as_numbers(array) if array.dtype == BFLOAT16 else array


def rounded_to(array: Array, dtype: np.dtype[Any]) -> Array:
    """`array.astype(dtype)`, where either may be bf16. Ties go to even."""
    if array.dtype == dtype:
        return array
    if not is_bfloat16(dtype):
        return as_numbers(array).astype(dtype)
    floats = as_numbers(array).astype(np.float32)
    bits = floats.view(np.uint32).astype(np.uint64)
    rounded = np.where(np.isnan(floats), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    return rounded.astype(np.uint16).view(dtype)
