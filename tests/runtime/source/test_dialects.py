"""Either dialect on either vendor and on the emulator, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import toolkit as tk

THREADS = 128
PREAMBLE = """
#include <hip/hip_runtime.h>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <limits>
"""
X = np.random.default_rng(3).integers(1, 50, THREADS).astype(np.float32)
T = np.arange(THREADS)


def in_groups(lanes, function):
    return np.broadcast_to(function(X.reshape(-1, lanes)), (THREADS // lanes, lanes)).ravel()


def bf16(values):
    return np.asarray(values, np.float32).astype(ml_dtypes.bfloat16).astype(np.float32)


# C++ statements that set `out` from `x` and `t`, and what it should be for a wave of a given size.
CASES = {
    "integers and limits": (
        """const int64_t big = INT64_MAX >> 60; const uint8_t small = UINT8_MAX; const uint u = sizeof(uintptr_t);
        out = big + small + u + (INT_MIN < 0) + std::numeric_limits<int16_t>::max() + std::numeric_limits<int8_t>::lowest();""",
        lambda wave: 7 + 255 + 8 + 1 + 32767 - 128,
    ),
    "maths": (
        """out = fmaxf(-INFINITY, x) * float(M_PI) + (x < FLT_MAX) + std::isnan(NAN) + std::sqrt(x) + std::max(x, 9.0f)
        + (std::numeric_limits<float>::infinity() > x) + sizeof(exp(x)) + __float2int_rn(x / 4) + rsqrtf(x);""",
        lambda wave: X * np.pi + 3 + np.sqrt(X) + np.maximum(X, 9) + 4 + np.rint(X / 4) + X**-0.5,
    ),
    "traits": (
        """static_assert(std::is_same_v<std::remove_cv_t<const int>, std::conditional_t<true, int, char>>);
        static_assert(std::is_unsigned<size_t>::value && !std::is_integral_v<float>);
        std::array<float, 2> two{x, 1}; std::swap(two[0], two[1]); out = two[1];""",
        lambda wave: X,
    ),
    "half": (
        """const half h = __float2half(x / 7); const half2 both = __hfma2(__half2half2(h), __float2half2_rn(2), make_half2(h, h));
        out = __low2float(both) + __half2float(__hmax(h, half(3.0f))) + float(h + h);""",
        lambda wave: (3 * (h := (X / 7).astype("f2").astype("f4"))).astype("f2") + np.maximum(h, 3) + 2 * h,
    ),
    "bf16": (
        """const __nv_bfloat16 a = __float2bfloat16(x / 7); const __hip_bfloat162 two = __bfloat162bfloat162(a);
        out = __bfloat162float(a * a) + __bfloat1622float2(__hadd2(two, two)).y + hip_bfloat16(x / 3) * 1.0f;""",
        lambda wave: bf16(bf16(X / 7) ** 2) + 2 * bf16(X / 7) + bf16(X / 3),
    ),
    "shuffles in both spellings": (
        """out = __shfl(x, 3) + __shfl_xor(x, 1) + __shfl_xor_sync(0xffffffff, x, 2)
        + __shfl_sync(~0u, double(x), 5, 8) + __half2float(__shfl_xor_sync(0xffffffff, __float2half(x), 4));""",
        lambda wave: X[T // wave * wave + 3] + X[T ^ 1] + X[T ^ 2] + X[T // 8 * 8 + 5] + X[T ^ 4],
    ),
    "votes in both spellings": (
        """__syncwarp();
        out = __popcll(__ballot(x > 25)) + __popcll(__ballot_sync(0xffffffff, x > 10)) + __any(t == 3) + __all_sync(~0u, t < 64)
        + __reduce_add_sync(0xffffffff, int(x));""",
        lambda wave: (
            in_groups(wave, lambda x: ((x > 25) * 1 + (x > 10) + x).sum(1, keepdims=True)) + (wave > T) + (T < 64)
        ),
    ),
    "groups": (
        """namespace cg = cooperative_groups;
        __shared__ float posted[128];
        cg::thread_block block = cg::this_thread_block();
        cg::thread_block_tile<16> tile = cg::tiled_partition<16>(block);
        posted[block.thread_rank()] = x;
        cg::sync(block);
        out = cg::reduce(tile, x, cg::plus<float>()) + cg::reduce(tile, x, cg::greater<float>()) + cg::inclusive_scan(tile, x)
        + posted[block.size() - 1 - t] + tile.shfl(x, 2) + tile.meta_group_rank() + tile.any(t == 17);""",
        lambda wave: (
            in_groups(16, lambda x: x.sum(1, keepdims=True) + x.max(1, keepdims=True) + x.cumsum(1) + x[:, 2:3])
            + X[::-1]
            + T // 16
            + (T // 16 == 1)
        ),
    ),
    "complex numbers": (
        "out = cuCabsf(cuCmulf(make_cuComplex(3, 4), make_hipFloatComplex(x, 0))) + hipCimag(cufftDoubleComplex{1, 2});",
        lambda wave: 5 * X + 2,
    ),
    "vector algebra and cache hints": (
        """float4 v = make_float4(x, 1, 2, 3); v += v * 2.0f; __stcs(y + t, v.x + __ldcs(in + t) + __ldg(in));
        out = y[t] + __bitextract_u32(0xABC, 4, 4) + __dp4a(0x01FF0203, 0x01010101, 0) + hipThreadIdx_x;""",
        lambda wave: 4 * X + X[0] + 0xB + 5 + T,
    ),
}


def source_of(body):
    return f"{PREAMBLE}__global__ void k(float* y, const float* in) {{ const int t = threadIdx.x; const float x = in[t]; float out; {body} y[t] = out; }}"


def job_of(body, want):
    args = {"y": np.zeros(THREADS, np.float32), "in": X}
    return tk.Workload(source_of(body), "k", args, size=THREADS, expect={"y": want}, rtol=1e-6)


def wave_sizes():
    """Those that this device runs with no help from the wave header."""
    device = tk.device()
    return [32, 64] if device.vendor == "emulator" else [device.wave_size]


@pytest.mark.parametrize("name", CASES)
def test_it_gives_numpys_answer(name):
    body, want = CASES[name]
    for wave_size in wave_sizes():
        row = tk.measure(job_of(body, want(wave_size)), block_size=THREADS, wave_size=wave_size)
        assert row.status == "ok", row.reason


@pytest.mark.compilers
@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "sm_90"])
def test_it_compiles_for_either_vendor(arch, compiler_for):
    everything = "".join(f"{{ {body} y[t] += out; }}" for body, _ in CASES.values())
    table = tk.compile_for(source_of(everything), "k", targets=compiler_for(arch))
    assert set(table.status) == {"ok"}, table.reason[0]


@pytest.mark.parametrize(
    ("body", "assumed"),
    [
        (
            "out = x; for (int d = 16; d; d /= 2) out += __shfl_xor_sync(~0u, out, d); out = __shfl_sync(~0u, out, 0);",
            32,
        ),
        (
            "out = __popc(__ballot_sync(0xffffffff, x > 0)) * 0; for (int i = 0; i < 32; i++) out += __shfl_sync(~0u, x, i);",
            32,
        ),
        ("out = x; for (int d = 32; d; d /= 2) out += __shfl_xor(out, d);", 64),
    ],
)
def test_a_kernel_that_assumes_one_wave_size_is_wrong_at_the_other(body, assumed):
    job = job_of(body, in_groups(assumed, lambda x: x.sum(1, keepdims=True)))
    for wave_size in wave_sizes():
        row = tk.measure(job, block_size=THREADS, wave_size=wave_size)
        assert row.status == ("ok" if wave_size == assumed else "wrong"), row.reason


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_rounding_to_16_bits_is_numpys(dtype, rng):
    c_type = "__half" if dtype is np.float16 else "__nv_bfloat16"
    every = np.arange(2**16, dtype=np.uint16).view(dtype).astype(np.float32)[::7]
    every = every[np.isfinite(every)]
    with np.errstate(over="ignore"):
        x = np.r_[every, every * np.float32(1 + 2.0**-11), every * np.float32(1 + 2.0**-8), np.inf].astype("f4")
        want = x.astype(dtype).astype(np.float32)
    source = f"__global__ void k(float* y, const float* x, int n) {{ const int i = blockIdx.x * 256 + threadIdx.x; if (i < n) y[i] = {c_type}(x[i]); }}"
    job = tk.Workload(
        source, "k", {"y": np.ones_like(x), "x": x, "n": len(x)}, size=len(x), expect={"y": want}, rtol=0, atol=0
    )
    assert tk.measure(job).reason == ""


def test_denormals_are_kept_as_in_the_users_own_build():
    x = np.array([1e-40], np.float32)

    def job(**more):
        return tk.Workload(
            "__global__ void k(float* x) { *x *= 3; }", "k", {"x": x}, size=1, expect={"x": 3 * x}, atol=0, **more
        )

    assert tk.measure(job(), block_size=1).status == "ok"
    assert tk.measure(job(options=["--ftz=false"]), block_size=1).status == "ok"
    if tk.device().vendor != "emulator":
        assert tk.measure(job(options=["--ftz=true"]), block_size=1).status == "wrong"


def test_what_cannot_be_ported_says_why(compiler_for):
    ptx = 'asm("mov.f32 %0, %1;" : "=f"(out) : "f"(x));'
    for body, arch, why in [
        (ptx, "gfx942", "kernel.cu:9: inline assembly"),
        ("out = __builtin_amdgcn_readfirstlane(t);", "sm_90", "need an AMD GPU"),
        ("cub::WarpReduce<float>::TempStorage room;", "gfx942", "need NVIDIA's"),
    ]:
        assert why in tk.compile_for(source_of(body), "k", targets=compiler_for(arch)).reason[0]
    row = tk.measure(job_of("auto grid = cooperative_groups::this_grid(); grid.sync(); out = x;", X))
    assert (row.status, "cooperative launch" in row.reason) == ("infeasible", True)


@pytest.mark.compilers
def test_a_vendors_library_works_where_its_headers_are(compiler_for):
    source = """#include <cub/cub.cuh>
    #include <thrust/device_vector.h>
    __global__ void k(float* y) {
      __shared__ cub::BlockReduce<float, 64>::TempStorage room;
      *y = cub::BlockReduce<float, 64>(room).Sum(y[threadIdx.x]);
    }"""
    table = tk.compile_for(source, "k", targets=compiler_for("sm_90"))
    assert table.status.tolist() == ["ok"], table.reason[0]
