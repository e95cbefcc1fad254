"""How an array is compared with what it should be: field by field, each with a tolerance."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from ...runtime.bfloat16 import as_numbers, is_bfloat16, rounded_to
from ...runtime.service import Part, Tolerance
from .layout import Array, Layout
from .lines import Lines, least_line_scale
from .scales import groups_of, scale_at

# By the bytes of one real number: loose enough for a sum taken in another order.
_RTOL = {2: 5e-3, 4: 5e-5, 8: 1e-10}
_BFLOAT16_RTOL = 1.6e-2
_CHUNK = 2**14
_FAR_BEYOND = 64  # times the largest group's scale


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


def _stored(part: Part, elements: Array) -> Array:
    return np.ascontiguousarray(elements[:, part.offset : part.offset + part.size_bytes]).view(part.dtype)


def numbers_of(part: Part, elements: Array) -> Array:
    """One field of some elements, which are rows of bytes."""
    return as_numbers(_stored(part, elements))


def _least_atol(dtype: np.dtype[Any], rtol: float) -> float:
    """Fast maths flushes a float32's denormals, and a float16's have too few bits for `rtol`."""
    if dtype == np.float16:
        return float(np.finfo(np.float16).smallest_subnormal) if rtol else 0.0
    return 0.0 if dtype == np.float64 else float(np.finfo(np.float32).tiny)


def _as_matrix(memory: Array, layout: Layout) -> Array | None:
    """An array of plain floats in C order, if it has rows."""
    is_plain = layout.dtype.kind == "f" or is_bfloat16(layout.dtype)
    has_rows = len(layout.shape) > 1 and layout.strides is None and memory.size
    return memory.view(layout.dtype).reshape(-1, layout.shape[-1]) if is_plain and has_rows else None


def _tolerance(part: Part, memory: Array, layout: Layout, rtol: float | None, atol: float | None) -> Tolerance:
    if rtol is None:
        rtol = _BFLOAT16_RTOL if is_bfloat16(part.dtype) else _RTOL[part.dtype.itemsize]
    if atol is not None or not rtol:
        return Tolerance(rtol, _least_atol(part.dtype, rtol) if atol is None else atol)
    groups = groups_of(_stored(part, memory.reshape(-1, layout.dtype.itemsize)))
    scales = {group.scale for group in groups}
    matrix = _as_matrix(memory, layout)
    if matrix is not None and (least := least_line_scale(matrix)) < min(scales) / 16:
        scales.add(least)
    return Tolerance(rtol, _least_atol(part.dtype, rtol) + rtol * min(scales), groups=groups if len(scales) > 1 else ())


def parts_for(memory: Array, layout: Layout, rtol: float | None, atol: float | None) -> tuple[Part, ...]:
    """How to compare with an array, given its bytes and the user's tolerances."""
    return tuple(
        part._replace(tolerance=_tolerance(part, memory, layout, rtol, atol)) if part.is_real else part
        for part in _fields(layout.dtype)
    )


def expected_memory(path: str, want: Array, layout: Layout, holder: str = "the argument") -> Array:
    """An expected result in the shape and type of what holds it. A single value stands for every element."""
    has_own_shape = want.squeeze().ndim > 1 and len(layout.shape) > 1
    if want.size != 1 and (want.size != prod(layout.shape) or (has_own_shape and want.shape != layout.shape)):
        raise ValueError(f"expect[{path!r}] has shape {want.shape}, but {holder} has {layout.shape}")
    with np.errstate(invalid="ignore"):
        converted = rounded_to(want, layout.dtype)
    if layout.dtype.kind in "biu" and not np.array_equal(converted, as_numbers(want)):
        raise ValueError(f"expect[{path!r}] has values that {holder}'s {layout.dtype} cannot hold")
    return layout.filled(converted.reshape(() if want.size == 1 else layout.shape))


def has_some_nan(dtype: np.dtype[Any], memory: Array) -> bool:
    """Whether NaN is part of the data. An array of nothing else is the caller's own poison."""
    elements = memory.reshape(-1, dtype.itemsize)
    reals = [np.isnan(numbers_of(part, elements)) for part in _fields(dtype) if part.is_real]
    return any(each.any() for each in reals) and not all(each.all() for each in reals)


def _misses(part: Part, got: Array, want: Array, scales: Array | float = 0.0) -> Array:
    """For each element, whether it differs. `matches` in service.cu is this rule, with no `scales`."""
    x, y = numbers_of(part, got), numbers_of(part, want)
    if not part.is_real:
        return (x != y).any(axis=1)
    rtol, atol, allow_nan, _ = part.tolerance
    with np.errstate(invalid="ignore", over="ignore"):
        x, y = x.astype(float), y.astype(float)
        allowed = np.maximum(atol, rtol * scales) + rtol * np.abs(y)
        is_close = (x == y) | (np.isfinite(y) & (np.abs(x - y) <= allowed))
    if allow_nan and np.isnan(y).any():
        is_poison = (_stored(part, got).view(np.uint8).reshape(len(got), part.length, -1) == 0xFF).all(axis=2)
        is_close |= np.isnan(x) & np.isnan(y) & ~is_poison
    return ~is_close.all(axis=1)


def differing(part: Part, got: Array, want: Array, layout: Layout) -> Iterator[Array]:
    """The indices of the elements that differ, each judged by its own scale, a batch at a time. No batch is empty."""
    a, b = (memory.reshape(-1, layout.dtype.itemsize) for memory in (got, want))
    matrix = _as_matrix(want, layout) if part.tolerance.groups else None
    lines = None if matrix is None else Lines(matrix)
    has_fault = False
    for start in range(0, len(a), _CHUNK):
        found = start + np.flatnonzero(_misses(part, a[start : start + _CHUNK], b[start : start + _CHUNK]))
        if part.tolerance.groups:
            scales = scale_at(part.tolerance.groups, np.abs(numbers_of(part, b[found])))
            if lines:
                scales = np.minimum(scales, lines.largest_scales(found)[:, None])
            is_missed = _misses(part, a[found], b[found], scales)
            found, scales = found[is_missed], scales[is_missed]
        # Excusing is slow, and needless once one element is sure to be wrong.
        while lines and found.size and not has_fault:
            scale = lines.scale_if_cancelled(int(found[0]), scales[0, 0])
            has_fault = _misses(part, a[found[:1]], b[found[:1]], scale)[0]
            if not has_fault:
                found, scales = found[1:], scales[1:]
        if found.size:
            yield found


def _plainly_differ(part: Part, got: Array, want: Array, layout: Layout) -> bool:
    """Whether the first batch has an element that no row's or column's scale could excuse, which are slow to find."""
    a, b = (memory.reshape(-1, layout.dtype.itemsize)[:_CHUNK] for memory in (got, want))
    largest_scale = max((scale for _, scale in part.tolerance.groups), default=0.0)
    return bool(_misses(part, a, b, _FAR_BEYOND * largest_scale).any())


def agree(got: Array, want: Array, layout: Layout, parts: tuple[Part, ...]) -> bool:
    """Whether two arrays' memory matches, on the host. The first batch nearly always settles it."""
    if any(_plainly_differ(part, got, want, layout) for part in parts):
        return False
    return all(next(differing(part, got, want, layout), None) is None for part in parts)
