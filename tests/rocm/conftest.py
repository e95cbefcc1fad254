import os
import subprocess
import sys
from pathlib import Path

import pytest


def pytest_runtest_setup(item):
    needs_stand_in = item.path.parent != Path(__file__).parent
    if needs_stand_in and "HIP_STAND_IN_DEVICES" not in os.environ:
        pytest.skip("needs the stand-in: run it through `python -m tests.rocm.run`, or `make test-rocm`")


@pytest.fixture
def arch():
    return os.environ["HIP_STAND_IN_DEVICES"]


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture
def module_of(cupy):
    """Compiles and loads a source with no help from the toolkit. A `RawModule` would always flush denormals."""

    def module(source, *options):
        code, _ = cupy.cuda.compiler.compile_using_nvrtc(source, options)
        loaded = cupy.cuda.Module()
        loaded.load(code + b"\0")  # CuPy takes the last byte for the end of a text
        return loaded

    return module


@pytest.fixture
def compiled(module_of):
    """Gives a kernel with these parameters and this body."""

    def kernel(parameters, body, *options, before=""):
        source = f'{before}\nextern "C" __global__ void k({parameters}) {{\n{body}\n}}'
        return module_of(source, *options).get_function("k")

    return kernel


@pytest.fixture
def in_child():
    """Runs a script in a process of its own, which may have other devices, and may die."""

    def run(script, **variables):
        variables = os.environ | {"STAND_IN_LOG": os.devnull} | variables
        return subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)

    return run
