"""The hash table's kernels as workloads: look-ups under sliders, and the wave-size faults."""

from collections.abc import Callable
from functools import lru_cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from ...arrays.hash_map import MOST_LOAD
from ...arrays.hash_multimap import HashMultimap
from ...arrays.hash_table import BLOCK_SIZE, ROWS, BucketLayout, Table, source
from ...arrays.inputs import Array
from ...geometry.device import DeviceSpec
from ...jobs.kernel.knob_rules import USUAL_VALUES
from ...jobs.kernel.launches import Launch
from ...jobs.kernel.workload import Workload
from ...jobs.knobs import Knob
from ...runtime.choice import select_backend
from ...runtime.source.files import shipped
from ...worker.data.config import Config
from ...worker.data.values import Scratch
from ..sizes import bounded, capped_for, size_note, within
from ..study import Exhibit, Study

LAYOUT = BucketLayout(key_bytes=4, value_bytes=4, bucket_bytes=64, lanes=1)
LEAST_LOAD = 0.05
_MOST_KEYS, _MOST_SMALL_KEYS = 10**9, 2000
# A table's memory and shape, which are the first four arguments of its kernels.
_TABLE_ARGUMENTS = ("slots", "overflow", "counters", "shape")
FAULTS = ["none", "assume_64_lanes", "masks_of_32_bits"]


def distinct_keys(start: int, count: int, xp: ModuleType = np) -> Array:
    """Keys that look random and never repeat: a bijection of the 32-bit integers from `start`."""
    keys = xp.arange(start, start + count, dtype=np.uint32) * np.uint32(0x2C1B3C6D)
    keys = (keys ^ keys >> np.uint32(15)) * np.uint32(0x297A2D39)
    return keys ^ keys >> np.uint32(15)


class _LatestTable:
    """Builds a table of distinct keys, and keeps the latest. It goes to a cluster empty, to build there."""

    def __init__(self) -> None:
        self._built = lru_cache(maxsize=1)(self._build)

    def __reduce__(self) -> tuple[Any, ...]:
        return _LatestTable, ()

    @staticmethod
    def _build(count: int, load_factor: float) -> Table:
        backend = select_backend()
        table = Table(backend, LAYOUT, count, load_factor, wave_size=None)
        keys = distinct_keys(0, count)
        table.insert(backend.xp.asarray(keys), backend.xp.asarray(~keys))
        return table

    def argument(self, place: int, c: Config) -> Any:
        return self._built(_key_count(c), c.load_factor).arguments[place]


def keys_run(device: DeviceSpec, table_keys: int) -> int:
    return capped_for(device, table_keys, _MOST_SMALL_KEYS)


def _key_count(c: Config) -> int:
    return keys_run(c.device, within("table_keys", c.table_keys, _MOST_KEYS))


_METRICS: dict[str, Callable[[Config], Any]] = {
    "billion_keys_per_s": lambda c: c.n / c.time_us / 1e3,
    "size_note": lambda c: size_note(c.table_keys, c.n, "keys"),
}


def _shared_knobs() -> dict[str, Any]:
    return {
        "table_keys": Knob([10**5, 10**6, 2 * 10**7], 10**6, macro=False),
        "blocks_per_cu": Knob([1, 2, 4, 8, 32, None], 8),
    }


def _threads_per_key(c: Config) -> int:
    return _key_count(c) * c.get("LANES", 1)


