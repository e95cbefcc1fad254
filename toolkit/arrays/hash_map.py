"""Hash tables of 32- and 64-bit integers on the GPU: a map and a set."""

from contextlib import suppress
from typing import Any

import numpy as np

from ..geometry.validate import one_of, whole
from ..runtime.backend import Backend
from ..runtime.choice import select_backend
from .hash_table import BULK_TABLE_BYTES, NULL, REFUSED, ROWS, SIZE, BucketLayout, Table
from .inputs import backend_for, is_cupy

MOST_LOAD = 0.95
_DTYPES = ("int32", "uint32", "int64", "uint64")


class TableFullError(ValueError):
    """An insert would pass the table's capacity. The table is as it was."""


def default_layout(key_bytes: int, value_bytes: int, load_factor: float, capacity: int) -> BucketLayout:
    """Larger buckets overflow less often. They cost more in the cache, but memory gives 64 bytes as fast as 32."""
    slot_bytes = BucketLayout(key_bytes, value_bytes, 0, 0).slot_bytes
    in_memory = capacity * slot_bytes / load_factor >= BULK_TABLE_BYTES
    bucket_bytes = max(64 if in_memory else 32, slot_bytes * (4 if load_factor <= 0.6 else 8))
    return BucketLayout(key_bytes, value_bytes, bucket_bytes, bucket_bytes // (32 if in_memory else 64) or 1)


def integer_dtype(name: str, dtype: Any) -> np.dtype[Any]:
    return np.dtype(one_of(name, np.dtype(dtype).name, _DTYPES))


class HashTable:
    """Calls run on the current stream. NumPy arrays in give NumPy arrays out, and CuPy arrays CuPy's."""

    def __init__(
        self,
        capacity: int,
        key_dtype: Any,
        value_bytes: int,
        load_factor: float,
        wave_size: int | None,
        item_bytes: int = 4,
    ) -> None:
        if not isinstance(load_factor, int | float | np.floating) or not 0 < load_factor <= MOST_LOAD:
            raise ValueError(f"load_factor={load_factor!r} must be above 0 and at most {MOST_LOAD}")
        self.capacity = whole("capacity", capacity, 1)
        self.key_dtype = integer_dtype("key_dtype", key_dtype)
        layout = default_layout(self.key_dtype.itemsize, value_bytes, load_factor, self.capacity)
        layout = layout._replace(item_bytes=item_bytes)
        self._backend: Backend = select_backend()
        self._xp: Any = self._backend.xp
        self._recipe = self._backend, layout, self.capacity, float(load_factor), wave_size
        self._table: Table = Table(*self._recipe)
        self._most_keys = 0  # a bound on the size, which spares waiting for the GPU to learn it
        self._erasures = 0
        self._with_cupy = False

    @property
    def nbytes(self) -> int:
        """All the device memory that the table holds."""
        return self._table.slots.nbytes + self._table.overflow.nbytes

    def __len__(self) -> int:
        self._most_keys = self._table.counter(SIZE)
        return self._most_keys

    def _take(self, name: str, given: Any, dtype: np.dtype[Any]) -> Any:
        """`given` on the device as `dtype`, provided that changes no value."""
        array = given
        if not isinstance(getattr(given, "dtype", None), np.dtype):
            array = np.asarray(given, object)  # left to itself, NumPy might turn Python's integers into floats
            if not all(isinstance(item, int | np.integer) for item in array.flat):
                raise TypeError(f"{name} must be integers, in a list or a NumPy or CuPy array")
        elif array.dtype.kind not in "iu":
            raise TypeError(f"{name} must be integers, not {array.dtype}")
        if array.dtype != dtype:
            limits = np.iinfo(dtype)
            if array.size and not np.can_cast(array.dtype, dtype):
                for extreme in (int(array.min()), int(array.max())):
                    if not limits.min <= extreme <= limits.max:
                        raise ValueError(f"{name} hold {extreme}, outside {dtype} ({limits.min} to {limits.max})")
            array = array.astype(dtype)
        backend, array = backend_for(array)
        if backend is not self._backend:
            raise ValueError(f"the table is on {self._backend.device.name}: use it with that device current")
        return array

    def _give(self, like_cupy: bool, array: Any) -> Any:
        return array if like_cupy else self._backend.to_host(array)

    def _pairs(self, keys: Any, values: Any, value_dtype: np.dtype[Any]) -> tuple[Any, Any]:
        self._with_cupy = is_cupy(keys)
        keys, values = self._take("keys", keys, self.key_dtype), self._take("values", values, value_dtype)
        if keys.shape != values.shape:
            raise ValueError(f"keys have shape {keys.shape} and values {values.shape}: give one value for each key")
        return keys, values

    def _insert(self, keys: Any, values: Any) -> None:
        n, table = keys.size, self._table
        if self._most_keys + n <= self.capacity or len(self) + n <= self.capacity:
            table.insert(keys, values)
            self._most_keys += n
            return
        # Some of the batch may be duplicates, so only trying can tell whether it fits.
        before, added = self._most_keys, self._xp.empty(n, bool)
        table.run("insert_undoably", n, keys, values, np.int64(n), np.uint64(self.capacity), added)
        if len(self) > self.capacity or table.counter(REFUSED):
            table.clear_counter(REFUSED)
            self._erase(keys, added)
            self._most_keys = before
            raise TableFullError(
                f"the table holds {before} keys and has room for {self.capacity}, which this batch of {n} would "
                "pass. Nothing was inserted: make a larger table."
            )

    def _all(self, value_dtype: Any) -> tuple[Any, Any]:
        size = HashTable.__len__(self)
        keys = self._xp.empty(size, self.key_dtype)
        values = NULL if value_dtype is None else self._xp.empty(size, value_dtype)
        self._table.clear_counter(ROWS)
        self._table.run("retrieve_all", self._table.slots.size // 8, keys, values)
        return keys, values

    def _erase(self, keys: Any, only: Any = NULL) -> None:
        self._table.set_state(erased=True)
        self._table.run("erase", keys.size, keys, np.int64(keys.size), only)
        self._erasures += keys.size
        # Erasing clears no overflow bits, so searches lengthen until the table is built afresh.
        if self._erasures > min(self._table.spare_slots, self.capacity // 2):
            with suppress(MemoryError):  # the old table is slower, but right
                value_bytes, fresh = self._table.layout.value_bytes, Table(*self._recipe)
                fresh.insert(*self._all(f"u{value_bytes}" if value_bytes else None))
                self._table, self._erasures = fresh, 0

    def _find(self, keys: Any, value_dtype: Any) -> tuple[Any, Any]:
        keys = self._take("keys", keys, self.key_dtype)
        values = NULL if value_dtype is None else self._xp.empty(keys.shape, value_dtype)
        found = self._xp.empty(keys.shape, bool)
        threads = keys.size * self._table.layout.lanes
        self._table.run("find", threads, keys, np.int64(keys.size), values, found, thread_each=True)
        return values, found

    def contains(self, keys: Any) -> Any:
        """For each key, whether it is in the table."""
        return self._give(is_cupy(keys), self._find(keys, None)[1])

    def __contains__(self, key: int) -> bool:
        return bool(self.contains([key])[0])

    def erase(self, keys: Any) -> None:
        """Remove the keys that are present."""
        self._erase(self._take("keys", keys, self.key_dtype))

    def probe_lengths(self, keys: Any) -> Any:
        """For each key, the buckets that a search reads, up to 255."""
        held = self._take("keys", keys, self.key_dtype)
        found, lengths = self._xp.empty(held.shape, bool), self._xp.empty(held.shape, np.uint8)
        self._table.run(
            "probe_lengths", held.size * self._table.layout.lanes, held, np.int64(held.size), found, lengths
        )
        return self._give(is_cupy(keys), lengths)


class HashSet(HashTable):
    """A set with room for `capacity` keys."""

    def __init__(
        self, capacity: int, key_dtype: Any = "int32", *, load_factor: float = 0.5, wave_size: int | None = None
    ) -> None:
        super().__init__(capacity, key_dtype, 0, load_factor, wave_size)

    def insert(self, keys: Any) -> None:
        """Add keys. If they do not all fit, it raises `TableFullError` and adds none."""
        self._with_cupy = is_cupy(keys)
        self._insert(self._take("keys", keys, self.key_dtype), NULL)

    def retrieve_all(self) -> Any:
        """Every key, in no order, in the kind of array last inserted."""
        return self._give(self._with_cupy, self._all(None)[0])


class HashMap(HashTable):
    """A map with room for `capacity` keys. At capacity, keys and values are `load_factor` of its memory."""

    def __init__(
        self,
        capacity: int,
        key_dtype: Any = "int32",
        value_dtype: Any = "int32",
        *,
        load_factor: float = 0.5,
        wave_size: int | None = None,
    ) -> None:
        self.value_dtype = integer_dtype("value_dtype", value_dtype)
        super().__init__(capacity, key_dtype, self.value_dtype.itemsize, load_factor, wave_size)

    def insert(self, keys: Any, values: Any) -> None:
        """Add pairs. A key that is present keeps its value; among a batch's duplicates any one may win.

        If they do not all fit, it raises `TableFullError` and adds none.
        """
        self._insert(*self._pairs(keys, values, self.value_dtype))

    def find(self, keys: Any) -> tuple[Any, Any]:
        """Each key's value, or 0, and whether it was found."""
        values, found = self._find(keys, self.value_dtype)
        return self._give(is_cupy(keys), values), self._give(is_cupy(keys), found)

    def retrieve_all(self) -> tuple[Any, Any]:
        """Every key and its value, in no order, in the kind of array last inserted."""
        keys, values = self._all(self.value_dtype)
        return self._give(self._with_cupy, keys), self._give(self._with_cupy, values)
