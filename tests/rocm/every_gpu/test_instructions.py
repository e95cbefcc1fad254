"""The interpreter against NumPy, on whatever instructions the real compiler picks."""

import numpy as np
import pytest

COUNT = 200  # which leaves a wave partly empty
# A C++ expression of a, b and c, and the same in NumPy.
OF_ANY_TYPE = {
    "a + b": lambda a, b, c: a + b,
    "a - b": lambda a, b, c: a - b,
    "a * b": lambda a, b, c: a * b,
    "-a": lambda a, b, c: -a,
    "a < b ? c : a": lambda a, b, c: np.where(a < b, c, a),
    "(a <= b) + 2 * (a == c) + 4 * (b != c) + 8 * !(a > c)": (
        lambda a, b, c: (a <= b) + 2 * (a == c) + 4 * (b != c) + 8 * ~(a > c)
    ),
}
OF_INTEGERS = {
    "U(a) * U(b) + U(c)": lambda a, b, c: a * b + c,
    "a / T(b & 0x7b | 2)": lambda a, b, c: (a - np.fmod(a, b & 0x7B | 2)) // (b & 0x7B | 2),
    "U(a) % U(b | 1)": lambda a, b, c: unsigned(a) % unsigned(b | 1),
    "a / 7": lambda a, b, c: (a - np.fmod(a, 7)) // 7,
    "a >> (b & BITS - 1)": lambda a, b, c: a >> (b & 8 * a.itemsize - 1),
    "U(a) << (b & BITS - 1) | c": lambda a, b, c: a << (b & 8 * a.itemsize - 1) | c,
    "(a & b | ~a & c) ^ (a >> 3 & 15)": lambda a, b, c: (a & b | ~a & c) ^ (a >> 3 & 15),
    "min(min(a, b), c)": lambda a, b, c: np.minimum(np.minimum(a, b), c),
    "max(min(a, T(100)), T(3))": lambda a, b, c: np.clip(a, 3, 100),
    "U(a) > U(b) ? U(a) - U(b) : 0": lambda a, b, c: np.where(unsigned(a) > unsigned(b), a - b, 0),
    "__popcll(U(a))": lambda a, b, c: np.bitwise_count(unsigned(a)),
    "__clzll(U(a))": lambda a, b, c: np.array([64 - int(each).bit_length() for each in unsigned(a)]),
    "__ffsll((unsigned long long)U(a))": lambda a, b, c: np.array([(int(x) & -int(x)).bit_length() for x in a]),
    "__builtin_bswap64(U(a)) >> 64 - BITS": lambda a, b, c: a.byteswap(),
    "U(float(a) / 4 + 0x1p62f > 0 ? 1 : 0) + T(double(a) / 4)": lambda a, b, c: (
        (a.astype("f4") / 4 + 2.0**62 > 0).astype(a.dtype) + (a / 4).astype(a.dtype)
    ),
}
# With these the result is exact.
OF_FLOATS = {
    "a / b": lambda a, b, c: a / b,
    "__builtin_elementwise_abs(a) - -b": lambda a, b, c: abs(a) - -b,
    "__builtin_elementwise_min(a, b) + T(0)": lambda a, b, c: np.fmin(a, b) + 0,
    "__builtin_elementwise_max(__builtin_elementwise_min(a, T(1)), T(0))": lambda a, b, c: np.fmax(np.fmin(a, 1), 0),
    "__builtin_elementwise_floor(a)": lambda a, b, c: np.floor(a),
    "__builtin_elementwise_ceil(a)": lambda a, b, c: np.ceil(a),
    "__builtin_elementwise_trunc(a)": lambda a, b, c: np.trunc(a),
    "__builtin_elementwise_rint(a)": lambda a, b, c: np.rint(a),
    "__builtin_elementwise_copysign(a, b)": lambda a, b, c: np.copysign(a, b),
    "__builtin_isnan(a) + 2 * __builtin_isinf(b) + 4 * __builtin_isfinite(c)": (
        lambda a, b, c: np.isnan(a) + 2 * np.isinf(b) + 4 * np.isfinite(c)
    ),
    "float(a) * 3": lambda a, b, c: a.astype("f4") * 3,
}
# The names are the same in C and in NumPy, once "arc" is "a".
FUNCTIONS = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arctan sinh tanh".split()
C_TYPES = {
    "i1": "signed char", "u1": "unsigned char", "i2": "short", "u2": "unsigned short", "i4": "int", "u4": "unsigned",
    "i8": "long long", "u8": "unsigned long long", "f2": "_Float16", "f4": "float", "f8": "double",
}  # fmt: skip
# On the vector unit, and on the scalar unit as far as the compiler can: there each block has one element.
INDICES = {"threadIdx.x": ((1,), (COUNT,)), "blockIdx.x": ((COUNT,), (1,))}


