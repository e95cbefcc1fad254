"""The variants of the helpers' kernels that stand for the rest, for compiling them for a GPU that is not here."""

import numpy as np

from ..runtime.variant import Variant, shipped_source
from ..runtime.waves import Wave
from . import hash_table, reduce_copy, reduce_sum
from .hash_map import default_layout
from .inputs import C_TYPES

# The operation, the dtype, and the numbers of sources and destinations.
_COPIES = (("min", "i1", 1, 1), ("max", "f8", 3, 2), ("sum", "u8", 2, 1))
# The bytes of a key and of a value, and the load factor.
_TABLES = ((4, 4, 0.5), (4, 4, 0.9), (4, 0, 0.5), (8, 0, 0.9), (8, 4, 0.5), (4, 8, 0.5), (8, 8, 0.9))


def _table_variant(key_bytes: int, value_bytes: int, load_factor: float, wave: Wave) -> Variant:
    """All of a table's kernels at once. At a high load it is a large table, which has wider buckets."""
    capacity = 10**8 if load_factor > 0.5 else 1
    layout = default_layout(key_bytes, value_bytes, load_factor, capacity)._replace(item_bytes=key_bytes)
    can_be_multimap = value_bytes == 4
    parts = [part for part in hash_table.KERNELS if part != "hash_multi.cu" or can_be_multimap]
    return hash_table.variant(layout, wave, *parts)


def helper_variants(wave: Wave) -> dict[str, Variant]:
    variants = {}
    for dtype in C_TYPES:
        macros = tuple(reduce_sum.sum_macros(dtype)[0].items())
        variants[f"reduce_sum {dtype}"] = Variant(shipped_source(reduce_sum.SOURCE), ("reduce_sum",), wave, macros)
    names = tuple(reduce_copy.kernel_name(1, op, np.dtype(dtype), *counts) for op, dtype, *counts in _COPIES)
    variants["reduce_copy"] = Variant(shipped_source(reduce_copy.SOURCE), names, wave)
    for key_bytes, value_bytes, load_factor in _TABLES:
        label = f"hash table {key_bytes}+{value_bytes} bytes, load {load_factor}"
        variants[label] = _table_variant(key_bytes, value_bytes, load_factor, wave)
    return variants
