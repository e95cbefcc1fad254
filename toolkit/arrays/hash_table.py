"""A hash table's memory and launches, which the map, the set and the multimap share."""

from functools import cache
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from ..geometry.device import DeviceSpec
from ..geometry.validate import ceil_div
from ..runtime.backend import Backend
from ..runtime.kernel import Launcher
from ..runtime.source.files import Source, shipped
from ..runtime.variant import Variant, shipped_source
from ..runtime.waves import dispatch
from .inputs import Array, all_ones

BLOCK_SIZE = 256
# As in hash_bulk.cu.
REGION_BYTES, BULK_THREADS, MOST_BINS = 32 * 1024, 512, 512
# Bulk insert pays once the table is well beyond the cache, and the batch fills this share of its slots.
BULK_TABLE_BYTES, BULK_SHARE = 2**26, 0.08
SIZE, REFUSED, ROWS, LEFTOVERS = range(4)  # in `Counters`
NULL = np.uint64(0)

KERNELS = {
    "": ("insert", "insert_undoably", "find", "probe_lengths", "erase", "retrieve_all"),
    "hash_bulk.cu": ("sort_coarsely", "sort_finely", "build_regions", "insert_leftovers"),
    "hash_multi.cu": ("append", "count_matches", "retrieve"),
}


class BucketLayout(NamedTuple):
    """The sizes that a table's kernels are compiled for. Each field becomes the macro of its name in capitals."""

    key_bytes: int
    value_bytes: int  # 0 for a set
    bucket_bytes: int
    lanes: int  # of a wave, which read one bucket together
    item_bytes: int = 4  # a multimap's values

    @property
    def slot_bytes(self) -> int:
        if not self.value_bytes:
            return self.key_bytes
        return 8 if self.key_bytes + self.value_bytes == 8 else 16

    @property
    def macros(self) -> tuple[tuple[str, str], ...]:
        return tuple((name.upper(), str(value)) for name, value in self._asdict().items())

    def variant(self, part: str, device: DeviceSpec, wave_size: int | None) -> Variant:
        return Variant(compiled_source(part), KERNELS[part], dispatch(device, wave_size), self.macros)


def _files(parts: tuple[str, ...]) -> list[str]:
    return [f"arrays/{file}" for file in ("hash_table.cu", *filter(None, parts))]


def source(*parts: str) -> str:
    return "".join(map(shipped, _files(parts)))


def compiled_source(*parts: str) -> Source:
    return shipped_source(*_files(parts))


@cache
def _launchers(backend: Backend, layout: BucketLayout, part: str, wave_size: int | None) -> dict[str, Launcher]:
    kernels = backend.compile(layout.variant(part, backend.device, wave_size))
    return {kernel.name: kernel.launch for kernel in kernels}


