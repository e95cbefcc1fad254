"""The default tolerance, on arrays of mixed scales. It is tried on the host, and through a kernel at the end."""

import ml_dtypes
import numpy as np
import pytest

import toolkit as tk
from toolkit.worker.data.comparison import agree, parts_for
from toolkit.worker.data.layout import Layout

SHAPES = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "uniform": lambda rng, n: rng.random(n),
    "narrow": lambda rng, n: 1 + rng.random(n),
    "constant": lambda rng, n: -np.ones(n),
}


def passes(got, want):
    layout = Layout(want.shape, want.dtype)
    parts = parts_for(layout.filled(want), layout, None, None)
    return agree(layout.filled(got.astype(want.dtype)), layout.filled(want), layout, parts)


def mixed(rng, decades, least_apart):
    """Two or three groups, shuffled together, and for each value whether its size is ordinary for its group."""
    count = rng.integers(2, 4)
    while np.diff(powers := np.sort(rng.uniform(*decades, count))).min() < least_apart:
        pass
    groups = [SHAPES[rng.choice(list(SHAPES))](rng, int(10 ** rng.uniform(1.7, 3.5))) * 10**power for power in powers]
    ordinary = [np.abs(group) >= np.median(np.abs(group)) for group in groups]
    order = rng.permutation(sum(map(len, groups)))
    return np.concatenate(groups)[order], np.concatenate(ordinary)[order]


@pytest.mark.parametrize(
    ("dtype", "error", "decades", "least_apart"),
    [
        (np.float32, 0.01, (-12, 12), 0),
        (np.float32, 0.01, (-2, 3), 0),
        (np.float64, 0.01, (-30, 30), 0),
        (np.float16, 0.05, (-3.5, 4), 3),
        (ml_dtypes.bfloat16, 0.05, (-12, 12), 3),
    ],
)
def test_no_planted_error_passes(dtype, error, decades, least_apart, rng):
    for _ in range(150):
        values, ordinary = mixed(rng, decades, least_apart)
        want = values.astype(dtype)
        assert passes(want, want)
        smallest_first = np.flatnonzero(ordinary)[np.argsort(np.abs(values[ordinary]))]
        for at in (smallest_first[0], rng.choice(smallest_first)):
            got = want.astype(float)
            got[at] *= 1 + error * rng.choice([-1, 1])
            assert not passes(got, want), (values[at], len(values))


@pytest.mark.parametrize(
    ("want", "got"),
    [
        ([2e6, 0.25], [2e6, 40]),
        ([1000, 0.25], [1000, 0.2525]),
        ([-1e9] * 5000 + [0.1], [-1e9] * 5000 + [0.101]),
        ([-1e9, -1e9, 0, 0], [-1e9, -1e9, 0, 0.01]),
        ([3e38] * 9 + [0.5, 0], [3e38] * 9 + [0.5, 0.01]),
        ([np.inf, np.nan, 1e7, 1], [np.inf, np.nan, 1e7, 1.01]),
    ],
)
def test_a_mask_or_a_sentinel_loosens_nothing_else(want, got):
    assert not passes(np.array(got), np.array(want, np.float32))


def test_rows_of_every_scale_are_each_judged_by_their_own(rng):
    want = (rng.standard_normal((13, 200)) * 10.0 ** np.arange(-6, 7)[:, None]).astype(np.float32)
    for row in range(13):
        got = want.copy()
        got[row, np.abs(want[row]).argmax()] *= 1.01
        assert not passes(got, want)


def test_a_small_column_is_not_taken_for_the_tail_of_its_rows(rng):
    for _ in range(50):
        want = rng.standard_normal((64, 64), np.float32)
        want[:, 5] /= 10 ** rng.uniform(3, 8)
        got = want.copy()
        got[np.argsort(np.abs(want[:, 5]))[40], 5] *= 1.01
        assert not passes(got, want)


def test_small_values_scattered_in_a_matrix_are_a_group(rng):
    is_small = rng.random((64, 64)) < 0.05
    want = (rng.standard_normal((64, 64)) * np.where(is_small, 1, 1e6)).astype(np.float32)
    for at in np.argwhere(is_small & (np.abs(want) > 0.5))[:20]:
        got = want.copy()
        got[*at] *= 1.01
        assert not passes(got, want)


def product_in_float32(a, b):
    return np.cumsum(a[:, :, None] * b, axis=1, dtype=np.float32)[:, -1]


@pytest.mark.parametrize("kind", ["normal", "steps", "one large column", "large rows", "relu", "masked"])
def test_sums_that_cancel_pass(kind, rng):
    for _ in range(40):
        rows, columns = rng.integers(8, 70, 2)
        a, b = rng.standard_normal((rows, 256), np.float32), rng.standard_normal((256, columns), np.float32)
        if kind == "steps":
            a, b = np.sign(a) * np.float32(0.1), np.sign(b) * np.float32(0.3)
        b[:, 0] *= 10 ** rng.uniform(1, 6) if kind == "one large column" else 1
        a[::2] *= 10 ** rng.uniform(1, 6) if kind == "large rows" else 1
        got, want = product_in_float32(a, b), a @ b
        if kind == "relu":
            got, want = np.maximum(got, 0), np.maximum(want, 0)
        if kind == "masked":
            got, want = (np.where(np.tri(rows, columns), each, np.float32(-1e9)) for each in (got, want))
        assert passes(got, want)


@pytest.mark.parametrize("width", [0.5, 1, 2, 4])
@pytest.mark.parametrize("count", [100, 100_000])
def test_a_tail_that_fades_to_nothing_is_no_group_of_its_own(width, count, rng):
    def gelu(x):
        return x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))

    for x in (width * rng.standard_normal(count, np.float32), width * (4 * rng.random(count, np.float32) - 2)):
        assert passes(gelu(x), gelu(x.astype(float)).astype(np.float32))


def test_a_kernel_is_judged_the_same_way(rng):
    def status(got, want):
        source = "__global__ void k(float* y, const float* x) { y[threadIdx.x] = x[threadIdx.x]; }"
        args = {"y": np.ones(1000, np.float32), "x": got.astype(np.float32)}
        return tk.measure(tk.Workload(source, "k", args, size=1, expect={"y": want}), block_size=1000)

    want = np.where(rng.random(1000) < 0.6, -1e9, 0.1 + rng.random(1000) / 10)
    row = status(np.where(want < 0, want, 0), want)
    assert (row.status, f"({np.sum(want > 0)} of 1000 differ" in row.reason) == ("wrong", True)
    want = np.r_[1e6 * rng.standard_normal(500), rng.standard_normal(500) / 1e4]
    assert status(want + np.r_[np.full(500, 10), np.zeros(500)], want).status == "ok"
