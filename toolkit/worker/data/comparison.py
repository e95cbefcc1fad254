"""How an array is compared with what it should be: field by field, each with a tolerance."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from ...runtime.bfloat16 import as_numbers, is_bfloat16
from ...runtime.service import Part, Tolerance
from .layout import Array

# By the bytes of one real number: loose enough for a sum taken in another order.
_RTOL = {2: 5e-3, 4: 5e-5, 8: 1e-10}
_BFLOAT16_RTOL = 1.6e-2
_SAMPLE, _CHUNK = 1024, 2**16


def _fields(dtype: np.dtype[Any], name: str = "", offset: int = 0) -> Iterator[Part]:
    """The runs of numbers in one element. Padding is in none."""
    base, count = dtype.base, prod(dtype.shape)
    if base.fields is not None and not is_bfloat16(base):
        for number in range(count):
            prefix = f"{name}[{number}]" if dtype.shape else name
            for field in base.names or ():
                field_dtype, field_offset = base.fields[field][:2]
                yield from _fields(field_dtype, f"{prefix}.{field}", offset + number * base.itemsize + field_offset)
    elif base.kind == "c":
        yield Part(name, offset, np.dtype(f"f{base.itemsize // 2}"), 2 * count)
    elif base.char in np.typecodes["AllInteger"] + "?efd" or is_bfloat16(base):
        yield Part(name, offset, base, count)
    else:
        yield Part(name, offset, np.dtype(np.uint8), dtype.itemsize)


def numbers_of(part: Part, elements: Array) -> Array:
    """One field of some elements, which are rows of bytes."""
    return as_numbers(np.ascontiguousarray(elements[:, part.offset : part.offset + part.size_bytes]).view(part.dtype))


def spaced_sample(memory: Any, item_bytes: int) -> Any:
    """About a thousand elements, as rows of bytes. The odd step keeps it from picking one column of a matrix."""
    elements = memory.reshape(-1, item_bytes)
    return elements[:: len(elements) // _SAMPLE | 1]


def _tolerance(part: Part, sample: Array, rtol: float | None, atol: float | None) -> Tolerance:
    """The default `atol` scales with a typical element: a sum may cancel to near 0, and all data may be tiny."""
    if rtol is None:
        rtol = _BFLOAT16_RTOL if is_bfloat16(part.dtype) else _RTOL[part.dtype.itemsize]
    if atol is None:
        sizes = np.abs(sample[np.isfinite(sample) & (sample != 0)])
        flushed = float(np.finfo(np.float32).tiny) if sample.dtype == np.float32 else 0.0  # by fast maths, say
        atol = flushed + rtol * float(np.median(sizes.astype(float)) if sizes.size else 0)
    return Tolerance(rtol, atol)


def parts_for(dtype: np.dtype[Any], sample: Array, rtol: float | None, atol: float | None) -> tuple[Part, ...]:
    """How to compare with an array of `dtype`, given a `spaced_sample` of it and the user's tolerances."""
    return tuple(
        part._replace(tolerance=_tolerance(part, numbers_of(part, sample), rtol, atol)) if part.is_real else part
        for part in _fields(dtype)
    )


def has_some_nan(dtype: np.dtype[Any], memory: Array) -> bool:
    """Whether NaN is part of the data. An array of nothing else is the caller's own poison."""
    elements = memory.reshape(-1, dtype.itemsize)
    reals = [np.isnan(numbers_of(part, elements)) for part in _fields(dtype) if part.is_real]
    return any(each.any() for each in reals) and not all(each.all() for each in reals)


def agree(got: Array, want: Array, item_bytes: int, parts: tuple[Part, ...]) -> bool:
    """Whether two arrays' memory matches, on the host. In chunks, since the first nearly always settles it."""
    a, b = got.reshape(-1, item_bytes), want.reshape(-1, item_bytes)
    for start in range(0, len(a), _CHUNK):
        for part in parts:
            x, y = (numbers_of(part, each[start : start + _CHUNK]) for each in (a, b))
            rtol, atol, _ = part.tolerance
            if not (np.allclose(x, y, rtol, atol, equal_nan=True) if part.is_real else np.array_equal(x, y)):
                return False
    return True
