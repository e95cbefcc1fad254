"""Complete files, as projects have them. Each runs here, and compiles for both vendors."""

import re

import numpy as np
import pytest

import toolkit as tk

HOST = """
#include <cuda_runtime.h>
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>
int main(int count, char** words) {
  std::vector<int> data{1, 2};
  const char* text = "a } brace, a ; and a // in a string";
  const char* raw = R"x( } " )x";
  auto both = [&](int i) { return data[i] + '}'; };
  k<<<1, 4>>>(nullptr);
  std::cout << both(0) << 1'000'000 << std::endl;
}
"""
# Each defines a kernel k(int* y), which must write 7.
SOURCES = {
    "overloads and operators": """
        struct V { int a; };
        __device__ V operator+(V l, V r) { return {l.a + r.a}; }
        __device__ int pick(float) { return 0; }
        __device__ int pick(V v) { return v.a; }
        int pick(std::string text) { return text.size(); }
        __device__ float2 operator*(float2 l, int r) { return make_float2(l.x * r, l.y * r); }
        __global__ void k(int* y) { *y = pick(V{2} + V{3}) + (make_float2(1, 1) * 2).y; }""",
    "specialisations": """
        struct OnHost { std::vector<int> items; };
        template <class T> struct Trait { static constexpr int value = 0; };
        typedef float Real;
        template <> struct Trait<Real> { static constexpr int value = 3; };
        template <> struct Trait<OnHost> { static constexpr int value = 9; };
        template <class T> struct Trait<T*> { static constexpr int value = 1; };
        template <class T> __device__ int four() { return 0; }
        template <> __device__ int four<char>() { return 3; }
        __global__ void k(int* y) { *y = Trait<float>::value + Trait<int*>::value + four<char>(); }""",
    "a class with host members": """
        class Box {
         public:
          Box(const std::vector<int>& items) : n{int(items.size())}, m(0) { cudaMalloc(&p, 4); }
          __host__ __device__ Box(int n) : n{n}, m{1} {}
          void print() const;
          std::string name() const { return "box"; }
          __device__ int get() const;
          __host__ __device__ explicit operator int() const { return m; }
         private:
          int n, m; void* p;
        };
        void Box::print() const { std::cout << n; }
        __device__ int Box::get() const { return n; }
        __global__ void k(int* y) { *y = Box(6).get() + int(Box(0)); }""",
    "host names that the kernel also uses": """
        std::vector<float> sum;
        const std::string name = "x";
        int ask() { return 3; }
        const int limit = ask();
        struct step { std::string text; };
        void total(float* on_host) { std::cout << on_host; }
        __global__ void k(int* y) { int sum = 1, name = 2, limit = 1, step = 1, total = 2; *y = sum + name + limit + step + total; }""",
    "namespaces": """
        namespace a::b { constexpr int three = 3; namespace { __device__ int one() { return 1; } } }
        namespace c = a::b;
        namespace a { inline namespace v2 { enum Colour { RED, GREEN = 3, BLUE }; } }
        using namespace a;
        using namespace std;
        using std::string;
        namespace outer { static __global__ void __launch_bounds__(64) k(int* y) { *y = c::three + c::one() + GREEN; } }""",
    "extern C under ifdef": """
        #ifdef __cplusplus
        extern "C" {
        #endif
        typedef struct { int a[2]; } Pair, *PairPointer;
        void on_host(FILE* file);
        __global__ void k(int* y);
        #ifdef __cplusplus
        }
        #endif
        __global__ void k(int* y) { Pair p = {{3, 4}}; PairPointer q = &p; *y = q->a[0] + q->a[1]; }""",
    "macros that declare": """
        #ifdef __CUDACC__
        #define BOTH __host__ __device__
        #else
        #define BOTH
        #endif
        #define GIVE(name, value) BOTH inline int give_##name() { return value; }
        #define KERNEL(name) __global__ void name(int* y)
        GIVE(three, 3) GIVE(four, 4)
        TORCH_LIBRARY(mine, m) { m.def("x", &x); }
        REGISTER_THING(mine)
        KERNEL(k) { *y = give_three() + give_four(); }""",
    "pointers to functions and lambdas": """
        using Step = int (*)(int);
        typedef int (*Other)(int);
        __device__ int twice(int x) { return 2 * x; }
        template <Step F, class = std::enable_if_t<(3 > 2)>> __device__ int apply(int x) { return F(x); }
        constexpr int first = 1, second[2] = {0, 1};
        static_assert(first == 1, "kept");
        static_assert(sizeof(std::string) > 1, "left out");
        __global__ void k(int* y) { constexpr Other f = twice; constexpr int s = second[1]; *y = apply<twice>(first) + f(2) + [] { return s; }(); }""",
    "packing": """
        #pragma pack(push, 1)
        struct Tight { char c; int i; };
        #pragma pack(pop)
        struct alignas(2) Loose { char c; };
        __global__ void k(int* y) { *y = sizeof(Tight) + sizeof(Loose); }""",
    "its own standard names": """
        typedef unsigned long uint64_t;
        typedef unsigned char uchar;
        struct half { int bits; };
        using std::size_t;
        constexpr float M_PI = 3;
        __global__ void k(int* y) { *y = uint64_t(1) + uchar(1) + half{1}.bits + size_t(1) + M_PI; }""",
    "assembly that is never reached": """
        template <class T> __device__ T seven() { return 7; }
        template <> __device__ inline short seven<short>() { short s; asm volatile("mov.b16 %0, 7;" : "=h"(s)); return s; }
        template <> __device__ inline char seven<char>() { int v; asm("v_mov_b32 %0, 7" : "=v"(v)); return v; }
        __global__ void k(int* y) { asm volatile("" ::: "memory"); *y = seven<int>(); }""",
    "a kernel for newer NVIDIA chips": """
        #if __CUDA_ARCH__ >= 530
        __global__ void k(int* y) { *y = __half2float(__float2half(7)); }
        #endif""",
    "assertions that are off": """
        #define NDEBUG
        #include <cassert>
        __global__ void k(int* y) { assert(false); *y = 7; }""",
}


