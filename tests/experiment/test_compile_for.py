import pytest

import toolkit as tk
from toolkit.runtime.compilers import toolchain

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
