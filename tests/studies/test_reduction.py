import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize("n", [0, 1, 3, 63, 65, 2047, 32769, 300_007])
def test_floats_match_numpy_and_repeat_exactly(n, wave_size, rng):
    x = rng.random(n, np.float32)
    total = tk.reduce_sum(x, wave_size=wave_size)
    assert type(total) is np.float32
    assert total == pytest.approx(x.sum(dtype=np.float64), rel=1e-6)
    assert {tk.reduce_sum(x, wave_size=wave_size) for _ in range(3)} == {total}


@pytest.mark.parametrize("dtype", list("?bhilBHILefdFD"))
def test_every_dtype_gives_numpys_result(dtype, rng):
    x = rng.integers(-3 if dtype != "e" else 0, 200 if dtype != "e" else 2, (37, 41)).astype(dtype)
    x = x + 1j * x[::-1] if dtype in "FD" else x
    total = tk.reduce_sum(x.T)
    assert (total, total.dtype) == (x.sum(), x.sum().dtype)


@given(st.integers(0, 200_000), st.integers(0, 16), st.sampled_from([32, 64]))
def test_any_length_at_any_offset_on_the_device(backend, n, offset, wave_size):
    x = np.random.default_rng(n).integers(-128, 128, n + offset, np.int8)
    assert int(tk.reduce_sum(backend.xp.asarray(x)[offset:], wave_size=wave_size)) == x[offset:].sum()


def test_what_cannot_be_summed_is_refused():
    for bad in (np.array(["a"]), np.ma.array([1, 2], mask=[0, 1])):
        with pytest.raises(TypeError):
            tk.reduce_sum(bad)


@pytest.mark.gpu
def test_cupy_arrays_stay_on_their_streams():
    import cupy

    totals = []
    for value in range(1, 5):
        with cupy.cuda.Stream(non_blocking=True):
            totals += [tk.reduce_sum(cupy.full(2**24, value, "i")[::2]) for _ in range(5)]
    cupy.cuda.Device().synchronize()
    assert all(isinstance(total, cupy.ndarray) for total in totals)
    assert [int(total) for total in totals] == [value * 2**23 for value in range(1, 5) for _ in range(5)]
    assert int(tk.reduce_sum(cupy.ones(2**31 + 9, "b"))) == 2**31 + 9


def test_the_study_is_right_at_both_ends_of_every_slider():
    table = tk.sweep(tk.reduction(10_007), blocks_per_cu=[1, 32], block_size=[64, 1024], wave_size=...)
    too_wide = (table.wave_mode == "paired") & (table.block_size == 1024)
    assert table.status.tolist() == np.where(too_wide, "infeasible", "ok").tolist()
