"""Another process that uses the GPU, and a kernel to time beside it."""

import subprocess
import sys
from contextlib import contextmanager

import toolkit as tk

SPIN = """
__global__ void spin(int* done, int rounds) {
  float x = threadIdx.x;
  for (int round = 0; round < rounds; round++) x = x * 0.5f + 1;
  if (x < 3) *done = 1;
}"""
# It streams through memory, so that it takes the caches as well as its turn.
_SCRIPT = """
import sys, time, cupy
busy_s, share = float(sys.argv[1]) / 1e3, float(sys.argv[2])
x = cupy.ones(2**24, "f")
def burst(passes):
    start = time.perf_counter()
    for _ in range(passes):
        cupy.negative(x, x)
    cupy.cuda.Device().synchronize()
    return time.perf_counter() - start
burst(1)
passes = max(1, round(busy_s / (burst(100) / 100)))
print(flush=True)
while True:
    burst(passes)
    if share < 1:
        time.sleep(busy_s * (1 / share - 1))
"""


def spinner():
    args = {"done": tk.Scratch(1, "i4"), "rounds": 1000}
    return tk.Workload(SPIN, "spin", args, size=1, expect={"done": 1}, knobs={"rounds": tk.Knob([1000], macro=False)})


@contextmanager
def neighbour(busy_ms, share):
    with subprocess.Popen([sys.executable, "-c", _SCRIPT, str(busy_ms), str(share)], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()
