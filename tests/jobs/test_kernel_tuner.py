"""A `tune_kernel` call, moved over."""

import numpy as np
import pytest

import toolkit as tk

SOURCE = """
__constant__ float factor[1];
__global__ void scale(float* out, const float* in, int width, int height) {
  extern __shared__ float room[];
  const int y = blockIdx.y * block_size_y + threadIdx.y;
  if (grid_size_x != gridDim.x || block_size_z != 1 || !kernel_tuner) return;
  #pragma unroll loop_unroll_factor_0
  for (int k = 0; k < tile; k++) {
    const int x = (blockIdx.x * tile + k) * block_size_x + threadIdx.x;
    float& mine = room[threadIdx.y * block_size_x + threadIdx.x];
    if (x < width && y < height) out[y * width + x] = mine = factor[0] * in[y * width + x];
  }
}"""
IMAGE = np.random.default_rng(0).random((21, 100), np.float32)


def moved(**changes):
    call = {
        "kernel_name": "scale",
        "kernel_source": SOURCE,
        "problem_size": (100, 21),
        "arguments": [np.zeros_like(IMAGE), IMAGE, np.int32(100), np.int32(21)],
        "tune_params": {
            "block_size_x": [64, 16],
            "block_size_y": [4],
            "tile": [3, 1],
            "loop_unroll_factor_0": [0, 2],
            "spare": [1],
        },
        "grid_div_x": ["block_size_x", "tile"],
        "restrictions": ["block_size_x * tile < 100"],
        "answer": [3 * IMAGE, None, None, None],
        "cmem_args": {"factor": np.float32([3])},
        "smem_args": {"size": "4 * block_size_x * block_size_y"},
        "verbose": True,
    }
    return tk.from_kernel_tuner(**call | changes)


def test_it_launches_what_kernel_tuner_would():
    job = moved(metrics={"ms": lambda p: p["time"], "twice": "2 * ms * spare"})
    table = tk.sweep(job)
    assert table.status.tolist() == ["infeasible"] * 2 + ["ok"] * 6, table.reason.tolist()
    good = table[table.status == "ok"]
    assert good.blocks.tolist()[::2] == [(2, 6), (3, 6), (7, 6)]
    assert good.block_size.tolist()[::2] == [(64, 4), (16, 4), (16, 4)]
    assert good.twice.tolist() == pytest.approx((good.time_us / 500).tolist())
    assert "(out, in, width, height)" in good.launch.iloc[0]
    assert tk.measure(job).status == "ok"


@pytest.mark.parametrize(
    "restrictions",
    [lambda p: p["tile"] == 1, [lambda tile: tile == 1], [lambda **p: p["tile"] == 1], "tile == 1"],
)
def test_restrictions_in_each_form(restrictions):
    assert tk.sweep(moved(restrictions=restrictions), tile=...).status.tolist() == ["infeasible", "ok"]


def test_answers_and_verify_judge_as_there():
    off = [3 * IMAGE + 1e-3, None, None, None]
    assert tk.measure(moved(answer=off)).status == "wrong"
    assert tk.measure(moved(answer=off, atol=2e-3)).status == "ok"
    totals = lambda want, got, atol: got[1] is None and np.isclose(want[0], got[0].sum(), atol=atol)  # noqa: E731
    assert tk.measure(moved(answer=[3 * IMAGE.sum(), None, None, None], verify=totals)).status == "ok"
    assert tk.measure(moved(answer=[IMAGE.sum(), None, None, None], verify=totals)).status == "wrong"


def test_other_names_for_the_block_defines_and_a_size_that_is_a_parameter():
    source = "__global__ void k(int* y) { y[blockIdx.x] = blockDim.x + TWICE; }"
    job = tk.from_kernel_tuner(
        "k", source, "count", [np.zeros(3, "i")], {"threads": [32], "count": [3]}, grid_div_x=[],
        block_size_names=["threads"], defines={"TWICE": "2 * threads"}, answer=[np.full(3, 96)],
    )  # fmt: skip
    assert tk.sweep(job)[["status", "blocks", "block_size"]].values.tolist() == [["ok", 3, 32]]


@pytest.mark.parametrize(
    "change",
    [
        {"texmem_args": {"t": IMAGE}},
        {"strategy": "genetic_algorithm"},
        {"lang": "OpenCL"},
        {"observers": [1]},
        {"kernel_source": print},
        {"answr": 1},
    ],
)
def test_what_is_not_supported_is_refused_by_name(change):
    with pytest.raises((ValueError, TypeError), match=next(iter(change))):
        moved(**change)
