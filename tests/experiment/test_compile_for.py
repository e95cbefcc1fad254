import os
import subprocess
import sys

import pytest

import toolkit as tk
from toolkit.runtime.compilers import offline, toolchain

HUNGRY = """
template <int N> __global__ void k(float* out, const float* in, int n) {
  __shared__ float tile[LDS_FLOATS];
  float sums[N] = {};
  tile[threadIdx.x] = in[0];
  __syncthreads();
  for (int i = 0; i < n; i++) {
#pragma unroll
    for (int k = 0; k < N; k++) sums[k] = sums[k] * tile[i] + in[i + k + threadIdx.x];
  }
#pragma unroll
  for (int k = 0; k < N; k++) out[k * blockDim.x + threadIdx.x] = sums[k];
}"""


def test_resources_for_each_target_and_wave_size(compiler_for):
    targets = [compiler_for(name) for name in ("MI300X", "gfx1100", "sm_90")]
    table = tk.compile_for(HUNGRY, "k<N>", targets=targets, N=4, LDS_FLOATS=8192)
    assert table[["arch", "wave_size"]].values.tolist() == [
        ["gfx942", 64],
        ["gfx1100", 32],
        ["gfx1100", 64],
        ["sm_90", 32],
    ]
    assert set(table.shared_bytes) == {32768}
    assert table.blocks_per_cu.tolist() == [2, 2, 2, 6]
    assert table.registers.between(4, 64).all()


def test_launch_bounds_remove_a_spill(compiler_for):
    options = {"targets": compiler_for("gfx942"), "N": 150, "LDS_FLOATS": 256}
    free, bounded = (tk.compile_for(HUNGRY, "k<N>", launch_bounds=on, **options).iloc[0] for on in (False, True))
    assert (free.registers, free.spills > 0, free.scratch_bytes > 0) == (128, True, True)
    assert (bounded.registers > 150, bounded.scratch_bytes) == (True, 0)


def test_failures_are_messages(compiler_for):
    targets = [compiler_for("gfx942"), compiler_for("sm_90")]
    assert set(tk.compile_for(HUNGRY, "k<4>", targets=targets, LDS_FLOATS=10**5).status) == {"infeasible"}
    assert tk.compile_for(HUNGRY, "k<4>", targets=targets).reason.str.contains("LDS_FLOATS").all()
    assert "may be too old for gfx99f" in tk.compile_for(HUNGRY, "k<4>", targets="gfx99f", LDS_FLOATS=1).reason[0]
    with pytest.raises(ValueError, match="Did you mean gfx942"):
        tk.compile_for(HUNGRY, "k<4>", targets=["gfx9442"])


def test_a_missing_compiler_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(toolchain.Path, "glob", lambda *_: [])
    with pytest.raises(FileNotFoundError, match="hip-runtime-amd"):
        tk.compile_for(HUNGRY, "k<4>", targets="gfx942")


@pytest.mark.parametrize(
    ("target", "compiled_for"),
    [
        ("MI250X", "gfx90a:sramecc+:xnack-"),
        ("gfx942", "gfx942:sramecc+:xnack-"),
        ("gfx942:xnack+", "gfx942:sramecc+:xnack+"),
        (" GFX90A:xnack-:sramecc-", "gfx90a:sramecc-:xnack-"),
        ("gfx1100", "gfx1100"),
    ],
)
def test_a_target_has_the_features_that_a_live_gpu_would(target, compiled_for, compiler_for, monkeypatch):
    compiler_for(target)
    read, made = offline.amd_metadata, []
    monkeypatch.setattr(offline, "amd_metadata", lambda path: made.append(read(path)) or made[-1])
    table = tk.compile_for(HUNGRY, "k<4>", targets=target, LDS_FLOATS=64)
    assert {metadata["amdhsa.target"] for metadata in made} == {f"amdgcn-amd-amdhsa--{compiled_for}"}
    assert ("features" in table) == (":" in target)


@pytest.mark.parametrize("target", ["gfx942:xnack", "gfx942:xnak+", "gfx942:", "gfx1100:xnack+"])
def test_a_feature_that_the_chip_has_not_is_refused(target, compiler_for):
    compiler_for(target)
    with pytest.raises(ValueError, match="has no feature"):
        tk.compile_for(HUNGRY, "k<4>", targets=target, LDS_FLOATS=64)


def test_a_kernel_that_is_launched_twice_is_named_to_hiprtc_once(compiler_for):
    job = tk.Workload(HUNGRY, [tk.Launch("k<4>"), tk.Launch("k<4>")], options=["-DLDS_FLOATS=64"])
    table = tk.compile_for(job, targets=compiler_for("gfx942"))
    assert table.status.tolist() == ["ok", "ok"], table.reason[0]


def test_another_process_compiles_nothing_again(compiler_for, tmp_path):
    compiler_for("gfx942")
    script = f"import toolkit as tk; tk.compile_for({HUNGRY!r}, 'k<4>', targets='gfx942', LDS_FLOATS=64)"

    def cache_after_a_run():
        subprocess.run([sys.executable, "-c", script], env=os.environ | {"TOOLKIT_CACHE": str(tmp_path)}, check=True)
        return {path.name: path.stat().st_mtime_ns for path in tmp_path.glob("*.bin")}

    first = cache_after_a_run()
    assert first
    assert cache_after_a_run() == first


CALLER = """
__device__ __noinline__ float helper(float x) { return x * x + 3; }
__global__ void other(double* x) { *x += 1; }
__global__ void k(float* x) { if (x[threadIdx.x] > 0) x[threadIdx.x] = helper(x[0]); }"""


def test_assembly_is_of_the_kernel_and_what_it_calls_at_its_own_wave_size(compiler_for, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    targets = [compiler_for(name) for name in ("gfx1100", "sm_90")]
    wave32, wave64, ptx = tk.compile_for(CALLER, "k", targets=targets, assembly=True).assembly
    assert ("exec_lo" in wave32, "exec_lo" in wave64, "s_endpgm" in wave64) == (True, False, True)
    assert ("v_fma" in wave32, "fma.rn.f32" in ptx) == (True, True)
    assert (wave32.count("s_endpgm"), ptx.count(".entry")) == (1, 1)
    assert ptx.startswith("// PTX for sm_90, not SASS")
    assert "assembly" not in tk.compile_for(CALLER, "k", targets=targets[0])
    assert list(tmp_path.iterdir()) == []
