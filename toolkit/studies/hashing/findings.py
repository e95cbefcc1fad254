"""How near a sweep's look-ups come to the rate of random reads."""

from collections.abc import Iterator

import pandas as pd

from ...arrays.hash_table import geometry
from ...results.problems import chosen
from ...results.ranking import best
from ...results.rows import device_of, plain
from ..figures import three_figures
from ..own_waves import in_own_waves
from .study import LAYOUT, keys_run

_READ_BYTES_PER_KEY = 16  # of `random_reads`' table


def _rate(row: pd.Series) -> str:
    per_cu = plain(row["blocks_per_cu"])
    grid = "cover" if per_cu is None else per_cu
    lanes = f"lanes per key: {row['LANES']}; " if "LANES" in row else ""
    return f"{three_figures(row['billion_keys_per_s'])} billion/s ({lanes}blocks/CU: {grid})"


def limit_line(reads: pd.DataFrame, table_keys: int) -> str:
    keys = keys_run(device_of(reads), table_keys)
    megabytes = _READ_BYTES_PER_KEY * keys / 1e6
    fastest = best(reads, table_keys=table_keys)
    return f"Limit: {keys:,} random reads of {three_figures(megabytes)} MB, {_rate(fastest)}"


def lookup_lines(lookups: pd.DataFrame, reads: pd.DataFrame, table_keys: int, load_factor: float) -> Iterator[str]:
    """The best launch for hits and for misses, as a share of the limit."""
    limit = best(reads, table_keys=table_keys)["billion_keys_per_s"]
    buckets, _ = geometry(keys_run(device_of(lookups), table_keys), load_factor, LAYOUT)
    rows = chosen(in_own_waves(lookups), {"table_keys": table_keys, "load_factor": load_factor})
    for queries, launches in rows.groupby("queries"):
        row = best(launches)
        case = f"{queries} at load {load_factor}, {three_figures(buckets * LAYOUT.bucket_bytes / 1e6)} MB"
        yield f"  {case}: {row['billion_keys_per_s'] / limit:.0%} of that, {_rate(row)}"


def findings(lookups: pd.DataFrame, reads: pd.DataFrame) -> str:
    """How near look-ups in the largest table come to the rate of random reads, with each figure's launch."""
    table_keys = int(lookups["table_keys"].max())
    lines = [limit_line(reads, table_keys)]
    for load_factor in sorted(lookups["load_factor"].unique()):
        lines += lookup_lines(lookups, reads, table_keys, load_factor)
    return "\n".join(lines)
