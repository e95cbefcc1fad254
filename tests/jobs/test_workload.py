"""Building workloads, and the mistakes that people make with other tuners."""

import numpy as np
import pytest

import toolkit as tk

EACH = "const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return;"


def kernel(parameters, body):
    return f'extern "C" __global__ void k({parameters}, long long n) {{ {EACH} {body} }}'


def test_a_row_says_what_ran_where_and_how_it_was_timed(saxpy):
    row = tk.measure(saxpy(), block_size=128, blocks_per_cu=3)
    assert (row.status, row.checked, row.block_size, row.device) == ("ok", True, 128, tk.device().name)
    assert row.blocks == 3 * tk.device().compute_units
    assert row.time_us > 0
    assert row.noise >= 0
    assert row.samples >= 3
    assert row.items_per_s == pytest.approx(1003e6 / row.time_us)
    assert ("emulated" in row.timer) == (row.backend == "emulator")
    assert row.launch == f"saxpy<<<{row.blocks}, 128>>>(y, x, a, n);"
    assert tk.measure(saxpy(), cache="cold")[["status", "cache", "blocks"]].tolist() == ["ok", "cold", 4]
    assert tk.measure(saxpy(), vcores_per_wgp=2).blocks == 2 * tk.device().multiprocessors


def test_an_empty_problem_runs(saxpy):
    assert tk.measure(saxpy(0)).status == "ok"


def test_scalars_become_the_declared_types():
    source = kernel(
        "double* out, float a, long long b, unsigned char c, bool d, double e", "out[i] = a + b + c + d + e;"
    )
    args = {"out": np.zeros(2), "a": 5.0, "b": 7.0, "c": np.int64(200), "d": 1, "e": 3, "n": 2}
    assert tk.measure(tk.Workload(source, "k", args, size=2, expect={"out": 216})).status == "ok"


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ({"extra": 1}, TypeError, "takes 4 arguments, but 5"),
        ({"x": np.ones(1003)}, TypeError, "x holds float64, but the kernel takes a pointer to float32"),
        ({"x": np.ones(1003, np.int32)}, TypeError, "x holds int32"),
        ({"x": 3}, TypeError, "x=3 is a single value"),
        ({"a": np.ones(1, np.float32)}, TypeError, "a is an array"),
        ({"a": 1e60}, ValueError, "too large"),
        ({"n": 2.5}, TypeError, "n=2.5 must be a whole number"),
        ({"n": 2**63}, ValueError, "outside the kernel's int64"),
        ({"x": [1.0, 2.0]}, TypeError, "must be an array"),
    ],
)
def test_arguments_that_do_not_match_the_kernel(saxpy, args, error, message):
    with pytest.raises(error, match=message):
        tk.measure(saxpy(args=args))


def test_a_count_above_2_to_the_31_never_wraps(saxpy):
    job = saxpy(source=saxpy.source.replace("long long n", "int n"), args={"n": 2**31 + 5})
    with pytest.raises(ValueError, match=r"n=2147483653 is outside the kernel's int32.*wider type"):
        tk.measure(job)


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    n = 2**31 + 77
    source = kernel("unsigned char* x", "if (i < n - MISSED) x[i] = 9;")
    job = tk.Workload(source, "k", {"x": tk.Scratch(n, np.uint8), "n": n}, size=n, expect={"x": 9}, outputs=["x"])
    table = tk.sweep(job, MISSED=[0, 1])
    assert table.status.tolist() == ["ok", "wrong"]
    assert table.reason[1].startswith(f"x[{n - 1}] was never written")


