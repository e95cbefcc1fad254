"""A user's ways through the toolkit, on ROCm."""

import json
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import toolkit as tk
from toolkit.runtime.service import Service
from toolkit.runtime.timing.timers import GpuTimer

MOVE_SLIDERS = """
for explorer, name in [(summing, "blocks_per_cu"), (summing, "wave_size"), (scheduling, "vcores_per_wgp")]:
    explorer.wait()
    control, rows, drawn = explorer.controls[name], len(explorer.history), repr(explorer.chart.datasets)
    assert not control.disabled, name
    control.index += -1 if control.index else 1
    explorer.wait()
    assert len(explorer.history) == rows + 1, name
    assert explorer.history.iloc[-1][[name, "status", "backend"]].tolist() == [control.value, "ok", "rocm"]
    assert "right answer" in explorer.message.value and repr(explorer.chart.datasets) != drawn, name
"""
FAULTS = """
__global__ void k(int* y) {
  if (FAULT == 1) y[1ll << 36] = 1;
  if (FAULT == 2) __builtin_trap();
  *y = 1;
}"""
SHARED_SWEEP = """
import json, toolkit as tk

def gpu(c):
    import cupy
    return cupy.cuda.runtime.getDevice()

source = "__global__ void k(int* y) { y[threadIdx.x] = 1; }"
job = tk.Workload(source, "k", {"y": tk.Scratch(64, "i")}, size=64, expect={"y": 1}, metrics={"gpu": gpu})
print(tk.sweep(job, blocks=range(1, 41), block_size=64)[["blocks", "status", "arch", "gpu"]].to_json(orient="split"))
"""


def test_the_tour_reruns_as_its_three_sliders_move(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[3] / "notebooks" / "01-tour.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(MOVE_SLIDERS))
    NotebookClient(notebook, timeout=300, store_widget_state=False).execute(cwd=tmp_path)
    assert "µs" in "".join(output.get("text", "") for output in notebook.cells[-2].outputs)


def test_a_device_fault_costs_one_row():
    job = tk.Workload(FAULTS, "k", {"y": np.zeros(1, np.int32)}, size=1, expect={"y": 1})
    table = tk.sweep(job, FAULT=[1, 0, 2, 3], block_size=1)
    assert table.status.tolist() == ["crashed", "ok", "crashed", "ok"]
    assert "SIGABRT" in table.reason[0]
    assert "a device fault: hipErrorLaunchFailure" in table.reason[2]


def test_a_sweep_is_shared_between_two_like_devices_and_spares_an_unlike_one(arch, in_child):
    done = in_child(SHARED_SWEEP, HIP_STAND_IN_DEVICES=f"{arch},gfx1100,{arch}")
    assert done.returncode == 0, done.stderr
    blocks, statuses, arches, gpus = zip(*json.loads(done.stdout)["data"], strict=True)
    assert blocks == tuple(range(1, 41))
    assert (set(statuses), set(arches), set(gpus)) == ({"ok"}, {arch}, {0, 2})


@pytest.mark.parametrize(("is_coherent", "label"), [(True, "gated events"), (False, "plain events")])
def test_the_gate_opens_only_through_coherent_memory(is_coherent, label, backend, cupy, monkeypatch):
    if not is_coherent:  # as CuPy's pool of pinned memory asks for it
        monkeypatch.setattr(cupy.cuda.runtime, "hostAllocMapped", cupy.cuda.runtime.hostAllocPortable)
    assert GpuTimer(backend, Service(backend)).label == label


def test_a_busy_cpu_changes_no_time_and_disturbs_no_row():
    job = tk.reduction()
    quiet = tk.sweep(job, blocks_per_cu=[1, 32], block_size=[64, 512])
    hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        busy = tk.sweep(job, blocks_per_cu=[1, 32], block_size=[64, 512])
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    assert set(busy.status) == {"ok"}
    np.testing.assert_allclose(busy.time_us, quiet.time_us, rtol=1e-3)
