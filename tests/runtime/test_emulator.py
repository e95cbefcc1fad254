import numpy as np
import pytest

from toolkit.runtime.choice import emulator
from toolkit.runtime.errors import CompileError, Crashed
from toolkit.runtime.source.files import Source
from toolkit.runtime.variant import Variant
from toolkit.runtime.waves import dispatch

pytestmark = pytest.mark.emulator


def run(body, grid=(1,), block=(64,), wave_size=32, shared_bytes=0, length=64, before=""):
    source = f'{before} extern "C" __global__ void k(int* out, int zero) {{ const int t = threadIdx.x;\n{body} }}'
    (kernel,) = emulator().compile(Variant(Source.of_text(source), ("k",), dispatch(emulator().device, wave_size)))
    out = np.zeros(length, np.int32)
    kernel.launch(grid, block, (out, np.int32(0)), shared_mem=shared_bytes)
    return out


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("out[t + 1] = 1;", "a write outside .* thread 63"),
        ("out[t] = out[t - 1];", "a read outside .* thread 0"),
        ("atomicAdd(out + 64, 1);", "outside the kernel's arrays"),
        ("__shared__ int s[32]; s[t] = 1; __syncthreads(); out[t] = s[0];", "an index outside .* kernel\\.cu line 2"),
        ("extern __shared__ int s[]; s[t] = 1;", "a write outside .* thread 8"),
        ("int own[4] = {}, *p = own; p[zero + (1 << 28)] = 1; out[t] = own[t % 4];", "a write outside .* line 2"),
        ("out[t] = t / zero;", "division by zero"),
        ("*(int4*)(out + 1) = make_int4(1, 2, 3, 4);", "misaligned"),
        ("if (t < 9) __syncthreads();\nelse { out[t] = 1; __syncthreads(); }", "different barriers"),
        ("if (t < 9) __syncwarp(); else __syncthreads();", "never reach"),
        ("out[t] = __shfl_sync(0xffffffffull, t, 0);", "32 bits at wave64"),
        ("assert(t < 5);", "assertion failed: t < 5 .* thread 5"),
    ],
)
def test_faults_are_errors_that_say_where(body, message):
    with pytest.raises(Crashed, match=message):
        run(body, wave_size=64, shared_bytes=32)


def test_a_compile_error_has_the_users_line_number():
    with pytest.raises(CompileError, match=r"kernel\.cu:2.*undeclared"):
        run("out[t] = nothing;")


def test_three_dimensional_grids_reach_each_place_once():
    body = """
    const int x = blockIdx.x * blockDim.x + t, y = blockIdx.y * blockDim.y + threadIdx.y;
    const int z = blockIdx.z * blockDim.z + threadIdx.z, at = (z * gridDim.y * blockDim.y + y) * 15 + x;
    atomicAdd(out + at, at);"""
    np.testing.assert_array_equal(run(body, (3, 2, 2), (5, 3, 4), length=720), np.arange(720))


def test_cuda_and_hip_shuffles_and_votes():
    lanes = np.arange(64)
    down = np.where(lanes % 16 < 13, lanes + 3, lanes)
    np.testing.assert_array_equal(run("out[t] = __shfl_down_sync(0xffffffff, t, 3, 16);"), down)
    np.testing.assert_array_equal(run("out[t] = __shfl_xor(t, 33);", wave_size=64), lanes ^ 33)
    divergent = run("if (t % 4 == 0) out[t] = __popcll(__ballot(1)); __syncthreads();", wave_size=64)
    np.testing.assert_array_equal(divergent, np.where(lanes % 4, 0, 16))
    assert set(run("out[t] = __syncthreads_count(t < 5);")) == {5}


def test_a_lock_and_a_grid_barrier_make_progress():
    body = """
    while (atomicCAS(out, 0, 1)) {}
    ((volatile int*)out)[1]++;
    __threadfence();
    atomicExch(out, 0);
    while (((volatile int*)out)[1] < gridDim.x * blockDim.x) {}
    atomicAdd(out + 2, 1);"""
    assert run(body, (8,), (32,))[:3].tolist() == [0, 256, 256]


def test_a_variables_constructor_runs_before_any_launch():
    before = "struct Pair { int a, b; __device__ Pair(int n) : a(n), b(2 * n) {} }; __device__ Pair pair(3);"
    assert set(run("out[t] = pair.b;", before=before)) == {6}


@pytest.mark.parametrize(
    "body",
    [
        "typedef int Wide __attribute__((vector_size(32), aligned(4))); if (t < 8) ((Wide*)out)[t] += 1;",
        "struct __attribute__((packed)) Bits { int low : 20, high : 4; }; ((Bits*)(out + t))->low = 1;",
        "__shared__ int* places[64]; places[t] = out + t; __syncthreads(); *places[63 - t] = 1;",
        "int own[zero + 2]; own[zero + 1] = 1; out[t] = own[1];",
        "__atomic_fetch_add(out + t, 1, __ATOMIC_RELAXED);",
        "int one = 1; __builtin_memmove(out + t, &one, 4 + zero);",
    ],
)
def test_unusual_accesses_pass_through_the_checks(body):
    assert set(run(body)) == {1}


def test_lds_does_not_start_at_zero():
    assert set(run("__shared__ int s[64]; if (zero) s[t] = 1; __syncthreads(); out[t] = s[t];", (9,))) == {-1}
