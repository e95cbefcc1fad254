"""Whether a kernel is told an array's strides, and so must find the array laid out as it was given."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from ..worker.data.layout import Layout, c_strides
from ..worker.data.values import leaves

_STRIDE_NAME = re.compile(r"stride|pitch|(\b|_)(ld|inc)\w{0,3}\b|(\b|_)nb\d", re.IGNORECASE)


def are_among(layout: Layout, arguments: Mapping[str, Any]) -> bool:
    """Whether the arguments hold the layout's strides, counted in elements or in bytes.

    Either they are all there, side by side, or those above one element are in arguments that are named as strides.
    """
    assert layout.strides is not None
    item_bytes = layout.dtype.itemsize
    named = [(path, leaf if isinstance(leaf, Integral) else None) for path, leaf in leaves(arguments)]
    values = [value for _, value in named]
    called_strides = {value for path, value in named if _STRIDE_NAME.search(path)}
    for unit in (item_bytes, 1):
        strides = [stride / unit for stride in layout.strides]
        runs = (values[start : start + len(strides)] for start in range(len(values)))
        if len(strides) > 1 and any(run in (strides, strides[::-1]) for run in runs):
            return True
        steps = {stride for stride, length in zip(strides, layout.shape, strict=True) if length > 1}
        steps -= {item_bytes / unit}
        # A square matrix's one such stride is the same in C order, where it tells nothing.
        in_c_order = {stride / unit for stride in c_strides(layout.shape, item_bytes)}
        if steps and steps <= called_strides and not steps <= in_c_order:
            return True
    return False