def hash_lookups() -> Workload:
    """A workload that looks keys up in a hash table of 4-byte keys and values, in 64-byte buckets.

    The knobs are `table_keys`, `load_factor`, `queries` (hits or misses), `LANES` (the lanes of a wave that read
    one bucket), `blocks_per_cu` and `wave_size`. On a small device, such as the emulator, the table has at most
    2000 keys, and a row's `size_note` says so.
    """
    table = _LatestTable()

    def hit(c: Config) -> bool:
        return c.queries == "hits"

    return Workload(
        source(),
        Launch("find", block_size=BLOCK_SIZE),
        {
            **{name: partial(table.argument, place) for place, name in enumerate(_TABLE_ARGUMENTS)},
            "keys": lambda c: distinct_keys(0 if hit(c) else _key_count(c), _key_count(c)),
            "n": _key_count,
            "values": lambda c: Scratch(c.n, np.uint32),
            "found": lambda c: Scratch(c.n, bool),
        },
        size=_threads_per_key,
        expect={"values": lambda c: ~c["keys"] if hit(c) else 0, "found": hit},
        outputs=["values", "found"],
        knobs={
            **_shared_knobs(),
            "LANES": Knob([1, 2, 4], 2),
            "load_factor": Knob([0.5, 0.7, 0.9], macro=False),
            "queries": Knob(["hits", "misses"], macro=False),
            "wave_size": USUAL_VALUES["wave_size"],
        },
        constraints={
            **bounded("table_keys", _MOST_KEYS),
            f"load_factor must be from {LEAST_LOAD} to {MOST_LOAD}": lambda c: LEAST_LOAD <= c.load_factor <= MOST_LOAD,
            "LANES must be 1, 2 or 4, since each reads at least 16 of a bucket's 64 bytes": lambda c: (
                c.LANES in (1, 2, 4)
            ),
        },
        metrics=_METRICS,
        title="hash look-ups",
        recording="hash",
    )


def random_reads() -> Workload:
    """A workload of one random read for each key, which is what `hash_lookups` would cost with no searching.

    Its table is the size of that one's at a load of 0.5. The knobs are `table_keys` and `blocks_per_cu`.
    """
    return Workload(
        shipped("studies/hashing/random_reads.cu"),
        "random_reads",
        {
            "table": lambda c: Scratch(4 * _key_count(c), np.uint32),
            "keys": lambda c: distinct_keys(0, _key_count(c)),
            "n": _key_count,
            "values": lambda c: Scratch(c.n, np.uint32),
        },
        size=_key_count,
        expect={"values": lambda c: c["keys"]},
        outputs=["values"],
        knobs=_shared_knobs(),
        metrics=_METRICS,
        title="random reads",
        recording="random-reads",
    )


def hash_retrieval() -> Workload:
    """A workload that runs a multimap's `retrieve`, with the knobs `FAULT` and `wave_size`.

    `FAULT` builds in one of two mistakes about wave size, each of which gives a `wrong` row at one size only.
    """
    keys = np.repeat(distinct_keys(0, 1000), np.arange(1000) % 7)
    multimap = HashMultimap(keys.size, "uint32", "uint32")
    multimap.insert(keys, np.arange(keys.size))

    def every_match_once(c: Config) -> None:
        rows = min(int(c.counters[ROWS]), c.room)
        items = c.row_items[:rows]
        was_inserted = (items < keys.size) & (c.row_keys[:rows] == keys[items % keys.size])
        real = items[was_inserted & c.row_found[:rows]]
        times = np.bincount(real, minlength=keys.size)
        lost = (times == 0).sum()
        repeated = (times > 1).sum()
        invented = rows - real.size
        assert not lost + repeated + invented, (
            f"of {keys.size} matches, {lost} lost and {repeated} repeated; {invented} false rows"
        )

    defines = "".join(f"#define {name} {value}\n" for name, value in multimap._table.layout.macros)
    return Workload(
        defines + source("hash_multi.cu"),
        Launch("retrieve", block_size=BLOCK_SIZE),
        {
            **dict(zip(_TABLE_ARGUMENTS, multimap._table.arguments, strict=True)),
            "nodes": multimap._nodes,
            "keys": distinct_keys(0, 1000),
            "n": 1000,
            "outer": False,
            **{name: Scratch(2 * keys.size, np.uint32) for name in ("row_keys", "row_items")},
            "row_found": Scratch(2 * keys.size, bool),
            "room": 2 * keys.size,
        },
        size=1000,
        check=every_match_once,
        knobs={"FAULT": FAULTS, "wave_size": USUAL_VALUES["wave_size"]},
        title="multimap retrieve",
    )


STUDY = Study(
    (
        Exhibit("hash", hash_lookups, {"LANES": ...}),
        Exhibit("hash-retrieval", hash_retrieval, is_recorded=False),
        Exhibit("random-reads", random_reads),
    )
)
