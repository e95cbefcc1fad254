"""What a row's status and words say was compared."""

import numpy as np
import pytest

import toolkit as tk
from toolkit.worker.handle import worker_for
from toolkit.worker.kernel.runner import KernelRunner

FILL = "__global__ void k(float* y, float* x) { int i = blockIdx.x * blockDim.x + threadIdx.x; y[i] = x[i] + 1; }"


def test_a_scratch_that_is_the_only_result_is_compared():
    job = tk.Workload(FILL, "k", {"y": tk.Scratch(3200), "x": np.ones(3200, "f")}, size=3200)
    table = tk.sweep(job, block_size=64, blocks=[1, None])
    assert table.status.tolist() == ["wrong", "ok"]
    assert table.compared[1] == "agrees with the covering launch in y"


def test_with_nothing_to_compare_there_is_no_tick():
    source = "__global__ void k(float* y) { y[blockIdx.x] = 1; }"
    job = tk.Workload(source, "k", {"y": lambda c: tk.Scratch(c.blocks)}, size=3200, knobs={"blocks": [2]})
    explorer = tk.explore(job)
    explorer.wait()
    assert "nothing was compared" in explorer.message.value
    assert "✓" not in explorer.message.value
    assert "nothing was compared" in tk.best(explorer.history).note


def test_right_is_said_only_of_what_met_a_reference(saxpy):
    explorer = tk.explore(tk.task_scheduler("steps[0] = -1;", {"steps": tk.Scratch(1, "i4")}, tasks=3))
    explorer.wait()
    assert "✓ passed its check: each task ran once" in explorer.message.value
    assert tk.measure(saxpy(check=lambda c: True)).compared == "right answer in y; passed its check"


@pytest.mark.parametrize(
    "check",
    [lambda c: (y > 9 for y in c.y), lambda c: np.nan, lambda c: 0.3, lambda c: "too large", lambda c: c.y.all],
    ids=["generator", "nan", "error", "text", "method"],
)
def test_a_check_must_return_a_truth(check, saxpy):
    row = tk.measure(saxpy(check=check))
    assert (row.status, "neither true nor false" in row.reason) == ("wrong", True)


@pytest.mark.parametrize("part", ["check", "metrics"])
def test_a_function_that_raises_costs_its_row(part, saxpy):
    def fragile(c):
        return 1 / (c.blocks - 2) != 0

    table = tk.sweep(saxpy(**{part: fragile if part == "check" else {"m": fragile}}), blocks=[1, 2, 3])
    assert table.status.tolist() == ["ok", "crashed", "ok"]
    assert "raised ZeroDivisionError" in table.reason[1]


def test_a_write_to_a_const_array_is_named():
    source = "__global__ void k(const float* y) { ((float*)y)[threadIdx.x] += 1; }"
    row = tk.measure(tk.Workload(source, "k", {"y": np.zeros(64, "f")}, size=64, expect={"y": 1}), block_size=64)
    assert (row.status, "wrote to y, which it declares const" in row.reason) == ("wrong", True)


def test_sums_that_agree_share_a_reference_across_processes(rng, tmp_path):
    source = """__global__ void k(float* total, const float* x) {
      if (threadIdx.x) return;
      float sum = 0;
      for (int i = 0; i < blockDim.x; i++) sum += x[blockIdx.x * blockDim.x + i];
      atomicAdd(total, sum + BIAS);
    }"""
    job = tk.Workload(source, "k", {"total": np.zeros(1, "f"), "x": rng.random(7680, "f")}, size=7680)
    for block_size in (32, 96, 160, 512):
        tk.measure(job, block_size=block_size, BIAS=0, store=tmp_path / "rows")
        worker_for(KernelRunner).kill()
    assert tk.load(tmp_path / "rows").reference.nunique() == 1
    tk.measure(job, BIAS=1, store=tmp_path / "rows")
    with pytest.raises(ValueError, match="disagree"):
        tk.best(tk.load(tmp_path / "rows"))


def test_no_row_inherits_what_another_wrote():
    source = "__global__ void k(const float* y) { ((float*)y)[blockIdx.x * blockDim.x + threadIdx.x] = 1; }"
    job = tk.Workload(source, "k", {"y": np.zeros(128, "f")}, size=128, expect={"y": 1})
    assert [tk.measure(job, block_size=64, blocks=blocks).status for blocks in (2, 1)] == ["ok", "wrong"]
