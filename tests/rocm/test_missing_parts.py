"""CuPy's real wheel, on copies of the stand-in that each lack one part of ROCm."""

import os
import shutil
import subprocess
import sys

import pytest

from .installation import ROOT, environment

# The doctor without its sweeps of the studies, which take a minute.
BRIEF_DOCTOR = "import sys, toolkit.doctor as module; module.EXHIBITS = (); sys.exit(module.doctor())"


@pytest.fixture
def run_without(tmp_path):
    """Runs a script where only `LD_LIBRARY_PATH` says where ROCm is, and gives its status and output."""

    def run(part, script=BRIEF_DOCTOR):
        variables = environment("gfx942")
        for folder in ("bin", "include", "lib"):
            shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True)
        if part:
            (tmp_path / part).rename(tmp_path / "removed")
        # With no hipcc, CuPy has only this to go by.
        variables["ROCM_HOME"] = str(tmp_path) if part == "bin/hipcc" else ""
        variables |= {"PATH": os.defpath, "LD_LIBRARY_PATH": str(tmp_path / "lib")}
        variables["CUPY_CACHE_DIR"] = str(tmp_path / "cupy")
        done = subprocess.run([sys.executable, "-c", script], env=variables, stdout=subprocess.PIPE, text=True)
        return done.returncode, done.stdout

    return run


@pytest.mark.parametrize(
    ("part", "said"),
    [
        ("lib/libamdhip64.so.7", "HIP's runtime is missing"),
        ("lib/libhiprtc.so.7", "hipRTC is missing"),
        ("lib/librocfft.so.0", "rocFFT is missing"),
        ("lib/libroctracer64.so.4", "roctracer is missing"),
        ("bin/hipcc", "FAILED  CuPy's own kernels: hipcc is missing"),
        ("include/thrust", "FAILED  CuPy's own kernels: rocThrust's headers are missing"),
    ],
)
def test_the_doctor_names_the_part_and_nothing_else_fails(part, said, run_without):
    failures, report = run_without(part)
    assert said in report
    assert failures == 1, report


def test_a_whole_rocm_passes_with_no_hipcc_on_the_path_and_no_rocm_home(run_without):
    failures, report = run_without(None)
    assert failures == 0, report
    assert "ok      CuPy's own kernels" in report


def test_a_function_may_use_cupys_kernels_with_no_hipcc_on_the_path(run_without):
    script = """
import toolkit as tk
def sevens(c):
    import cupy
    return cupy.full(3, 7, "int32")
row = tk.measure(tk.Function(sevens, args={}, expect={"return": 7}))
print(row.status, row.reason)"""
    assert run_without(None, script) == (0, "ok \n")
