"""A multimap: a hash table from each key to a chain of its values."""

from typing import Any

import numpy as np

from ..geometry.validate import whole
from .hash_map import HashTable, TableFullError, integer_dtype
from .hash_table import ROWS, Table
from .inputs import is_cupy


class HashMultimap(HashTable):
    """Room for `capacity` pairs, any number of which may share a key. `len` counts pairs."""

    def __init__(
        self,
        capacity: int,
        key_dtype: Any = "int32",
        value_dtype: Any = "int32",
        *,
        load_factor: float = 0.5,
        wave_size: int | None = None,
    ) -> None:
        if whole("capacity", capacity, 1) >= 2**32:
            raise ValueError(f"capacity={capacity} is above a multimap's limit of {2**32 - 1} pairs")
        self.value_dtype = integer_dtype("value_dtype", value_dtype)
        super().__init__(capacity, key_dtype, 4, load_factor, wave_size, self.value_dtype.itemsize)
        self._nodes = self._xp.empty((self.capacity, 2), self.value_dtype)
        self._nodes_used = 0  # erased ones included
        self._pairs_held: int | None = 0

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._nodes.nbytes

    def __len__(self) -> int:
        if self._pairs_held is None:
            self._pairs_held = self._count(self._all(None)[0], False)[1]
        return self._pairs_held

    def _append(self, keys: Any, values: Any) -> None:
        self._table.run(
            "append", keys.size, self._nodes, np.uint32(self._nodes_used), keys, values, np.int64(keys.size)
        )
        self._nodes_used += keys.size

    def insert(self, keys: Any, values: Any) -> None:
        """Add every pair. If they do not all fit, it raises `TableFullError` and adds none."""
        keys, values = self._pairs(keys, values, self.value_dtype)
        if self._nodes_used + keys.size > self.capacity:
            if len(self) + keys.size > self.capacity:
                raise TableFullError(
                    f"the multimap holds {len(self)} pairs and has room for {self.capacity}, which this batch of "
                    f"{keys.size} would pass. Nothing was inserted: make a larger table."
                )
            held = self._retrieve(self._all(None)[0], False)[:2]
            self._table, self._nodes_used, self._erasures = Table(*self._recipe), 0, 0
            self._append(*held)
        self._append(keys, values)
        self._pairs_held = None if self._pairs_held is None else self._pairs_held + keys.size

    def erase(self, keys: Any) -> None:
        """Remove every pair with one of these keys."""
        super().erase(keys)
        self._pairs_held = None

    def _count(self, keys: Any, outer: bool) -> tuple[Any, int]:
        counts = self._xp.empty(keys.shape, np.int64)
        self._table.clear_counter(ROWS)
        self._table.run("count_matches", keys.size, self._nodes, keys, np.int64(keys.size), np.bool_(outer), counts)
        return counts, self._table.counter(ROWS)

    def count(self, keys: Any, outer: bool = False) -> Any:
        """The rows that `retrieve` gives for each key."""
        return self._give(is_cupy(keys), self._count(self._take("keys", keys, self.key_dtype), outer)[0])

    def _retrieve(self, keys: Any, outer: bool) -> tuple[Any, ...]:
        size = self._count(keys, outer)[1]
        rows = tuple(self._xp.empty(size, dtype) for dtype in (self.key_dtype, self.value_dtype, bool))
        self._table.clear_counter(ROWS)
        self._table.run(
            "retrieve", keys.size, self._nodes, keys, np.int64(keys.size), np.bool_(outer), *rows, np.int64(size)
        )
        return rows

    def retrieve(self, keys: Any, outer: bool = False) -> tuple[Any, ...]:
        """A row for each match, in no order, as `(keys, values)`.

        With `outer`, a key with no match gets one row with value 0, and a third array says which were found.
        """
        rows = self._retrieve(self._take("keys", keys, self.key_dtype), outer)
        return tuple(self._give(is_cupy(keys), column) for column in rows[: 2 + bool(outer)])

    def retrieve_all(self) -> tuple[Any, ...]:
        """Every pair, in no order, in the kind of array last inserted."""
        return tuple(self._give(self._with_cupy, column) for column in self._retrieve(self._all(None)[0], False)[:2])