def seven(source, name="k", **more):
    return tk.Workload(source, name, {"y": np.zeros(1, np.int32)}, size=1, expect={"y": 7}, **more)


def written(folder, **files):
    for name, text in files.items():
        path = folder / name.replace("__", "/").replace("_dot_", ".")
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    return folder / "main.cu"


@pytest.mark.parametrize("name", SOURCES)
def test_a_whole_file_runs(name, tmp_path):
    row = tk.measure(seven(written(tmp_path, main_dot_cu=SOURCES[name] + HOST)), block_size=1)
    assert (row.status, row.reason) == ("ok", "")


@pytest.mark.compilers
@pytest.mark.parametrize("arch", ["gfx942", "sm_90"])
def test_whole_files_compile_for_either_vendor(arch, compiler_for):
    for name, source in SOURCES.items():
        table = tk.compile_for(source + HOST, "k", targets=compiler_for(arch))
        assert table.status.tolist() == ["ok"], (name, table.reason[0])


@pytest.mark.parametrize("options", [["-I", "include"], ["-Iinclude"], "-I include -I.", ["--include-path=include"]])
def test_include_folders_in_every_spelling(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(
        tmp_path,
        main_dot_cu='#include <value.h>\n#include "value.h"\n__global__ void k(int* y) { *y = value(); }' + HOST,
        include__value_dot_h='#pragma once\n#include "inner.h"\n__device__ int value() { return VALUE + INNER; }',
        include__inner_dot_h="#define INNER 1",
    )
    table = tk.sweep(seven("main.cu", options=options), VALUE=[6, 5], block_size=1)
    assert table.status.tolist() == ["ok", "wrong"]


def test_an_edited_or_deleted_header_is_never_served_from_a_cache(tmp_path):
    main = written(tmp_path, main_dot_cu="#include <value.h>\n__global__ void k(int* y) { *y = VALUE; }")

    def status_with(header):
        if header:
            written(tmp_path, include__value_dot_h=header)
        else:
            (tmp_path / "include" / "value.h").unlink()
        job = seven(main, options=["-I", tmp_path / "include"])
        return tk.measure(job, store=tmp_path / "rows.results").status

    headers = ["#define VALUE 7", "#define VALUE 8", "#error no", None]
    assert [status_with(header) for header in headers] == ["ok", "wrong", "compile_error", "compile_error"]


def test_a_header_that_is_not_found_is_named_even_when_the_kernel_runs(tmp_path):
    row = tk.measure(
        seven(written(tmp_path, main_dot_cu='\n#include "config.h"\n__global__ void k(int* y) { *y = 7; }'))
    )
    assert row.status == "ok"
    assert f"without config.h ({tmp_path}/main.cu:2)" in row.reason
    assert "config.h" in tk.best(row.to_frame().T).note


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ("\n\n__device__ int f() { return nothing; }", [r"inner\.h[:(]3", "declares nothing", "-include"]),
        ("\nint f() { return 7; }", [r"f \(.*inner\.h:2\) is host code"]),
        ("#error not for this GPU", [r"inner\.h:1.*not for this GPU"]),
        ("#include NAME", ["cannot be followed"]),
        ('#include "inner.h"', ["nested"]),
        ('constexpr int n = 3;\nstatic_assert(n > 4, "too few");\n__device__ int f() { return n; }', ["too few"]),
    ],
)
def test_errors_give_the_users_file_and_line_and_what_to_do(header, words, tmp_path):
    main = '#include "inner.h"\n__global__ void k(int* y) { *y = f(); }' + HOST
    row = tk.measure(seven(written(tmp_path, main_dot_cu=main, inner_dot_h=header)))
    assert row.status == "compile_error"
    for pattern in words:
        assert re.search(pattern, row.reason), row.reason