def geometry(capacity: int, load_factor: float, layout: BucketLayout) -> tuple[int, int]:
    """The buckets, and those in a region. The load counts the overflow bits as well as the slots."""
    slots = layout.bucket_bytes // layout.slot_bytes
    table_bytes = capacity * layout.slot_bytes / load_factor
    for_load = ceil(table_bytes / (layout.bucket_bytes + 0.5))  # a bucket has four overflow bits
    buckets = max(for_load, capacity // slots + 2)
    # Only a table large enough for bulk insert has regions.
    region = REGION_BYTES // layout.bucket_bytes if buckets * layout.bucket_bytes >= BULK_TABLE_BYTES else 1
    buckets = ceil_div(buckets, region) * region
    if buckets >= 2**31:
        raise ValueError(f"capacity={capacity} needs {buckets} buckets, and the limit is {2**31 - 1}")
    return buckets, region


def memory(buckets: int, layout: BucketLayout) -> tuple[int, int]:
    """The 32-bit words of the slots, with the one extra, and of the overflow bits."""
    return (buckets * layout.bucket_bytes + 16) // 4, ceil_div(buckets, 8)


def _room(mean: float) -> int:
    """For a bin of random keys: six standard deviations over the mean."""
    return int(mean + 6 * sqrt(mean) + 32) // 16 * 16


class _Bins(NamedTuple):
    """Scratch memory that a bulk insert sorts pairs into, as the three arguments that its kernels take."""

    pairs: Array
    counts: Array
    room: np.uint32  # pairs per bin


class Table:
    """One table's device memory and kernels. It checks nothing: `HashTable` guards the capacity and the dtypes."""

    def __init__(
        self, backend: Backend, layout: BucketLayout, capacity: int, load_factor: float, wave_size: int | None
    ) -> None:
        self.backend, self.layout, self._wave_size = backend, layout, wave_size
        self._buckets, self._region = geometry(capacity, load_factor, layout)
        self._kernels = dict(_launchers(backend, layout, "", wave_size))
        self._most_blocks = backend.device.count() * (8 if backend.name != "emulator" else 1)
        slot_words, overflow_words = memory(self._buckets, layout)
        self.slots = all_ones(backend, slot_words)
        self.overflow = backend.xp.zeros(overflow_words, np.uint32)
        self.counters = backend.xp.zeros(5, np.uint64)
        self.spare_slots = self._buckets * layout.bucket_bytes // layout.slot_bytes - capacity
        self.set_state()

    def set_state(self, *, erased: bool = False, hinted: bool = False) -> None:
        """`erased` and `hinted` are as in hash_table.cu, which also says how they are packed."""
        self.erased = erased
        shape = np.uint64(self._buckets | (self._region - 1) << 32 | hinted << 62 | erased << 63)
        self.arguments = self.slots, self.overflow, self.counters, shape

    def _kernel(self, name: str) -> Launcher:
        if name not in self._kernels:
            part = next(part for part, names in KERNELS.items() if name in names)
            self._kernels |= _launchers(self.backend, self.layout, part, self._wave_size)
        return self._kernels[name]

    def run(self, name: str, threads: int, *arguments: object, thread_each: bool = False) -> None:
        """Launch a grid-stride kernel that has work for `threads`.

        `thread_each` is quicker for searches, since a block that loops waits for its longest on every round.
        """
        blocks = min(threads // BLOCK_SIZE + 1, 2**23 if thread_each else self._most_blocks)
        self._kernel(name)((blocks,), (BLOCK_SIZE,), (*self.arguments, *arguments))

    def counter(self, which: int) -> int:
        return int(self.backend.to_host(self.counters)[which])

    def clear_counter(self, which: int) -> None:
        self.counters[which : which + 1].fill(0)

    def insert(self, keys: Array, values: Array) -> None:
        """Insert a batch that is sure to fit."""
        n = keys.size
        regions = self._buckets // self._region
        bulk_pays = self._region > 1 and n * self.layout.slot_bytes >= BULK_SHARE * self.slots.nbytes
        bulk_is_possible = not self.erased and regions <= MOST_BINS**2 and n < 2**31
        if bulk_pays and bulk_is_possible:
            try:
                return self._insert_in_bulk(keys, values, regions)
            except MemoryError:
                pass  # the ordinary path needs no scratch
        self.run("insert", n, keys, values, np.int64(n), thread_each=True)

    def _bins(self, count: int, room: int) -> _Bins:
        xp = self.backend.xp
        pairs = xp.empty(count * room * self.layout.slot_bytes, np.uint8)
        return _Bins(pairs, xp.zeros(count, np.uint32), np.uint32(room))

    def _run_bulk(self, name: str, grid: tuple[int, ...], *arguments: object) -> None:
        self._kernel(name)(grid, (BULK_THREADS,), (*self.arguments, *arguments))

    def _insert_in_bulk(self, keys: Array, values: Array, regions: int) -> None:
        """Sort the batch by region in two passes, and then build each region in a block of its own."""
        n = keys.size
        shift = (regions - 1).bit_length() // 2  # a coarse bin spans 2**shift regions
        coarse_bins = ceil_div(regions, 1 << shift)
        coarse_room = _room((n << shift) / regions)
        coarse = self._bins(coarse_bins, coarse_room)
        fine = self._bins(regions, _room(n / regions))
        tile = BULK_THREADS * (4 if self.layout.slot_bytes == 16 else 8)  # the pairs that one block sorts
        self.clear_counter(LEFTOVERS)
        self._run_bulk("sort_coarsely", (ceil_div(n, tile),), keys, values, np.int64(n), *coarse, np.int32(shift))
        self._run_bulk("sort_finely", (ceil_div(coarse_room, tile), coarse_bins), *coarse, *fine, np.int32(shift))
        # The coarse bins are spent by now, and take the pairs that their region has no room for.
        self._run_bulk("build_regions", (regions,), *fine, coarse.pairs)
        self.run("insert_leftovers", n, coarse.pairs)
        self.set_state(hinted=True)
