"""Users have ROCm 7, which rejects some of what CI's hipRTC 6.3 takes. None of this runs a kernel."""

import re

import pytest

import toolkit as tk
from tests.rocm.rocm7 import compile_text, compile_variant
from tests.runtime.source.test_dialects import CASES, source_of
from toolkit.runtime.compilers.offline import amd_metadata
from toolkit.runtime.errors import CompileError
from toolkit.studies.compiled import shipped_variants

pytestmark = pytest.mark.compilers
ARCHES = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1151", "gfx1201"]


def kernel(body):
    return f'extern "C" __global__ void k(float* y) {{\n{body}\n}}'


def variant_of(source, arch):
    return tk.Workload(source, "k").planner.variant({}, tk.spec(arch))


@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize("arch", ARCHES)
def test_every_shipped_variant_compiles_at_the_wave_size_asked_for(arch, wave_size):
    lanes = wave_size if arch.startswith("gfx1") else 64
    variants = shipped_variants(tk.spec(arch), wave_size)
    assert len(variants) > 50
    for label, variant in variants.items():
        kernels = amd_metadata(compile_variant(variant, arch))["amdhsa.kernels"]
        assert len(kernels) > len(variant.names), label  # with the one that describes their parameters
        assert {each[".wavefront_size"] for each in kernels} == {lanes}, label


@pytest.mark.parametrize(
    ("rejected", "complaint", "accepted"),
    [
        ("*y = __AMDGCN_WAVEFRONT_SIZE;", "undeclared identifier", "*y = warpSize;"),
        ("*y = __AMDGCN_WAVEFRONT_SIZE__;", "undeclared identifier", "*y = __builtin_amdgcn_wavefrontsize();"),
        ("constexpr int n = warpSize;", "constant expression", "const int n = warpSize;"),
        ("constexpr int n = __builtin_amdgcn_wavefrontsize();", "constant expression", "constexpr int n = 64;"),
        ("*y = __shfl_down_sync(0xffffffff, *y, 1);", "64-bit", "*y = __shfl_down_sync(~0ull, *y, 1);"),
        ("*y = uint32_t(1);", "uint32_t", "*y = unsigned(1);"),
        ("*y = INFINITY;", "undeclared identifier", "*y = __builtin_inff();"),
        ("*y = FLT_MAX;", "undeclared identifier", "*y = __FLT_MAX__;"),
        ("#include <cuda_fp16.h>", "file not found", "*y = __half(*y);"),
        ("#if __HIP_PLATFORM_AMD__\n#endif", "expected value", "#ifdef __HIP_PLATFORM_AMD__\n#endif"),
        ("__device__ void absent(); absent();", "undefined", "__syncwarp();"),
    ],
)
def test_it_rejects_what_rocm_7_rejects_and_takes_the_remedy(rejected, complaint, accepted):
    assert compile_text(kernel(accepted), "gfx950").exists()
    with pytest.raises(CompileError, match=complaint):
        compile_text(kernel(rejected), "gfx950")


def test_it_rejects_a_variant_that_hiprtc_6_takes(compiler_for):
    source = kernel("__shared__ float lanes[warpSize]; lanes[threadIdx.x] = *y; __syncthreads(); *y = lanes[0];")
    assert tk.compile_for(source, "k", targets=compiler_for("gfx942")).status.tolist() == ["ok"]
    with pytest.raises(CompileError, match="not a constant expression"):
        compile_variant(variant_of(source, "gfx942"), "gfx942")


@pytest.mark.parametrize("arch", ["gfx950", "gfx1151"])
def test_the_toolkits_headers_for_users_sources_suit_it_too(arch):
    everything = source_of("".join(f"{{ {body} y[t] += out; }}" for body, _ in CASES.values()))
    kernels = amd_metadata(compile_variant(variant_of(everything, arch), arch))["amdhsa.kernels"]
    assert len(kernels) == 2


@pytest.mark.parametrize("lock", ["queue_lock", "spin_lock"])
def test_the_locks_order_memory_within_the_gpu_and_not_for_the_whole_system(lock):
    variant = shipped_variants(tk.spec("gfx1201"), 32)[f"parallel overhead SHARING={lock}"]
    assembly = compile_variant(variant, "gfx1201", assembly=True).read_text()
    assert set(re.findall(r"global_(?:inv|wb) scope:(\w+)", assembly)) - {"SCOPE_SE"} == {"SCOPE_DEV"}