def test_in_place_kernels_start_afresh_and_leave_the_callers_arrays_alone(rng):
    whole = rng.random(2000, np.float32) * 1e30
    x, before = whole[::-2], whole.copy()
    job = tk.Workload(kernel("float* x", "x[i] *= 1000;"), "k", {"x": x, "n": 1000}, size=1000, expect={"x": x * 1000})
    assert tk.sweep(job, block_size=[32, 100, 256]).status.tolist() == ["ok"] * 3
    np.testing.assert_array_equal(whole, before)
    whole[:] = 0
    assert tk.measure(job).status == "ok"


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int64", "uint16"])
def test_half_an_output_is_wrong_even_if_the_array_started_right(dtype):
    c_type = {"float32": "float", "float64": "double", "int8": "char", "int64": "long long"}.get(dtype, "short")
    poison_like = np.full(100, -1).astype(dtype)
    source = kernel(f"{c_type}* y", "if (i < n / PART) y[i] = -1;")
    job = tk.Workload(source, "k", {"y": poison_like, "n": 100}, size=100, expect={"y": poison_like}, outputs="y")
    table = tk.sweep(job, PART=[2, 1])
    assert table.status.tolist() == ["wrong", "ok"]
    other_cause = ", or only from its own poison" if dtype.startswith("float") else ""
    assert f"never written{other_cause} (50 of 100 differ)" in table.reason[0]
    assert np.isnan(table.time_us[0])
    assert tk.best(table).PART == 1


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e20])
def test_the_tolerance_follows_the_scale_of_the_data(scale, rng):
    x = (scale * rng.standard_normal(500)).astype(np.float32)
    source = kernel("float* y, const float* x", "y[i] = x[i] * (i == 7 ? float(ONE) : 1.000001f);")
    args = {"y": np.zeros_like(x), "x": x, "n": 500}
    values = [1, 1.01, "__int_as_float(0x7fc00000)", "__int_as_float(0x7f800000)"]
    table = tk.sweep(tk.Workload(source, "k", args, size=500, expect={"y": x}), ONE=values)
    assert table.status.tolist() == ["ok", "wrong", "wrong", "wrong"]
    assert table.reason[2].startswith("y[7] is nan")
    assert tk.measure(tk.Workload(source, "k", args, size=500, expect={"y": x}, rtol=0.02), ONE=1.01).status == "ok"


@pytest.mark.parametrize("dtype", [np.float16, np.complex64, np.dtype("i4,f4")])
def test_halves_complex_numbers_and_records_are_compared(dtype, rng):
    x = rng.standard_normal(80).astype(np.float16).view(dtype) if dtype is np.float16 else np.arange(1, 9).astype(dtype)
    source = kernel("void* y, const void* x", "((char*)y)[i] = ((const char*)x)[i] ^ (i == n - 1 ? FLIP : 0);")
    job = tk.Workload(source, "k", {"y": np.zeros_like(x), "x": x, "n": x.nbytes}, size=x.nbytes, expect={"y": x})
    table = tk.sweep(job, FLIP=[0, 0x44])
    assert table.status.tolist() == ["ok", "wrong"]
    assert table.reason[1].startswith(f"y[{x.size - 1}]{'.f1' if x.dtype.names else ''} is")


def test_the_last_timed_launch_is_checked_too():
    source = "__device__ int calls;" + kernel("int* y", "y[i] = calls++ == 0;")
    job = tk.Workload(source, "k", {"y": np.zeros(1, np.int32), "n": 1}, size=1, expect={"y": 1})
    assert tk.measure(job).status == "wrong"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"args": {"y": np.zeros(9, "f")}, "expect": {"y": np.zeros(9)}}, "already meets expect for y"),
        ({"expect": {"yy": 1}}, "'yy', which is not in args. Did you mean y"),
        ({"expect": {"y": np.ones(5)}}, r"shape \(5,\), but the argument has \(1003,\)"),
        ({"outputs": ["z"]}, "outputs names 'z'"),
        ({"size": -1}, "size=-1"),
        ({"rtol": -1}, "rtol=-1"),
        ({"knobs": {"blocks": [1], "blocks_per_cu": [1]}}, "give only one"),
    ],
)
def test_malformed_workloads_are_refused_when_built(saxpy, changes, message):
    with pytest.raises(ValueError, match=message):
        saxpy(**changes)


@pytest.mark.parametrize(
    ("prefix", "knobs", "message"),
    [
        ("", {"blocksize": 64}, "never uses it. Did you mean block_size"),
        ("// UNROLL\n", {"UNROLL": 2}, "never uses"),
        ("#ifndef UNROLL\n#define UNROLL 4\n#endif\n", {"UNROLL": 2}, "never uses"),
        ("#define UNROLL 4\n__device__ int u = UNROLL;", {"UNROLL": 2}, "defines UNROLL itself"),
        ("constexpr int UNROLL = 4;", {"UNROLL": 2}, "defines UNROLL itself"),
        ("__device__ int u = UNROLL;", {"UNROLL": "1\n#include <x>"}, "one line"),
        ("", {"n": 5}, "is an argument"),
        ("", {"blocks": 2, "blocks_per_cu": 2}, "give only one"),
        ("", {"block_size": 0}, "block_size=0"),
        ("", {"wave_size": 16}, "wave_size=16"),
        ("", {"timeout": 0}, "timeout=0"),
    ],
)
def test_knobs_that_would_do_nothing_or_harm_are_refused(saxpy, prefix, knobs, message):
    with pytest.raises(ValueError, match=message):
        tk.measure(saxpy(source=prefix + saxpy.source), **knobs)


