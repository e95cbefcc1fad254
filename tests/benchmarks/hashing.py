"""`HashMap` through its public calls, in billions of keys a second. cuCollections' rates are recorded ones."""

from functools import partial
from statistics import median

import toolkit as tk
from toolkit.studies.hashing.study import distinct_keys

from .common import call_us, device_us, report, timer

# Keys and load: the goals for insert, hit and miss, then cuCollections (October 2024) as recorded on an H100.
CASES = {
    (10**8, 0.5): ((22, 26, 26), (11.0, 24.5, 24.2)),
    (10**8, 0.9): ((16, 24, 15), (7.8, 12.9, 1.9)),
    (10**6, 0.5): ((30, 70, 56), (20.8, 35.4, 27.9)),
    (10**6, 0.9): ((14.4, 23.3, 15.0),) * 2,
}


def rates(keys, absent, load):
    """Scratch work is timed, and making the empty table is not."""
    tables = []

    def make():
        tables[:] = [tk.HashMap(keys.size, keys.dtype, keys.dtype, load_factor=load)]

    make()
    tables[0].insert(keys, keys)
    insert_us = median(timer().sample(make, lambda: tables[0].insert(keys, keys), 1)[0] for _ in range(7))
    values, found = tables[0].find(keys)
    assert found.all()
    assert (values == keys).all()
    return [
        keys.size / time_us / 1e3
        for time_us in (insert_us, *(device_us(partial(tables[0].find, q), samples=7) for q in (keys, absent)))
    ]


def main():
    import cupy

    operations, measured = ("insert", "hit", "miss"), {}
    for (n, load), (goals, recorded) in CASES.items():
        measured[n, load] = rates(distinct_keys(0, n, cupy), distinct_keys(n, n, cupy), load)
        for name, rate, goal, peer in zip(operations, measured[n, load], goals, recorded, strict=True):
            report(f"{n:.0e} keys, load {load}, {name}", rate, "G/s", at_least=goal, cuCollections=peer)
    n = 10**8
    patterns = {
        "64-bit keys": lambda start: distinct_keys(start, n, cupy).astype("u8") * cupy.uint64(0x9E3779B97F4A7C15),
        "sequential keys": lambda start: cupy.arange(start, start + n, dtype="u4"),
        "multiples of 2^20 (64-bit)": lambda start: cupy.arange(start, start + n, dtype="u8") << cupy.uint64(20),
        "1000 distinct keys": lambda start: distinct_keys(0, n, cupy) % cupy.uint32(1000) + cupy.uint32(start),
        "one key": lambda start: cupy.full(n, start, "u4"),
    }
    for pattern, make in patterns.items():
        found = rates(make(0), make(n), 0.5)
        slowdown = max(usual / rate for usual, rate in zip(measured[n, 0.5], found, strict=True))
        report(f"{pattern}, worst slowdown", slowdown, "x", 3, **dict(zip(operations, found, strict=True)))
    table, wait = tk.HashMap(10**7, "u4", "u4"), cupy.cuda.get_current_stream().synchronize
    batches = iter(distinct_keys(0, 10**6, cupy).reshape(-1, 1000))
    keys = distinct_keys(0, 1000, cupy)
    report("insert 1000 and wait", call_us(lambda: (table.insert(next(batches), keys), wait()), 200), "µs", 50)
    report("find 1000 and wait", call_us(lambda: (table.find(keys), wait())), "µs", 50)
