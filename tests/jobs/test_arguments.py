"""Arguments as real kernels take them: variables, null pointers, vectors, tables, structs, bf16 and strides."""

import ml_dtypes
import numpy as np
import pytest

import toolkit as tk

N = 37


def kernel(parameters, body, before=""):
    return f"{before}\n__global__ void k({parameters}) {{ const int i = threadIdx.x; if (i >= {N}) return; {body} }}"


def outcome(source, args, **more):
    row = tk.measure(tk.Workload(source, "k", args, size=N, **more), block_size=64)
    return row.status, row.reason


@pytest.fixture
def x(rng):
    return rng.random(N, np.float32) + 1


VARIABLES = """
struct Settings { int count; float gain; const float* bias; };
__constant__ float mask[8];
static __constant__ float2 unused[2], shift;
namespace outer { namespace { __constant__ Settings settings; } __device__ unsigned calls; }
__device__ float* target;
__constant__ int preset[2] = {1, 2};
"""
USES_ALL = "target[i] = mask[i % 8] * outer::settings.gain + outer::settings.bias[i] + shift.y + preset[1]; atomicAdd(&outer::calls, 1);"


def test_symbols_are_set_restored_and_checked(x):
    mask = np.arange(1, 6, dtype=np.float32)
    symbols = {
        "mask": mask,
        "shift": (0, 0.5),
        "settings": {"count": N, "gain": lambda c: c.gain, "bias": x},
        "outer::calls": 3,
        "target": np.zeros(N, np.float32),
    }
    want = lambda c: np.r_[mask, 0, 0, 0][np.arange(N) % 8] * c.gain + x + 2.5  # noqa: E731
    knobs = {"gain": tk.Knob([2, 3], macro=False), "block_size": [64]}
    source = kernel("", USES_ALL, VARIABLES)
    job = tk.Workload(source, "k", symbols=symbols, size=N, expect={"target": want, "outer::calls": 3 + N}, knobs=knobs)
    table = tk.sweep(job)
    assert table.status.tolist() == ["ok", "ok"], table.reason[0]
    assert tk.run(job)[1]["outer::calls"] == 3 + N
    job = tk.Workload(source, "k", symbols=symbols, size=N, expect={"outer::calls": N}, knobs=knobs)
    assert tk.measure(job).reason.startswith(f"outer::calls[0] is {3 + N}, not {N}")


@pytest.mark.compilers
def test_symbols_and_structs_compile_for_either_vendor(x, compiler_for):
    symbols = {"mask": x[:8], "settings": {"count": 1, "gain": 1, "bias": x}, "calls": 0}
    job = tk.Workload(kernel("Settings s", USES_ALL, VARIABLES), "k", {"s": symbols["settings"]}, symbols=symbols)
    table = tk.compile_for(job, targets=[compiler_for("gfx942"), compiler_for("sm_90")])
    assert set(table.status) == {"ok"}, table.reason.tolist()


def test_a_constant_with_no_value_is_never_timed(x):
    source = kernel("float* y", "y[i] = USE ? preset[0] : 0;\n#if USE\ny[i] += mask[0];\n#endif\n", VARIABLES)
    table = tk.sweep(tk.Workload(source, "k", {"y": x}, size=N), USE=[1, 0])
    assert table.status.tolist() == ["infeasible", "ok"]
    assert "__constant__ mask (kernel.cu:3)" in table.reason[0]
    assert "symbols={'mask'" in table.reason[0]


@pytest.mark.parametrize(
    ("symbols", "error", "message"),
    [
        ({"mask": np.ones(9, "f")}, ValueError, "mask has 36 bytes, and there is room for 32"),
        ({"mask": np.ones(8)}, TypeError, "mask holds float64, but the kernel declares 8 of float32"),
        ({"preset": np.ones(1, "i")}, ValueError, "needs all 8 bytes"),
        ({"y": 1}, ValueError, "in both args and symbols"),
    ],
)
def test_symbols_that_do_not_fit(symbols, error, message, x):
    with pytest.raises(error, match=message):
        outcome(kernel("float* y", "y[i] = 1;", VARIABLES), {"y": x}, symbols=symbols)