def test_templates_and_macros_with_defaults():
    source = f"""
    #ifndef SHIFT
    #define SHIFT 0
    #endif
    namespace mine {{
    template <class T, int SCALE> __global__ void k(T* __restrict__ y, long long n) {{ {EACH} y[i] = SCALE + SHIFT; }}
    }}"""
    job = tk.Workload(source, "mine::k<float, SCALE>", {"y": np.zeros(9, "f"), "n": 9}, size=9, expect={"y": 3})
    assert tk.sweep(job, SCALE=[2, 3], SHIFT=[None, 1]).status.tolist() == ["wrong", "ok", "ok", "wrong"]


def test_a_file_as_windows_saves_it_with_a_header_beside_it(tmp_path):
    (tmp_path / "value.h").write_text("#pragma once\n__device__ int value() { return VALUE; }\n")
    text = '#include <hip/hip_runtime.h>\n#include "value.h"\n#include "value.h"\n' + kernel(
        "int* y", "y[i] = value();"
    )
    (tmp_path / "k.hip").write_text(text, encoding="utf-8-sig", newline="\r\n")
    job = tk.Workload(str(tmp_path / "k.hip"), "k", {"y": np.zeros(3, "i"), "n": 3}, size=3, expect={"y": 5})
    assert tk.sweep(job, VALUE=[5, 6]).status.tolist() == ["ok", "wrong"]


@pytest.mark.gpu
def test_raw_kernels_and_cupy_and_torch_arrays(saxpy):
    import cupy

    torch = pytest.importorskip("torch")
    x, y = cupy.arange(200, dtype="f")[::2], torch.ones(100, device="cuda", requires_grad=True)
    args = {"y": y, "x": x, "a": 2, "n": 100}
    job = tk.Workload(cupy.RawKernel(saxpy.source, "saxpy"), args=args, size=100, expect={"y": 2 * x + 1})
    assert tk.measure(job).status == "ok"


def test_two_dimensions_with_dynamic_lds_and_launch_bounds(rng):
    source = """
    extern "C" __global__ void transpose(float* out, const float* in, int width, int height) {
      extern __shared__ float tile[];
      const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * TK_BLOCK_SIZE_Y + threadIdx.y;
      float& mine = tile[threadIdx.y * blockDim.x + threadIdx.x];
      if (x < width && y < height) mine = in[y * width + x];
      __syncthreads();
      if (x < width && y < height) out[x * height + y] = mine;
    }"""
    image = rng.random((37, 50), np.float32)
    args = {"out": np.zeros((50, 37), "f"), "in": image, "width": 50, "height": 37}
    lds = lambda c: 4 * c.block_size[0] * c.block_size[1]  # noqa: E731
    job = tk.Workload(source, "transpose", args, size=(50, 37), expect={"out": image.T}, shared_bytes=lds)
    table = tk.sweep(job, block_size=[(8, 8), (32, 4)], launch_bounds=True)
    assert table.status.tolist() == ["ok", "ok"]
    assert table.blocks.tolist() == [(7, 5), (2, 10)]
    assert table.launch[1].startswith("transpose<<<dim3(2, 10), dim3(32, 4), 512>>>")
    assert tk.sweep(job, block_size=(8, 8)).block_size.tolist() == [(8, 8)]
    assert tk.measure(job).block_size == (16, 16)


def test_several_launches_with_functions_a_check_and_metrics():
    source = """
    extern "C" __global__ void count(int* partials, const int* x, int n) {
      for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(partials + blockIdx.x, x[i]);
    }
    extern "C" __global__ void finish(int* total, const int* partials, int count) {
      for (int i = 0; i < count; i++) *total += partials[i];
    }"""
    made = []

    def data(config):
        made.append(config["length"])
        return np.arange(config["length"], dtype=np.int32)

    job = tk.Workload(
        source,
        [tk.Launch("count", ["partials", "x", "n"]), tk.Launch("finish", ["total", "partials", "count"], 1, 1)],
        args={
            "x": data,
            "n": lambda c: c.length,
            "count": lambda c: c.blocks,
            "partials": lambda c: tk.Scratch(c.blocks, np.int32),
            "total": np.zeros(1, np.int32),
        },
        size=lambda c: c.length,
        knobs={"length": tk.Knob([10, 1000, 13], macro=False)},
        check=lambda c: c.total[0] == c.x.sum() and c.length != 13,
        metrics={"busiest": lambda c: c.partials.max()},
    )
    table = tk.sweep(job, length=..., blocks=[1, 3, None])
    assert table.status.tolist() == ["ok"] * 6 + ["wrong"] * 3
    assert table.busiest[[0, 3]].tolist() == [45, 499500]
    assert sorted(made) == [10, 13, 1000]