def unsigned(values):
    return values.view(f"u{values.itemsize}")


def operands(code, rng):
    dtype = np.dtype(code)
    if dtype.kind == "f":
        values = (rng.standard_normal((3, COUNT)) * 4.0 ** rng.integers(-4, 5, (3, COUNT))).astype(dtype)
        edges = [0.0, -0.0, 0.5, 2.5, -1, np.inf, -np.inf, np.nan, np.finfo(dtype).max, np.finfo(dtype).tiny / 8]
    else:
        values = rng.integers(0, 256, (3, COUNT * dtype.itemsize), np.uint8).view(dtype)
        values >>= rng.integers(0, 8 * dtype.itemsize, values.shape).astype(dtype)
        edges = [0, 1, 2, np.iinfo(dtype).min, np.iinfo(dtype).max]
    values[:, : COUNT // 3] = rng.choice(np.array(edges, dtype), (3, COUNT // 3))
    return values


@pytest.fixture
def evaluate(cupy, module_of):
    """Gives each expression's values for the operands, on each unit."""

    def values_of(expressions, given):
        code = given.dtype.str[1:]
        stores = "".join(f"y[{row * COUNT} + i] = T({text});\n" for row, text in enumerate(expressions))
        source = f"typedef {C_TYPES[code]} T; typedef {C_TYPES['u' + code[1:]]} U; enum {{ BITS = 8 * sizeof(T) }};"
        for number, index in enumerate(INDICES):
            source += f"""extern "C" __global__ void k{number}(T* __restrict__ y, const T* __restrict__ x) {{
                const unsigned i = {index}; const T a = x[i], b = x[{COUNT} + i], c = x[{2 * COUNT} + i]; {stores} }}"""
        module = module_of(source, "-fwrapv", "-ffp-contract=off")
        for number, shape in enumerate(INDICES.values()):
            results = cupy.empty((len(expressions), COUNT), given.dtype)
            module.get_function(f"k{number}")(*shape, (results, cupy.asarray(given)))
            yield from zip(expressions, results.get(), strict=True)

    return values_of


@pytest.mark.parametrize("code", C_TYPES)
def test_arithmetic_is_numpys(code, evaluate, rng):
    given, cases = operands(code, rng), OF_ANY_TYPE | (OF_FLOATS if code[0] == "f" else OF_INTEGERS)
    with np.errstate(all="ignore"):
        for text, got in evaluate(cases, given):
            np.testing.assert_array_equal(got, cases[text](*given).astype(code), text)


@pytest.mark.parametrize("code", ["f4", "f8"])
def test_the_maths_library_is_numpys_to_a_few_roundings(code, evaluate, rng):
    a, b, _ = given = operands(code, rng)
    with np.errstate(all="ignore"):
        cases = {f"{name.replace('arc', 'a')}(a)": getattr(np, name)(a) for name in FUNCTIONS}
        cases |= {"pow(a, b)": a**b, "fmod(a, b)": np.fmod(a, b), "atan2(a, b)": np.arctan2(a, b)}
        cases |= {"hypot(a, b)": np.hypot(a, b), "ldexp(a, 5)": a * 32, "rsqrt(a)": 1 / np.sqrt(a)}
    limits = np.finfo(code)
    for text, got in evaluate(cases, given):
        np.testing.assert_allclose(got, cases[text], 8 * limits.eps, limits.smallest_normal, err_msg=text)


@pytest.mark.parametrize("code", ["f2", "f4", "i2", "u2"])
def test_pairs_of_numbers(code, cupy, compiled, rng):
    body = f"""typedef {C_TYPES[code]} Pair __attribute__((ext_vector_type(2)));
        Pair *y = (Pair*)out + 4 * threadIdx.x; const Pair *x = (const Pair*)in + 3 * threadIdx.x;
        const Pair a = x[0], b = x[1], c = x[2];
        y[0] = a * b + c; y[1] = a.yx - b.xx; y[2] = __builtin_elementwise_max(a, Pair(c.yy)) * 2;
        y[3] = Pair{{a.y, b.x}} + 1;"""
    x = rng.integers(1, 40, (COUNT, 3, 2)).astype(code)
    y, (a, b, c) = cupy.empty((COUNT, 4, 2), code), x.transpose(1, 0, 2)
    compiled("void* out, const void* in", body)((1,), (COUNT,), (y, cupy.asarray(x)))
    want = [a * b + c, a[:, ::-1] - b[:, :1], np.maximum(a, c[:, 1:]) * 2, np.c_[a[:, 1], b[:, 0]] + 1]
    np.testing.assert_array_equal(y.get(), np.stack(want, 1))


@pytest.mark.parametrize("place", ["global", "LDS"])
def test_atomic_operations(place, cupy, compiled, rng):
    x = rng.integers(-1000, 1000, COUNT, np.int32)
    body = f"""__shared__ Totals in_lds;
        Totals& t = {"in_lds" if place == "LDS" else "*out"};
        const int value = x[threadIdx.x];
        if (threadIdx.x == 0) t = {{}};
        __syncthreads();
        atomicAdd(&t.wide, value); atomicAdd(&t.real, value); atomicAdd(&t.single, value);
        atomicMin(&t.least, value); atomicMax(&t.greatest, value); atomicXor(&t.mixed, value); atomicInc(&t.wrapped, 6);
        for (int seen = 0, old; (old = atomicCAS(&t.swapped, seen, seen + value)) != seen;) seen = old;
        __syncthreads();
        if (threadIdx.x == 0) *out = t;"""
    fields = (
        "unsigned long long wide; double real; float single; int least; unsigned greatest, mixed, wrapped; int swapped;"
    )
    kernel = compiled("Totals* out, const int* x", body, before=f"struct Totals {{ {fields} }};")
    out = cupy.empty(40, np.uint8)
    kernel((1,), (COUNT,), (out, cupy.asarray(x)))
    want = (*[x.sum()] * 3, x.min(), unsigned(x).max(), np.bitwise_xor.reduce(unsigned(x)), COUNT % 7, x.sum())
    assert out.get().view("i8,f8,f4,i4,u4,u4,u4,i4").item() == want


@pytest.mark.parametrize("length", [12, 300], ids=["in registers", "in scratch memory"])
def test_calls_and_a_threads_own_array(length, cupy, compiled):
    triangle = "__device__ __noinline__ int triangle(int n) { return n < 2 ? n : n + triangle(n - 1); }"
    body = f"""int own[{length}];
        for (int i = 0; i < {length}; i++) own[i] = y[threadIdx.x] + i;
        own[at] = triangle(threadIdx.x % 9);
        y[threadIdx.x] = own[threadIdx.x % {length}] + own[at + 1];"""
    t = np.arange(COUNT, dtype=np.int32)
    y = cupy.asarray(t)
    compiled("int* y, int at", body, before=triangle)((1,), (COUNT,), (y, np.int32(5)))
    np.testing.assert_array_equal(y.get(), np.where(t % length == 5, t % 9 * (t % 9 + 1) // 2, t + t % length) + t + 6)


def test_cupys_own_kernels(cupy, rng):
    x = rng.random((30, 70), np.float32)

    def softmax(xp, x):
        raised = xp.exp(x - x.max(1, keepdims=True))
        return raised / raised.sum(1, keepdims=True)

    np.testing.assert_allclose(softmax(cupy, cupy.asarray(x).T).get(), softmax(np, x.T), rtol=1e-5)


@pytest.mark.parametrize(("options", "want"), [(["-fgpu-flush-denormals-to-zero"], 0), ([], 3e-40)])
def test_denormals_are_flushed_only_if_the_kernel_was_compiled_so(options, want, cupy, compiled):
    x = cupy.asarray(np.float32([1e-40]))
    compiled("float* x", "x[threadIdx.x] *= 3;", *options)((1,), (1,), (x,))
    assert x.get()[0] == pytest.approx(want, rel=1e-4, abs=0)


def test_blocks_are_dealt_to_every_cu_and_can_tell_where_and_when_they_ran(arch, cupy, compiled):
    # HIP's own __smid gives the WGP on gfx11, and reads a register that gfx12 does not have.
    where = "__builtin_amdgcn_s_getreg(23 | 8 << 6 | 5 << 11)" if arch.startswith("gfx1") else "__smid()"
    body = (
        f"y[3 * blockIdx.x] = wall_clock64(); y[3 * blockIdx.x + 1] = {where}; y[3 * blockIdx.x + 2] = wall_clock64();"
    )
    y = cupy.empty((8, 3), np.int64)
    compiled("long long* y", body)((8,), (1,), (y,))
    start, unit, end = y.get().T
    assert np.unique(unit, return_counts=True)[1].tolist() == [2, 2, 2, 2]
    assert (start < end).all()
