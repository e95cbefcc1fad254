from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolkit as tk
from toolkit.arrays import hash_table
from toolkit.studies.hashing.study import distinct_keys

both_waves = pytest.mark.parametrize("wave_size", [32, 64])


def universe(dtype):
    """Few enough keys that they recur, and all that a sentinel might be."""
    limits = np.iinfo(dtype)
    awkward = [0, limits.min, limits.max, limits.max - 1, *([-1, -2] if limits.min else [])]
    return sorted({*awkward, *range(1, 150), *(i << 20 for i in range(60))})


def operations(dtype):
    keys = st.lists(st.sampled_from(universe(dtype)), max_size=90)
    return st.lists(st.tuples(st.sampled_from(["insert", "insert", "erase"]), keys), max_size=12)


@both_waves
@pytest.mark.parametrize(
    ("key_dtype", "value_dtype", "load"), [("int32", "int32", 0.95), ("int64", "uint32", 0.5), ("uint32", "int64", 0.9)]
)
@settings(max_examples=15)
@given(st.data())
def test_a_map_behaves_as_a_dict(key_dtype, value_dtype, load, wave_size, data):
    table, model = tk.HashMap(70, key_dtype, value_dtype, load_factor=load, wave_size=wave_size), {}
    every = universe(key_dtype)
    for step, (operation, keys) in enumerate(data.draw(operations(key_dtype))):
        values = [int(np.array(key % 7 - step).astype(value_dtype)) for key in keys]
        if operation == "erase":
            table.erase(keys)
            model = {key: value for key, value in model.items() if key not in keys}
        elif len({*model, *keys}) > 70:
            with pytest.raises(tk.TableFullError, match="Nothing was inserted"):
                table.insert(keys, values)
        else:
            table.insert(keys, values)
            for key, value in zip(keys, values, strict=True):
                model.setdefault(key, value)
        found_values, found = table.find(every)
        assert found.tolist() == [key in model for key in every]
        assert found_values.tolist() == [model.get(key, 0) for key in every]
        assert sorted(zip(*(column.tolist() for column in table.retrieve_all()), strict=True)) == sorted(model.items())
        assert len(table) == len(model)


@both_waves
@pytest.mark.parametrize("dtype", ["int32", "uint64"])
@settings(max_examples=10)
@given(st.data())
def test_a_set_behaves_as_a_set(dtype, wave_size, data):
    table, model = tk.HashSet(220, dtype, load_factor=0.95, wave_size=wave_size), set()
    for operation, keys in data.draw(operations(dtype)):
        getattr(table, operation)(np.array(keys, dtype))
        model = model | set(keys) if operation == "insert" else model - set(keys)
        assert sorted(table.retrieve_all().tolist()) == sorted(model)
        assert table.contains(keys).tolist() == [operation == "insert"] * len(keys)


@both_waves
@pytest.mark.parametrize("dtype", ["int32", "int64"])
@settings(max_examples=10)
@given(st.data())
def test_a_multimap_behaves_as_a_list_of_pairs(dtype, wave_size, data):
    table, model = tk.HashMultimap(120, dtype, dtype, wave_size=wave_size), []
    every = universe(dtype) * 2

    def rows(columns):
        return Counter(zip(*(column.tolist() for column in columns), strict=True))

    for operation, keys in data.draw(operations(dtype)):
        values = list(range(-1, len(keys) - 1))
        if operation == "erase":
            table.erase(keys)
            model = [pair for pair in model if pair[0] not in keys]
        elif len(model) + len(keys) > 120:
            with pytest.raises(tk.TableFullError):
                table.insert(keys, values)
        else:
            table.insert(keys, values)
            model += zip(keys, values, strict=True)
        counts = Counter(key for key, _ in model)
        unmatched = [(key, 0, False) for key in every if key not in counts]
        assert (len(table), rows(table.retrieve_all())) == (len(model), Counter(model))
        assert table.count(every).tolist() == [counts[key] for key in every]
        assert table.count(every, outer=True).tolist() == [counts[key] or 1 for key in every]
        assert rows(table.retrieve(every)) == Counter(model * 2)
        assert rows(table.retrieve(every, outer=True)) == Counter([(*pair, True) for pair in model * 2] + unmatched)


@both_waves
def test_one_key_with_thousands_of_values(wave_size):
    table = tk.HashMultimap(5000, wave_size=wave_size)
    table.insert(np.full(5000, -1), np.arange(5000))
    assert sorted(table.retrieve([-1, 3])[1].tolist()) == list(range(5000))