def test_a_header_that_relies_on_its_includer(tmp_path):
    written(tmp_path, kernel_dot_cuh="__global__ void k(Whole* y) { *y = 7; }", types_dot_h="typedef int Whole;")
    assert "relies on its includer" in tk.measure(seven(tmp_path / "kernel.cuh")).reason
    assert tk.measure(seven(tmp_path / "kernel.cuh", options=["-include", tmp_path / "types.h"])).status == "ok"


TWO = """
namespace a { __global__ void fill(int* y) { *y = 7; } }
namespace b {
template <class T, int N = 2>
__global__ void fill(T* __restrict__ y, const int (&table)[N], float = 1.0f) { *y = N; }
}
__global__ void declared_only(int*);
template <int N> __global__ void other(int* y) { *y = N; }
#ifdef __HIP_PLATFORM_AMD__
__global__ void on_amd() {}
#endif
"""


def test_kernels_in_lists_names_parameters_and_places(tmp_path):
    table = tk.kernels_in(written(tmp_path, main_dot_cu=TWO))
    assert table.name.tolist() == ["a::fill", "b::fill", "other", "on_amd"]
    assert table.line.tolist() == [2, 4, 8, 10]
    assert set(table.file) == {str(tmp_path / "main.cu")}
    assert table.template[1] == "class T, int N = 2"
    assert table.parameters[1] == ("T* __restrict__ y", "const int (&table)[N]", "float = 1.0f")
    assert table.parameter_names.tolist() == [("y",), ("y", "table", ""), ("y",), ()]


def test_a_kernel_that_is_misnamed():
    with pytest.raises(ValueError, match=r"no kernel called fil\..* It has a::fill, b::fill, other"):
        seven(TWO, "fil")
    assert "no kernel called" in tk.measure(seven(TWO, "declared_only")).reason
    assert "give its namespace" in tk.measure(seven(TWO, "fill")).reason
    assert "needs values for <int N>" in tk.measure(seven(TWO, "other")).reason
    assert tk.measure(seven(TWO, "a::fill")).status == "ok"


def test_launch_bounds_limit_the_block_and_belong_to_one_kernel():
    source = "__global__ void __launch_bounds__(64, 2) k(int* y) { *y = 7; } __global__ void free_(int* y) { *y = 7; }"
    table = tk.sweep(seven(source), block_size=[64, 128])
    assert table.status.tolist() == ["ok", "infeasible"]
    assert "at most 64 threads" in table.reason[1]
    assert tk.measure(seven(source, "free_"), launch_bounds=True).status == "ok"
    with pytest.raises(ValueError, match="its own __launch_bounds__"):
        tk.measure(seven(source), launch_bounds=True)


def test_files_that_cannot_be_read_say_why(tmp_path):
    (tmp_path / "wide.cu").write_text("__global__ void k(int* y) {}", encoding="utf-16")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        seven(tmp_path / "wide.cu")
    with pytest.raises(FileNotFoundError, match="nowhere"):
        seven(tmp_path / "nowhere.cu")
    with pytest.raises(FileNotFoundError, match="include folder nowhere"):
        seven("__global__ void k(int* y) {}", options=["-I", "nowhere"])


def test_a_file_with_an_awkward_name(tmp_path):
    path = tmp_path / 'größe "1" \\ half.cu'
    path.write_text("typedef int half;\n__global__ void k(half* y) { *y = 7; }")
    assert tk.measure(seven(path)).status == "ok"
    assert tk.kernels_in(path).file[0] == str(path)


def test_an_overloaded_kernel_is_refused_by_its_lines():
    row = tk.measure(seven("__global__ void k(int* y) { *y = 7; }\n__global__ void k(float* y) {}"))
    assert row.reason == "k is defined at kernel.cu:1 and kernel.cu:2, and an overload cannot be chosen: rename one"


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("statement", "needed"),
    [('asm volatile("membar.gl;");', "another vendor's assembly"), ("elsewhere(1);", "elsewhere")],
)
def test_what_a_kernel_lacks_is_named_as_its_author_knows_it(statement, needed):
    source = f"__device__ void elsewhere(float); __global__ void k(int* y) {{ {statement} *y = 7; }}"
    assert tk.measure(seven(source)).reason.startswith(f"the kernel needs {needed}, which")
