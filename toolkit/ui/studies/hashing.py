"""A hash table's look-ups beside their limit, and the buckets that searches for some keys read."""

import numpy as np
import pandas as pd

from ...arrays.hash_map import HashMap, default_layout, integer_dtype
from ...arrays.hash_table import BLOCK_SIZE
from ...arrays.inputs import Array
from ...geometry.validate import whole
from ...results.problems import chosen
from ...runtime.choice import select_backend
from ...studies.figures import three_figures
from ...studies.hashing.findings import limit_line, lookup_lines
from ...studies.hashing.study import LEAST_LOAD, distinct_keys
from ...studies.own_waves import in_own_waves
from ...studies.sizes import within
from ..charts.tables import curve
from ..style import Layers, counted

_MOST_KEYS, _MOST_SMALL_KEYS = 5 * 10**7, 200_000
_LOW_LOAD = 0.5


def lookup_chart(lookups: pd.DataFrame, reads: pd.DataFrame, table_keys: int, load_factor: float) -> tuple[Layers, str]:
    """A chart of the rates of hits, misses and random reads, and a caption with the best launch of each.

    `live` takes the pair as it is.

    Args:
        lookups: A sweep of `hash_lookups`, such as `tk.study("hash")`. Its device's own waves are used.
        reads: A sweep of `random_reads` on the same device, such as `tk.study("random-reads")`.
        table_keys: The keys in the table, which is a value of both sweeps' `table_keys`.
        load_factor: How full the table is, which is a value of `lookups`' `load_factor`.
    """
    searches = chosen(in_own_waves(lookups), {"table_keys": table_keys, "load_factor": load_factor})
    limit = chosen(reads, {"table_keys": table_keys}).assign(queries="one random read")
    heading = f"Blocks of {BLOCK_SIZE} threads, and at each point the best number of lanes per key"
    chart = curve(pd.concat([searches, limit]), "blocks_per_cu", "billion_keys_per_s", "queries", heading=heading)
    return chart, "\n".join([limit_line(reads, table_keys), *lookup_lines(lookups, reads, table_keys, load_factor)])


def _made_up(count: int, stride: int, dtype: np.dtype[np.integer]) -> Array:
    if not stride:
        return distinct_keys(0, count).astype(dtype)
    if stride * (count - 1) > np.iinfo(dtype).max:
        raise ValueError(f"{count:,} keys with stride={stride} do not fit {dtype}: use fewer, or a wider key_dtype")
    return (np.arange(count, dtype=np.uint64) * np.uint64(stride % 2**64)).astype(dtype)


def _buckets_note(key_bytes: int, load_factor: float, count: int) -> str:
    here, at_low_load = (default_layout(key_bytes, 4, load, count) for load in (load_factor, _LOW_LOAD))
    note = f"A bucket is {here.bucket_bytes} bytes, with {here.bucket_bytes // here.slot_bytes} slots"
    if here.bucket_bytes > at_low_load.bucket_bytes:
        note += f": at this load buckets grow from {at_low_load.bucket_bytes} bytes, so that fewer overflow"
    return note + "."


def probe_chart(
    keys: int | Array, load_factor: float = 0.5, key_dtype: str = "int32", stride: int = 0
) -> tuple[Layers, str]:
    """A chart of how many buckets searches read in a full `HashMap`, and a caption with the means and the sizes.

    They are counted on the device in use, with 32-bit values. Misses are random keys. `live` takes the pair as it is.

    Args:
        keys: Your keys, in a list or a NumPy array, or how many to make up. The limit is 50 million, or 200,000 on
            a small device such as the emulator.
        load_factor: How full the table is, from 0.05 to 0.95; 0.5 by default.
        key_dtype: As for `HashMap`; `"int32"` by default.
        stride: The step between made-up keys. The default of 0 makes them random.

    Example:
        >>> chart, caption = tk.probe_chart(1000, load_factor=0.9)
        >>> caption.splitlines()[-1]
        'A bucket is 64 bytes, with 8 slots: at this load buckets grow from 32 bytes, so that fewer overflow.'
    """
    device, dtype = select_backend().device, integer_dtype("key_dtype", key_dtype)
    is_count = np.ndim(keys) == 0
    count = within("keys", keys if is_count else np.size(keys), _MOST_SMALL_KEYS if device.is_small else _MOST_KEYS)
    if load_factor < LEAST_LOAD:
        raise ValueError(f"load_factor={load_factor} is too small: it must be at least {LEAST_LOAD}")
    if whole("stride", stride) and not is_count:
        raise ValueError(f"stride={stride} is for made-up keys: with keys of your own it must be 0")
    present = _made_up(count, stride, dtype) if is_count else np.unique(keys)
    table = HashMap(present.size, key_dtype, "int32", load_factor=load_factor)
    table.insert(present, np.zeros(present.size, np.int32))
    others = distinct_keys(2**31, max(count, 1000)).astype(dtype)
    lengths = {"hits": table.probe_lengths(present), "misses": table.probe_lengths(others[~table.contains(others)])}
    counts = {name: pd.Series(each).value_counts(normalize=True).sort_index() for name, each in lengths.items()}
    shares = pd.concat(counts, names=["queries", "buckets_read"]).reset_index()
    heading = f"Counted on {device.name}"
    chart = curve(shares, "buckets_read", "proportion", "queries", log_y=True, heading=heading)
    summary = (
        f"{counted(present.size, 'key')} in {three_figures(table.nbytes / 1e6)} MB. On average a hit reads "
        f"{lengths['hits'].mean():.2f} buckets, and a miss {lengths['misses'].mean():.2f}."
    )
    return chart, f"{summary}\n{_buckets_note(dtype.itemsize, load_factor, present.size)}"
