"""Batches that are sorted by region first, in tables that are laid out as large ones are."""

import numpy as np
import pytest

import toolkit as tk
from toolkit.arrays import hash_map, hash_table
from toolkit.studies.hashing.study import distinct_keys


@pytest.fixture(autouse=True)
def _every_table_is_large(monkeypatch):
    for module in (hash_map, hash_table):
        monkeypatch.setattr(module, "BULK_TABLE_BYTES", 0)


@pytest.mark.parametrize(
    ("dtype", "load", "wave_size"), [("int32", 0.5, 32), ("int32", 0.95, 64), ("int64", 0.9, 32), ("int64", 0.5, 64)]
)
@pytest.mark.parametrize("kind", ["random", "duplicates", "one region"])
def test_bulk_insert_and_erase(dtype, load, wave_size, kind, backend, rng, launched):
    n = 70_000
    table = tk.HashMap(n + 100, dtype, dtype, load_factor=load, wave_size=wave_size)
    keys = rng.integers(-(2**31), 2**31, 10**6)
    if kind == "duplicates":
        keys = np.where(keys % 2, keys % 5 - 2, keys)
    if kind == "one region":  # more keys than fit there, so that some must probe beyond it
        mixed = keys.astype(f"u{np.dtype(dtype).itemsize}").astype(np.uint64)
        mixed = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15
        crowded = keys[(mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93 < 2**64 // 150]
        keys = np.r_[crowded, keys]
    keys = keys[:n].astype(dtype)
    table.insert(keys[-100:], np.zeros(100, dtype))
    table.insert(backend.xp.asarray(keys), backend.xp.asarray(~keys))
    assert "build_regions" in launched
    values, found = table.find(keys)
    assert found.all()
    np.testing.assert_array_equal(values, np.where(np.isin(keys, keys[-100:]), 0, ~keys))
    assert len(table) == len(np.unique(keys))
    np.testing.assert_array_equal(table.contains(keys ^ 4096), np.isin(keys ^ 4096, keys))

    gone = np.r_[keys[: n // 3], keys[:5000], keys[:5000] ^ 4096]
    table.erase(gone)
    assert launched[-1] == "erase_by_region"
    np.testing.assert_array_equal(table.contains(keys), ~np.isin(keys, gone))
    assert len(table) == len(np.setdiff1d(keys, gone))
    # All bits set is a value that an insert takes to be in a free slot already.
    table.insert(keys[:1000], np.full(1000, -1))
    assert set(table.find(keys[:1000])[0]) == {-1}


def test_bulk_inserts_into_a_crowded_table_keep_searches_short_and_keys_single():
    table, keys = tk.HashMap(110_000, "uint32", "uint32", load_factor=0.95), distinct_keys(0, 104_000)
    table.insert(keys[:1000], keys[:1000])
    table.insert(keys[:90_000], keys[:90_000])
    assert table.probe_lengths(keys[:90_000]).mean() < 1.08
    table.insert(keys[86_000:], keys[86_000:])
    np.testing.assert_array_equal(np.sort(table.retrieve_all()[0]), np.sort(keys))
    np.testing.assert_array_equal(table.find(keys)[0], keys)


def test_a_small_batch_finds_the_keys_that_a_bulk_insert_left():
    table, keys = tk.HashMap(20_000, "uint32", "uint32"), distinct_keys(0, 12_000)
    table.insert(keys, keys)
    table.insert(keys[:1000], ~keys[:1000])
    assert len(table) == keys.size
    np.testing.assert_array_equal(table.find(keys)[0], keys)


@pytest.mark.parametrize(("dtype", "load", "wave_size"), [("int32", 0.5, 64), ("int64", 0.9, 32), ("int64", 0.5, 64)])
def test_a_set_behaves_as_a_set_under_small_and_large_batches(dtype, load, wave_size, rng, launched):
    table, model = tk.HashSet(12_000, dtype, load_factor=load, wave_size=wave_size), set()
    for size in rng.choice([300, 6000], 10):
        added, gone = rng.integers(-1, 11_999, (2, size))
        table.insert(added)
        table.insert(added[:200])
        table.erase(gone)
        model = (model | set(added.tolist())) - set(gone.tolist())
        assert sorted(table.retrieve_all().tolist()) == sorted(model)
    assert {"build_regions", "erase_by_region", "insert", "erase"} <= set(launched)


def test_with_no_memory_to_sort_in_the_ordinary_path_is_taken(monkeypatch, launched):
    def no_memory(*_):
        raise MemoryError

    monkeypatch.setattr(hash_table.Table, "_bins", no_memory)
    table, keys = tk.HashMap(9000, "uint32", "uint32"), distinct_keys(0, 9000)
    table.insert(keys, keys)
    table.erase(keys[1000:])
    assert launched == ["insert", "erase"]
    np.testing.assert_array_equal(np.sort(table.retrieve_all()[1]), np.sort(keys[:1000]))