def test_with_no_reference_a_grid_that_is_too_small_cannot_win(rng):
    args = {"x": rng.random(5000, np.float32), "n": 5000}
    table = tk.sweep(tk.Workload(kernel("float* x", "x[i] *= 2;"), "k", args, size=5000), blocks=[1, 19, 20, 64])
    assert table.status.tolist() == ["wrong", "wrong", "ok", "ok"]
    assert not table.checked.any()
    assert "no reference was given" in table.reason[0]
    assert "no reference was given" in tk.best(table).note


def test_with_no_reference_variants_must_agree_beyond_rounding(rng):
    job = tk.Workload(kernel("float* x", "x[i] *= BY;"), "k", {"x": rng.random(99, np.float32), "n": 99}, size=99)
    assert tk.best(tk.sweep(job, BY=[2, 2.000001])).status == "ok"
    assert tk.measure(job, BY="__int_as_float(0x7fc00000)").status == "wrong"
    with pytest.raises(ValueError, match="disagree with each other"):
        tk.best(tk.sweep(job, BY=[2, 3]))


SHARED_DEFAULTS = """
#ifndef GUARD
#define A 1
#define B 1
#endif
__global__ void k(int* y) { y[threadIdx.x] = A + B; }"""


def test_defaults_that_share_an_ifndef_act_together():
    job = tk.Workload(SHARED_DEFAULTS.replace("GUARD", "A"), "k", {"y": np.zeros(64, "i")}, size=64, expect={"y": 5})
    assert tk.measure(job, A=2, B=3, block_size=64).status == "ok"
    with pytest.raises(ValueError, match="defines B itself unless A is set"):
        tk.measure(job, B=3, block_size=64)


def test_defaults_for_builds_without_kernel_tuner_give_way():
    source, y = SHARED_DEFAULTS.replace("GUARD", "kernel_tuner"), np.zeros(64, "i")
    job = tk.from_kernel_tuner("k", source, 64, [y], {"block_size_x": [64], "A": [2], "B": [3]}, answer=[y + 5])
    assert tk.measure(job).status == "ok"


def test_a_block_side_whose_guard_is_unset_keeps_its_default():
    source = SHARED_DEFAULTS.replace("GUARD", "kernel_tuner").replace("B", "block_size_y")
    job = tk.Workload(source, "k", {"y": np.zeros(64, "i")}, size=64, expect={"y": 2})
    assert tk.measure(job, block_size=64)[["status", "launch"]].tolist() == ["ok", "k<<<1, 64>>>(y);"]


def test_the_kernels_own_names_in_another_order_are_refused_unless_meant():
    source, (a, b) = "__global__ void k(int* a, const int* b) { *a = *b; }", np.array([[1], [2]], "i")
    with pytest.raises(ValueError, match="k takes a, b, not b, a"):
        tk.Workload(source, "k", {"b": b, "a": a})
    swapped = tk.Workload(source, tk.Launch("k", ["b", "a"]), {"a": a, "b": b}, size=1, expect={"b": 1})
    assert tk.measure(swapped, block_size=1).status == "ok"


def test_the_launch_names_a_knob_that_acts_through_an_argument(saxpy):
    job = saxpy(knobs={"a": tk.Knob([0.5], macro=False, problem=False)})
    assert tk.measure(job).launch.endswith("(y, x, a, n);  // with a=0.5")


@pytest.mark.parametrize("name", ["symbols", "expect", "knobs", "metrics"])
@pytest.mark.parametrize("given", [np.zeros(3), ["y"]])
def test_what_must_be_a_dict_is_named(saxpy, name, given):
    with pytest.raises(TypeError, match=f"{name} must be a dict"):
        saxpy(**{name: given})


def test_a_dict_of_lists_is_not_taken_for_points(saxpy):
    with pytest.raises(TypeError, match=r"sweep\(job, \*\*knobs\)"):
        tk.sweep(saxpy(), {"block_size": [64, 128]})


def test_a_slip_in_a_check_is_placed_in_the_check(saxpy):
    def is_positive(c):
        return c.Y > 0

    reason = tk.measure(saxpy(check=is_positive)).reason
    assert reason.endswith(f"line {is_positive.__code__.co_firstlineno + 1})")
    assert "config.py" not in reason
