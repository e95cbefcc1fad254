"""The same tests run on the emulator and, where there is one, on the GPU."""

import fcntl
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import toolkit as tk
from toolkit.runtime.choice import select_backend, wants_gpu
from toolkit.runtime.compilers.toolchain import Toolchain

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

collect_ignore = ["rocm"]  # `make test-rocm` runs those

SAXPY = """
extern "C" __global__ void saxpy(float* y, const float* x, float a, long long n) {
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += (long long)gridDim.x * blockDim.x)
    y[i] += a * x[i];
}
"""


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not wants_gpu():
        pytest.skip("needs a GPU")
    if item.get_closest_marker("emulator"):
        pytest.importorskip("ziglang")


@pytest.fixture(autouse=True)
def _turn_on_the_gpu(request, tmp_path_factory):
    """A test that keeps the GPU busy would disturb the rows of those that run beside it."""
    with open(tmp_path_factory.getbasetemp().parent / "gpu.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if request.node.get_closest_marker("alone") else fcntl.LOCK_SH)
        yield


@pytest.fixture
def backend():
    return select_backend()


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def saxpy(rng):
    """Makes a checked saxpy workload; keywords replace its parts."""

    def make(n=1003, source=SAXPY, **changes):
        x, y = np.random.default_rng(n).random((2, n), np.float32)
        args = {"y": y, "x": x, "a": 0.5, "n": n} | changes.pop("args", {})
        return tk.Workload(source, "saxpy", **{"args": args, "expect": {"y": 0.5 * x + y}, "size": n, **changes})

    make.source = SAXPY
    return make


@pytest.fixture
def shared():
    """Finds other people's files, which stay outside the project."""

    def find(*parts):
        folder = Path(__file__).resolve().parents[2] / "shared"
        if not folder.is_dir():
            pytest.skip("the folder of sample files is not beside the checkout")
        return folder.joinpath(*parts).resolve(strict=True)  # a renamed file must fail, not skip

    return find


@pytest.fixture
def compiler_for():
    """Gives a target whose offline compiler is here. CI installs both, so there a missing one fails."""

    def target(arch):
        try:
            Toolchain.find(tk.spec(arch).vendor)
        except FileNotFoundError as error:
            if "TOOLKIT_HIPRTC" in os.environ:
                raise
            pytest.skip(str(error))
        return tk.spec(arch)

    return target