def test_a_misspelt_symbol_is_named(x):
    _, reason = outcome(kernel("float* y", "y[i] = 1;", VARIABLES), {"y": x}, symbols={"masks": x})
    assert "masks, which is no __constant__ or __device__ variable" in reason
    assert "Did you mean mask" in reason


def test_null_pointers_and_vector_types(x):
    source = kernel(
        "float* y, const float* bias, int2 a, dim3 b, float3 c, uchar4 d",
        "y[i] = (bias ? 99 : 0) + a.y + b.x * b.z + c.z + d.w;",
    )
    args = {"y": x, "bias": None, "a": (1, -2), "b": (5, 6), "c": [0, 0, 0.5], "d": np.array([0, 0, 0, 200], "u1")}
    assert outcome(source, args, expect={"y": 203.5}) == ("ok", "")
    for change, error, message in [
        ({"a": (1, 2, 3)}, ValueError, "a has 3 values, but the kernel takes 2 of int32"),
        ({"a": (1, 2.5)}, TypeError, r"a\.1=2.5 must be a whole number"),
        ({"a": 1}, TypeError, "must be a tuple of 2 of int32"),
        ({"a": None}, TypeError, "must be a tuple"),
    ]:
        with pytest.raises(error, match=message):
            outcome(source, args | change, expect={"y": 203.5})


def test_a_table_of_pointers_is_restored_and_checked_by_path(x):
    body = "planes[1][i] += inputs[0][i] + planes[0][i]; __syncthreads(); if (i == 0) planes[0] = planes[1];"
    source = kernel("float** planes, const float* const* inputs", body)
    args = {"planes": [x, 2 * x], "inputs": [3 * x, None]}
    assert outcome(source, args, expect={"planes.1": 6 * x}, check=lambda c: (c.planes[0] == x).all()) == ("ok", "")
    assert outcome(source, args, expect={"planes.1": 5 * x})[1].startswith("planes.1[")
    with pytest.raises(ValueError, match=r"'planes\.2', which is not in args"):
        outcome(source, args, expect={"planes.2": x})


STRUCTS = """
struct Shape { char rank; size_t sides[3]; };
template <class T> struct View { bool negate; T* __restrict__ data; Shape shape; const T* others[2]; half scale; };
"""


def view_of(x):
    shape = {"rank": 2, "sides": (4, 2**40)}
    return {"negate": True, "data": x, "shape": shape, "others": [None, 2 * x], "scale": 1.5}


def test_structs_that_hold_arrays_by_value_by_pointer_and_from_functions(x):
    body = "v.data[i] = -v.negate * v.others[1][i] * float(v.scale) + (v.shape.sides[1] >> 40) + v.shape.sides[2] + many[1].shape.rank;"
    source = kernel("View<float> v, const View<float>* many", body, STRUCTS)
    for view in (view_of(x), lambda c: view_of(x)):
        args = {"v": view, "many": [view_of(x), view_of(x)]}
        assert outcome(source, args, expect={"v.data": 3 - 3 * x}) == ("ok", "")


def test_a_dict_that_does_not_match_its_struct(x):
    source = kernel("float* y, P p", "y[i] = p.rows;", "struct P { int rows, columns; };")
    assert outcome(source, {"y": x, "p": {"height": 3, "default": 4}}, expect={"y": 3}) == ("ok", "")
    with pytest.raises(ValueError, match="columns out of its place"):
        outcome(source, {"y": x, "p": {"columns": 4, "rows": 3}})
    assert "one entry for each field" in outcome(source, {"y": x, "p": {"rows": 3}})[1]


