import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from toolkit.experiment.suggest import launch_for


@given(st.integers(0, 10**11), st.sampled_from(tk.devices()), st.integers(1, 128), st.integers(0, 2**16))
def test_a_suggestion_fits_and_has_no_idle_block(items, name, registers, lds):
    resident = {size: tk.occupancy(name, size, registers).blocks_per_cu for size in (64, 128, 256, 512, 1024)}
    blocks, size = launch_for(items, tk.spec(name).compute_units, {k: v for k, v in resident.items() if v}, lds)
    assert resident[size] > 0
    assert 0 <= (blocks - 1) * size < max(items, 1)


def test_suggestions_run_right_and_keep_given_knobs(saxpy):
    job = saxpy(100_003)
    assert tk.measure(job, **tk.suggest(job)).status == "ok"
    knobs = tk.suggest(job := tk.reduction(50_000), wave_size=64)
    assert tk.measure(job, **knobs)[["status", "wave_size"]].tolist() == ["ok", 64]
    with pytest.raises(ValueError, match="launch already"):
        tk.suggest(tk.scheduler(n=4))


def test_a_kernel_that_does_not_stride_gets_a_covering_grid():
    source = (
        'extern "C" __global__ void k(int* y, int n) '
        "{ int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] = 1; }"
    )
    job = tk.Workload(source, "k", {"y": np.zeros(10**6, "i"), "n": 10**6}, size=10**6, expect={"y": 1})
    assert tk.measure(job, **tk.suggest(job)).status == "ok"


@pytest.mark.parametrize(
    ("items_per_cu", "shared_bytes", "blocks_per_cu", "block_size"),
    [
        (64**2, 0, 4, 256),  # 16 threads for each root of the items
        (64**2, 128, 1, 1024),  # as many for a scalar reduction, in one block
        (64**2, 2048, 1, 512),  # half as many where each thread has more to combine
        (64**2, 2**15, 1, 512),  # and no fewer than that
        (123**2, 128, 2, 1024),  # a mid-sized reduction already fills the CU
        (2**20, 0, 64, 256),  # eight rounds of a full CU
        (2**20, 2048, 2, 1024),  # one round, of the largest blocks
    ],
)
def test_the_grid_follows_the_items_and_what_a_block_combines(items_per_cu, shared_bytes, blocks_per_cu, block_size):
    resident = {size: 2048 // size for size in (64, 128, 256, 512, 1024)}
    assert launch_for(100 * items_per_cu, 100, resident, shared_bytes) == (100 * blocks_per_cu, block_size)


@pytest.mark.parametrize("shape", ["scalar reduction", "large reduction"])
@pytest.mark.parametrize("items", [10**5, 10**6])
def test_a_mid_sized_reduction_is_near_the_recorded_best(shape, items):
    rows = tk.recorded("openmp", "H100").query("shape == @shape and items == @items and wave_size == 32")
    resident = rows[rows.block_size >= 64].groupby("block_size").resident_blocks_per_cu.max().to_dict()
    launch = launch_for(items, rows.compute_units.max(), resident, rows.shared_bytes.max())
    assert rows.set_index(["blocks", "block_size"]).time_us[launch] <= 1.03 * rows.time_us.min()
