from functools import reduce

import numpy as np
import pytest

import toolkit as tk
from toolkit.arrays.reduce_copy import OPERATIONS


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize(
    ("unroll", "op", "dtype", "sources", "destinations"),
    [(1, "sum", "f4", 2, 1), (4, "sum", "f4", 1, 1), (2, "min", "f8", 3, 2), (4, "max", "i1", 2, 2)],
)
def test_lengths_around_every_hunk_and_odd_offsets(backend, rng, wave_size, unroll, op, dtype, sources, destinations):
    per_pack = 16 // np.dtype(dtype).itemsize
    hunks = {wave_size * per_pack * packs // 2 for packs in (unroll, 2, 2 * unroll, 4 * unroll, 18 * unroll)}
    for n in sorted({0, 1, 10_003, *(edge + by for edge in (*hunks, per_pack, wave_size) for by in (-1, 0, 1))}):
        for offset in (0, 3):
            arrays = [(rng.standard_normal(n + offset) * 30).astype(dtype) for _ in range(sources)]
            outs = [backend.xp.zeros(n + 2 * per_pack, dtype) for _ in range(destinations)]
            tk.reduce_copy(
                [backend.xp.asarray(array)[offset:] for array in arrays],
                [out[per_pack:-per_pack] for out in outs],
                op=op,
                unroll=unroll,
                wave_size=wave_size,
            )
            for out in outs:
                np.testing.assert_array_equal(
                    backend.to_host(out), np.pad(reduce(OPERATIONS[op], arrays)[offset:], per_pack)
                )


def test_in_place_shifted_and_strided_destinations(backend, rng):
    host = rng.random(9000, np.float32)
    for make in (lambda x: (x[:4000], x[:4000]), lambda x: (x[:4000], x[4:4004]), lambda x: (x[:4000], x[:8000:2])):
        x, expected = backend.xp.array(host), host.copy()
        source, out = make(x)
        assert tk.reduce_copy([source, source], out=out) is out
        make(expected)[1][...] = 2 * make(host)[0]
        np.testing.assert_array_equal(backend.to_host(x), expected)


def test_device_arrays_in_any_order_with_and_without_out(backend, rng):
    host = rng.random((2, 30, 30), np.float32)
    a, b = backend.xp.asarray(host)
    for sources, expected in (([a, b], host[0] + host[1]), ([a, b.T], host[0] + host[1].T), ([a.T, b.T], sum(host).T)):
        out = backend.xp.empty_like(a)
        tk.reduce_copy(sources, out)
        np.testing.assert_array_equal(backend.to_host(out), expected)
        np.testing.assert_array_equal(backend.to_host(tk.reduce_copy(sources)), expected)


def test_device_arrays_that_differ_are_refused(backend):
    x = backend.xp.zeros(8, np.float32)
    for other, message in ((x[:7], "one shape"), (x.view(np.int32), "one dtype"), ([0.0] * 8, "all be NumPy")):
        with pytest.raises((TypeError, ValueError), match=message):
            tk.reduce_copy([x, other], x)
        with pytest.raises((TypeError, ValueError), match=message):
            tk.reduce_copy([x], [other])


def test_numpy_in_gives_numpy_out_and_nan_wins():
    a, b = np.array([[1, np.nan, 3]]), np.array([[np.nan, 2, 0]])
    for op, function in OPERATIONS.items():
        np.testing.assert_array_equal(tk.reduce_copy([a, b], op=op), function(a, b), strict=True)


@pytest.mark.parametrize(
    ("sources", "more", "message"),
    [
        ([np.ones(2), np.ones(3)], {}, "one shape"),
        ([np.ones(2)], {"out": np.ones(2, "f")}, "one dtype"),
        ([np.ones(2, complex)], {}, "not complex128"),
        ([np.ones(2)], {"op": "mean"}, "'mean' is not one of"),
        ([np.ones(2)] * 17, {}, "the limit is 16"),
        (np.ones(2), {}, "must be a list"),
    ],
)
def test_bad_input(sources, more, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tk.reduce_copy(sources, **more)


def test_the_study_with_few_channels_and_many():
    table = tk.sweep(tk.rccl_reduce_copy(3, 2, "max"), UNROLL=[1, 4], channels=[1, 20], message_kib=37, wave_size=...)
    assert set(table.status) == {"ok"}
    np.testing.assert_allclose(table.gb_per_s, 5 * 37 * 1024e-3 / table.time_us)