@pytest.mark.parametrize(("dtype", "load", "wave_size"), [("int32", 0.5, 32), ("int32", 0.95, 64), ("int64", 0.9, 32)])
@pytest.mark.parametrize("kind", ["random", "duplicates", "one region"])
def test_bulk_insert(dtype, load, wave_size, kind, backend, rng, monkeypatch):
    monkeypatch.setattr(hash_table, "BULK_TABLE_BYTES", 0)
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
    launched = []
    kernel = hash_table.Table._kernel
    monkeypatch.setattr(hash_table.Table, "_kernel", lambda self, name: (launched.append(name), kernel(self, name))[1])
    table.insert(keys[-100:], np.zeros(100, dtype))
    table.insert(backend.xp.asarray(keys), backend.xp.asarray(~keys))
    assert "build_regions" in launched
    values, found = table.find(keys)
    assert found.all()
    np.testing.assert_array_equal(values, np.where(np.isin(keys, keys[-100:]), 0, ~keys))
    assert len(table) == len(np.unique(keys))
    np.testing.assert_array_equal(table.contains(keys ^ 4096), np.isin(keys ^ 4096, keys))


def test_bulk_inserts_into_a_crowded_table_keep_searches_short_and_keys_single(monkeypatch):
    monkeypatch.setattr(hash_table, "BULK_TABLE_BYTES", 0)
    table, keys = tk.HashMap(110_000, "uint32", "uint32", load_factor=0.95), distinct_keys(0, 104_000)
    table.insert(keys[:1000], keys[:1000])
    table.insert(keys[:90_000], keys[:90_000])
    assert table.probe_lengths(keys[:90_000]).mean() < 1.08
    table.insert(keys[86_000:], keys[86_000:])
    np.testing.assert_array_equal(np.sort(table.retrieve_all()[0]), np.sort(keys))
    np.testing.assert_array_equal(table.find(keys)[0], keys)


def test_a_small_batch_finds_the_keys_that_a_bulk_insert_left(monkeypatch):
    monkeypatch.setattr(hash_table, "BULK_TABLE_BYTES", 0)
    table, keys = tk.HashMap(20_000, "uint32", "uint32", load_factor=0.7), distinct_keys(0, 12_000)
    table.insert(keys, keys)
    table.insert(keys[:1000], ~keys[:1000])
    assert len(table) == keys.size
    np.testing.assert_array_equal(table.find(keys)[0], keys)


def test_a_batch_far_too_large_is_refused_and_one_of_duplicates_is_not():
    table = tk.HashMap(100)
    table.insert([-1, 5], [1, 2])
    with pytest.raises(tk.TableFullError, match="holds 2 keys and has room for 100"):
        table.insert(np.arange(20_000), np.arange(20_000))
    assert dict(zip(*table.retrieve_all(), strict=True)) == {-1: 1, 5: 2}
    table.insert(np.arange(20_000) % 99, np.full(20_000, 7))
    assert (len(table), 5 in table, 99 in table) == (100, True, False)


def test_churn_does_not_lengthen_searches():
    table = tk.HashSet(2000, load_factor=0.9)
    table.insert(np.arange(2000))
    for start in range(0, 20_000, 200):
        table.erase(np.arange(start, start + 200))
        table.insert(np.arange(start + 2000, start + 2200))
    assert table.probe_lengths(-np.arange(2, 2000)).mean() < 3


@pytest.mark.parametrize("load", [0.25, 0.5, 0.9])
def test_load_counts_all_the_memory(load):
    assert 8 * 10**5 / tk.HashMap(10**5, load_factor=load).nbytes == pytest.approx(load, rel=0.02)


@pytest.mark.parametrize(
    ("keys", "values", "error", "message"),
    [
        ([2**31], [1], ValueError, "keys hold 2147483648, outside int32"),
        ([2**70, -1], [1, 1], ValueError, "outside int32"),
        (np.array([1]), np.array([2**32 - 1], np.uint32), ValueError, "values hold 4294967295"),
        (np.array([1.0]), [1], TypeError, "not float64"),
        ([1.5], [1], TypeError, "must be integers"),
        ([1, 2], [1], ValueError, "one value for each key"),
    ],
)
def test_bad_input_raises_and_never_wraps(keys, values, error, message):
    table = tk.HashMap(10)
    with pytest.raises(error, match=message):
        table.insert(keys, values)
    assert len(table) == 0


@pytest.mark.parametrize(("value_dtype", "bytes_per_pair"), [("int32", 8), ("int64", 16)])
def test_a_multimaps_memory_is_a_map_of_its_keys_and_a_node_for_each_pair(value_dtype, bytes_per_pair):
    multimap = tk.HashMultimap(1000, "int32", value_dtype)
    assert multimap.nbytes == tk.HashMap(1000).nbytes + 1000 * bytes_per_pair


def test_a_table_prints_its_dtypes_and_capacity():
    where = f"capacity 9, on {tk.device().name}>"
    assert repr(tk.HashSet(9, "uint64")) == f"<HashSet of uint64 keys, {where}"
    assert repr(tk.HashMap(9, "int32", "int64")) == f"<HashMap of int32 keys and int64 values, {where}"
    assert repr(tk.HashMultimap(9)) == f"<HashMultimap of int32 keys and int32 values, {where}"