def test_a_records_floats_get_tolerances_and_its_padding_is_ignored(x):
    dtype = np.dtype([("id", "u1"), ("at", "f4", 2), ("mass", "f8")], align=True)
    want = np.zeros(N, dtype)
    want["id"], want["at"], want["mass"] = np.arange(N), x[:, None], 1e-9 * x
    body = "memset(out + i, 0x55, sizeof(Body)); out[i].id = i + (i == 5) * ID; out[i].at[0] = out[i].at[1] = x[i] * AT; out[i].mass = 1e-9f * x[i];"
    source = kernel("Body* out, const float* x", body, "struct Body { unsigned char id; float at[2]; double mass; };")

    def reasons(**tolerance):
        job = tk.Workload(source, "k", {"out": np.zeros(N, dtype), "x": x}, size=N, expect={"out": want}, **tolerance)
        return [
            reason.split(" ")[0]
            for reason in tk.sweep(job, [{"ID": 0, "AT": 1.00001}, {"ID": 1, "AT": 1}, {"ID": 0, "AT": 1.05}]).reason
        ]

    assert reasons() == ["", "out[5].id", f"out[{N - 1}].at"]
    assert reasons(rtol=0.1) == ["", "out[5].id", ""]


def bf16_outcomes(x, want, **tolerance):
    source = kernel("__nv_bfloat16* x, __nv_bfloat16 a", "x[i] = float(x[i] * a) * BY;")
    job = tk.Workload(source, "k", {"x": x, "a": 3}, size=N, expect={"x": want}, **tolerance)
    return tk.sweep(job, BY=[1.008, 1.08]).status.tolist()


def test_bf16_from_ml_dtypes(x):
    x = x.astype(ml_dtypes.bfloat16)
    assert bf16_outcomes(x, 3 * x.astype("f")) == bf16_outcomes(x, (3 * x).astype(x.dtype)) == ["ok", "wrong"]
    assert bf16_outcomes(x, 3 * x.astype("f"), rtol=0.05) == ["ok", "ok"]
    for c_type in ("float", "__half"):
        with pytest.raises(TypeError, match="x holds bfloat16"):
            outcome(kernel(f"{c_type}* x", ""), {"x": x})


def test_bf16_and_strides_from_pytorch(x):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(x, dtype=torch.bfloat16, device="cuda" if torch.cuda.is_available() else "cpu")
    assert bf16_outcomes(tensor, 3 * tensor) == bf16_outcomes(tensor, lambda c: 3 * c.x) == ["ok", "wrong"]
    matrix = torch.rand(3, N, device=tensor.device).T
    args = {"y": x, "a": matrix, "s0": matrix.stride(0), "s1": matrix.stride(1)}
    assert outcome(COLUMN, args, expect={"y": matrix[:, 2]}) == ("ok", "")


COLUMN = kernel("float* y, const float* a, int s0, int s1", "y[i] = a[i * s0 + 2 * s1];")


@pytest.mark.parametrize(
    "view",
    [np.transpose, lambda a: a[:, :N].T[::1, :5], lambda a: np.broadcast_to(a[0, :4], (N, 4)), lambda a: a.T[:, ::2]],
)
def test_an_array_passed_with_its_strides_keeps_them(view, x, rng):
    a = view(rng.random((9, N), np.float32))
    args = {"y": x, "a": a, "s0": a.strides[0] // 4, "s1": a.strides[1] // 4}
    assert outcome(COLUMN, args, expect={"y": a[:, 2]}) == ("ok", "")


def test_without_its_strides_an_array_goes_in_c_order(x, rng):
    a = rng.random((9, N), np.float32).T
    assert outcome(COLUMN, {"y": x, "a": a, "columns": 9, "step": 1}, expect={"y": a[:, 2]}) == ("ok", "")
    assert (
        "a went to the kernel in C order" in outcome(COLUMN, {"y": x, "a": a, "p": 2, "q": 3}, expect={"y": a[:, 2]})[1]
    )


def test_a_column_major_output_with_its_leading_dimension(x):
    source = kernel(
        "float* out, int ldc, const float* x",
        "for (int j = 0; j < 3; j++) out[i + j * ldc] = x[i] + j + (i == 4 && j == 1) * BAD;",
    )
    args = {"out": np.zeros((N, 3), "f", order="F"), "ldc": N, "x": x}
    job = tk.Workload(source, "k", args, size=N, expect={"out": x[:, None] + [0, 1, 2]}, outputs=["out"])
    table = tk.sweep(job, BAD=[0, 1])
    assert [reason.split(" is")[0] for reason in table.reason] == ["", "out[4, 1]"]
    np.testing.assert_allclose(tk.run(job, BAD=0)[1]["out"][:, 2], x + 2)
