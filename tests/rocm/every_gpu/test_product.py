"""What the toolkit does only on ROCm, on each of the stand-in's GPUs."""

import subprocess
import sys

import numpy as np
import pytest

import toolkit as tk
from toolkit.studies.registry import EXHIBITS

# The stand-in's own costs, from stand_in/device/device.h.
TICKS_PER_US, GAP_US, START_US, EVENT_US = 100, 1, 1, 3
SPIN = """
#include <toolkit/trace.h>
__global__ void spin(int* done, int ticks) {
  const unsigned long long start = trace::now();
  while (trace::now() - start < ticks) {}
  *done = 1;
}"""


def test_doctor_passes_at_both_wave_sizes(arch):
    done = subprocess.run([sys.executable, "-m", "toolkit", "doctor"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "back end: rocm" in done.stdout
    modes = {32: "native", 64: "experimental"} if arch.startswith("gfx1") else {32: "split", 64: "native"}
    reports = dict(line.removeprefix("ok").strip().partition(": ")[::2] for line in done.stdout.splitlines())
    assert reports["timer"] == "gated events"
    for wave_size, mode in modes.items():
        for exhibit in EXHIBITS:
            assert f"{mode} waves" in reports[f"{exhibit.name}, wave {wave_size}"]


def test_the_device_is_read_as_hip_reports_it(arch, cupy):
    device, is_rdna = tk.device(), arch.startswith("gfx1")
    assert cupy.cuda.runtime.is_hip
    assert (device.vendor, device.arch, device.compute_units) == ("amd", arch, 4)
    assert (device.multiprocessors, device.wave_size) == ((2, 32) if is_rdna else (4, 64))


@pytest.mark.parametrize("spin_us", [5, 300, 2000])
def test_a_time_is_the_kernels_own_without_the_events_or_a_system_fence(spin_us):
    args = {"done": np.zeros(1, np.int32), "ticks": spin_us * TICKS_PER_US}
    row = tk.measure(tk.Workload(SPIN, "spin", args, size=1, expect={"done": 1}), block_size=1)
    assert (row.status, row.reason, row.timer) == ("ok", "", "gated events")
    assert row.offset_us == pytest.approx(GAP_US + EVENT_US, abs=0.05)
    assert row.time_us == pytest.approx(START_US + spin_us, abs=0.4)  # a few dozen instructions


def test_a_kernels_resources_are_those_that_it_was_compiled_with(arch):
    source = """__global__ void __launch_bounds__(128) k(int* y, int at) {
      __shared__ int posted[300];
      volatile int own[40];
      for (int i = 0; i < 40; i++) own[i] = i;
      posted[threadIdx.x] = own[at];
      __syncthreads();
      y[threadIdx.x] = posted[threadIdx.x ^ 1];
    }"""
    job = tk.Workload(source, "k", {"y": np.zeros(128, np.int32), "at": 7}, size=128, expect={"y": 7})
    row, too_wide = (tk.measure(job, block_size=threads) for threads in (128, 256))
    offline = tk.compile_for(source, "k", targets=arch, block_size=128).iloc[0]
    assert (row.status, row.shared_bytes, too_wide.status) == ("ok", 1200, "infeasible")
    assert row.scratch_bytes >= 160
    figures = ["registers", "shared_bytes", "scratch_bytes"]
    assert row[figures].tolist() == offline[figures].tolist()
