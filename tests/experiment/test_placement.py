"""Watching real launches, on whatever device is here."""

import numpy as np
import pytest

import toolkit as tk
from toolkit.experiment.placing import placement
from toolkit.experiment.placing.hardware_ids import cu_columns

pytestmark = pytest.mark.filterwarnings("ignore:watching changed")

WHOLE_FILE = """
#define records 1
namespace app {
template <class T, int N>
__global__ void __launch_bounds__(128) fill(T* y, int limit) {
  __shared__ T own[N];
  const int thread = threadIdx.x + blockDim.x * threadIdx.y, block = blockIdx.x + gridDim.x * blockIdx.y;
  own[thread] = block;
  __syncthreads();
  if (thread >= limit) return;
  y[block * limit + thread] = own[N - 1 - thread] + records;
}
}"""


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize("blocks", [1, 37])
def test_each_block_has_a_cu_and_its_times(blocks, wave_size):
    table = tk.placement(tk.reduction(10_007), blocks=blocks, block_size=128, wave_size=wave_size)
    assert list(table)[:4] == ["block", "cu", "start_us", "end_us"]
    assert table.block.tolist() == list(range(blocks))
    assert table.cu.between(0, tk.device().compute_units - 1).all()
    assert table.start_us.min() == 0
    lives_us = table.end_us - table.start_us
    assert (lives_us > 0).all()
    assert table.wave_us.between(lives_us * 0.999, lives_us * 4.001).all()
    assert sum(table.attrs["cu_blocks"]) == blocks
    assert table.attrs["origin"].startswith("Emulated" if tk.device().vendor == "emulator" else "Measured on")


def test_a_template_in_two_dimensions_with_early_returns_needs_no_edit():
    want = np.repeat(np.arange(15) + 1, 9)
    launch = tk.Launch("app::fill<int, 100>", blocks=(5, 3), block_size=(20, 5))
    table = tk.placement(tk.Workload(WHOLE_FILE, launch, {"y": tk.Scratch(135, "i"), "limit": 9}, expect={"y": want}))
    assert table.block.tolist() == list(range(15))
    assert (table.end_us > table.start_us).all()


def test_with_no_reference_the_covering_launch_stays_out_of_the_log(saxpy):
    assert tk.placement(saxpy(expect=None), blocks=3, block_size=64).block.tolist() == [0, 1, 2]


def test_one_launch_of_several_is_watched_even_of_the_same_kernel():
    source = "__global__ void add(int* y) { if (threadIdx.x == 0) atomicAdd(y, 1); }"
    launches = [tk.Launch("add", blocks=blocks, block_size=64) for blocks in (2, 7, 3)]
    job = tk.Workload(source, launches, {"y": tk.Scratch(1, "i")}, expect={"y": 12})
    assert [len(tk.placement(job, launch)) for launch in range(3)] == [2, 7, 3]
    with pytest.raises(ValueError, match="numbered 0 to 2"):
        tk.placement(job, 3)


def test_a_huge_grid_is_sampled_within_the_limit(saxpy, monkeypatch):
    monkeypatch.setattr(placement, "MOST_LOG_BYTES", 50 * 32)
    table = tk.placement(saxpy(), blocks=395, block_size=32)
    assert (table.attrs["every"], table.attrs["blocks"]) == (8, 395)
    assert (table.block // 8).tolist() == list(range(len(table)))
    assert len(table) in (49, 50)
    assert (table.block % 8).nunique() > 4
    assert "by one block in 8" in tk.placement_chart(table).to_json()


def test_what_cannot_be_watched_says_why(saxpy):
    with pytest.raises(RuntimeError, match="saxpy is wrong"):
        tk.placement(saxpy(args={"a": 2.0}))
    with pytest.raises(TypeError, match=r"needs a tk\.Workload"):
        tk.placement(tk.Program(["true"]))
    with pytest.raises(ValueError, match="the whole table"):
        tk.placement_chart(tk.placement(saxpy(), blocks=4).head(2))


def test_it_says_when_watching_changed_the_kernel():
    fits = [tk.occupancy("H100", 256, registers) for registers in (32, 34)]
    assert placement._changes({"time_us": 100}, {"time_us": 103}, fits[:1] * 2, "CU") == ("", False)
    slower = "watching changed the time from 100.0 to 110.0 µs"
    assert placement._changes({"time_us": 100}, {"time_us": 110}, fits[:1] * 2, "CU") == (slower, False)
    fewer = "watching changed the blocks that fit on a CU from 8 to 6"
    assert placement._changes({"time_us": 100}, {"time_us": 100}, fits, "CU") == (fewer, True)


@pytest.mark.parametrize(
    ("name", "cu_mode", "places", "expected"),
    [
        # The wave's slot and queue, in the other bits, must not make another CU.
        ("MI300X", False, [1 << 32 | 0x100, 0x4100, 0x100, 0x7000103], {"cu": [2, 1, 0, 0], "xcd": [1, 0, 0, 0]}),
        ("MI210", False, [0x8100, 0x200, 0x100], {"cu": [2, 1, 0], "shader_engine": [4, 0, 0]}),
        ("gfx1100", False, [0x500, 0x400, 0x10400, 0x40000], {"cu": [0, 0, 1, 2], "shader_engine": [0, 0, 0, 1]}),
        ("gfx1201", True, [0x500, 0x400, 0x600], {"cu": [1, 0, 0]}),
        ("H100", False, [131, 0, 7], {"cu": [131, 0, 7]}),
    ],
)
def test_hardware_ids_become_cu_numbers(name, cu_mode, places, expected):
    columns = cu_columns(np.array(places), tk.spec(name), cu_mode)
    assert {name: columns[name].tolist() for name in expected} == expected


@pytest.mark.gpu
def test_a_large_grid_reaches_every_cu_and_fills_no_more_than_fits(saxpy):
    device = tk.device()
    table = tk.placement(saxpy(2048 * device.compute_units), block_size=256)
    assert table.cu.nunique() == len(table.attrs["cu_blocks"]) == device.multiprocessors
    assert 0 < table.attrs["occupancy"] <= 1
    assert ("shader_engine" in table) == (device.vendor == "amd")
