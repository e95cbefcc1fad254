import re
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from toolkit.runtime.choice import emulator
from toolkit.runtime.emulator.backend import Emulator
from toolkit.runtime.errors import Crashed, Wrong
from toolkit.runtime.source.files import Source
from toolkit.runtime.variant import Variant
from toolkit.runtime.waves import dispatch

pytestmark = pytest.mark.emulator

PREAMBLE = """
#include <toolkit/wave.h>
#include <cooperative_groups.h>
#include <cuda_fp16.h>
namespace cg = cooperative_groups;
struct Big { int words[9]; };
__device__ int counter;
__device__ __noinline__ int last_word(Big big) { return big.words[8]; }
#define KERNEL(name) extern "C" __global__ void name(int* y, int* __restrict__ out, int zero)
#define t int(threadIdx.x)
"""
LDS = "__shared__ __align__(16) int s[1024]; "
LOCK = "while (atomicCAS(y + 1, 0, 1)) {} __threadfence(); "
UNLOCK = " __threadfence(); atomicExch(y + 1, 0);"

# A kernel's body, and the two accesses that it is blamed for.
RACY = {
    "increment": ("*y += 1;", "write read"),
    "increment_in_a_loop": ("for (int i = 0; i < 9 + zero; i++) *out += i;", "write read"),
    "different_values": ("*y = t;", "write write"),
    "one_of_two_values_is_the_old_one": ("if (t < 2) *y = t;", "write write"),
    "device_variable": ("counter++;", "write read"),
    "shift_in_place": ("y[t] = y[t + 1] + 1;", "read write"),
    "only_the_last_thread_writes": ("out[t] = *y; if (t == 127) *y = 1;", "read write"),
    "lds_read_after_write": (LDS + "s[t] = t; out[t] = s[t / 2];", "write read"),
    "lds_scalar": ("__shared__ int one; if (t == 0) one = 0; out[t] = one;", "write read"),
    "lds_forwarded_to_a_register": ("__shared__ int one; one = t; out[t] = one;", "write write"),
    "lds_dynamic": ("extern __shared__ int d[]; d[t] = t; out[t] = d[127 - t];", "read write"),
    "lds_loop_lacks_its_second_barrier": (
        LDS + "for (int i = 0; i < 3; i++) { s[t] = t + i; __syncthreads(); out[t] += s[127 - t]; }",
        "(read write|write read)",
    ),
    "lds_after_much_streaming": (
        LDS + "if (t == 0) { *s = 1; for (int i = 0; i < 1 << 20; i += 64) y[i] = 1; } wave::sync();"
        "if (t == 127) { for (int i = 1; i < 1 << 20; i += 32) y[i] = 1; *out = *s; }",
        "write read",
    ),
    "reset_then_atomic": ("if (t == 0) *y = 0; atomicAdd(y, 1);", "write atomic"),
    "reset_then_exchange": ("if (t == 0) *y = 0; atomicExch(y, t + 1);", "write atomic"),
    "atomic_then_reset": ("atomicAdd(y, 1); if (t == 127) *y = 0;", "atomic write"),
    "counting_orders_nothing": (LDS + "s[t] = t; atomicAdd(y, 1); out[t] = s[t / 2];", "write read"),
    "a_fence_alone_orders_nothing": (LDS + "s[t] = t; __threadfence(); out[t] = s[t / 2];", "write read"),
    "access_after_the_unlock": (LOCK + UNLOCK + "*y += 1;", "write read"),
    "two_locks": ("while (atomicCAS(out + t % 2, 0, 1)) {} *y += 1; atomicExch(out + t % 2, 0);", "write read"),
    "wave_sync_across_waves": (LDS + "s[t] = t; wave::sync(); out[t] = s[t ^ 64];", "write read"),
    "wave_sync_after_all_waves_read": ("out[t] = *y; wave::sync(); if (t == 127) *y = 1;", "read write"),
    "tile_sync_across_tiles": (
        LDS + "s[t] = t; cg::tiled_partition<8>(cg::this_thread_block()).sync(); out[t] = s[t ^ 8];",
        "write read",
    ),
    "same_value_from_only_some": (LDS + "if (t < 5) *s = 7; out[t] = *s;", "write read"),
    "byte_within_a_word": ("if (t == 0) *y = 1 << 24; if (t == 1) *out = ((char*)y)[3];", "write read"),
    "word_over_a_half": ("if (t == 0) ((short*)y)[1] = 1; if (t == 1) *out = *y;", "write read"),
    "eight_bytes": ("*(double*)y += 1;", "write read"),
    "sixteen_bytes": ("if (t == 0) y[3] = 1; if (t == 1) *(int4*)out = *(int4*)y;", "write read"),
    "three_bytes": ("*(uchar3*)y = make_uchar3(0, 0, t);", "write write"),
    "struct_copy": ("if (t == 0) y[8] = 1; if (t == 1) *(Big*)out = *(Big*)y;", "write read"),
    "struct_by_value": ("if (t == 0) y[8] = 1; if (t == 1) *out = last_word(*(Big*)y);", "write read"),
    "long_memcpy": ("if (t == 0) *out = y[299]; if (t == 1) out[300] = 1, memcpy(y, out + 1, 1200);", "read write"),
    "long_memset": ("if (t == 0) memset(y, 1, 1200 + zero); if (t == 1) *out = y[299];", "write read"),
}

CLEAN = {
    "same_value": "*y = 7;",
    "same_value_then_read": LDS + "*s = 7; out[t] = *s;",
    "same_value_from_each_wave": LDS + "if (wave::lane() == 0) *s = 7; wave::sync(); out[t] = *s;",
    "same_value_in_each_block": "for (int i = 0; i < 999; i++) y[i] = blockIdx.x;",
    "same_struct": "*(Big*)y = Big{{1, 2, 3}}; memset(out, 1, 99);",
    "volatile_accesses": "*(volatile int*)y += 1;",
    "read_beside_atomics": "out[t] = *y; atomicAdd(y, 1); out[t] += *y;",
    "atomics": "atomicAdd(y, 1); atomicMax(y, t); atomicCAS(y, t, 0); atomicAdd((__half*)out, __half(1.f));",
    "barrier": LDS
    + "for (int i = 0; i < 3; i++) { s[t] = i + t; __syncthreads(); y[t] = s[127 - t]; __syncthreads(); }",
    "barrier_after_exits": LDS + "s[t] = t; if (t >= 64) return; __syncthreads(); out[t] = s[t + 64];",
    "syncwarp": LDS + "s[t] = t; __syncwarp(); out[t] = s[t ^ 31]; __syncwarp(); s[t] = 0;",
    "shuffle": LDS + "s[t] = t; out[t] = s[__shfl_xor_sync(0xffffffff, t, 1)];",
    "vote": LDS + "s[t] = t; if (__any(t >= 0)) out[t] = s[t ^ 1];",
    "wave_header": LDS + "s[t] = t; out[t] = s[t ^ (wave::sum(1) - 1)];",
    "tile": LDS + "s[t] = t; cg::tiled_partition<8>(cg::this_thread_block()).sync(); out[t] = s[t ^ 7];",
    "chain_of_masks": LDS + "if (t == 0) *s = 1; if (t < 2) __syncwarp(3ull);"
    "if (t == 1 || t == 2) __syncwarp(6ull); if (t == 2) *out = *s;",
    "lock": LOCK + "*y += 1;" + UNLOCK,
    "lock_with_no_fences": "while (atomicCAS(y + 1, 0, 1)) {} *y += 1; atomicExch(y + 1, 0);",
    "lock_for_a_whole_wave": "if (wave::lane() == 0) {" + LOCK + "} wave::sync(); out[wave::lane()] += 1; wave::sync();"
    "if (wave::lane() == 0) {" + UNLOCK + "}",
    "ticket_lock": "const int ticket = atomicAdd(y, 1); while (atomicAdd(y + 1, 0) != ticket) {} __threadfence();"
    "*out += 1; __threadfence(); atomicAdd(y + 1, 1);",
    "lock_handed_on_through_other_blocks": "const int ticket = t * gridDim.x + blockIdx.x; if (t >= 4) return;"
    "while (ticket && !atomicAdd(y + ticket, 0)) {} __threadfence(); *out += 1; __threadfence();"
    "atomicExch(y + ticket + 1, 1);",
    "many_locks": "for (int i = 0; i < 5000; i += 7) { while (atomicCAS(y + i + t, 0, 1)) {}"
    "y[9000 + i + t] += 1; atomicExch(y + i + t, 0); }",
    "volatile_flag": "volatile int* flag = y + blockIdx.x; if (t == 127) { *out = 1; __threadfence(); *flag = 1; }"
    "while (!*flag) {} __threadfence(); out[1 + t] = *out;",
    "last_to_arrive": LDS + "s[t] = t; __threadfence_block();"
    "if (atomicAdd(y + blockIdx.x, 1) == 127) for (int i = 0; i < 128; i++) *out += s[i];",
    "acquire_and_release": "while (__atomic_load_n(y + blockIdx.x, __ATOMIC_ACQUIRE) != t) {} *out += 1;"
    "__atomic_store_n(y + blockIdx.x, t + 1, __ATOMIC_RELEASE);",
    "neighbouring_bytes": "((char*)y)[t] += t; ((short*)out)[t] += t; ((uchar3*)y)[99 + t] = make_uchar3(t, t, t);",
    "bytes_after_words": LDS + "s[t] = t; ((char*)s)[4 * t + 1] = 1; __syncthreads(); ((char*)s)[t] = t;",
    "fields_of_one_struct": "int4* p = (int4*)y; if (t == 0) p->y = 1; if (t == 1) *out = p->x + p->z + p->w;",
    "unused_fields_of_a_copy": "if (t == 0) y[5] = 1; const Big big = *(Big*)y; out[t] = big.words[0];",
    "blocks_reuse_lds": LDS + "s[(t + blockIdx.x) % 128] = t;",
    "between_blocks": "if (t == blockIdx.x) *y += 1;",
    "own_stack": "int own[9]; for (int i = 0; i < 9; i++) own[(i + zero) % 9] = t; out[t] = own[zero];",
    "load_that_could_be_speculated": "__shared__ int one; if (t == 0) one = 1; out[t] = t == zero ? one : 0;",
    "load_through_a_chosen_reference": "__shared__ int one; int own = t; if (t == 0) one = 1;"
    "const int& chosen = t == zero ? one : own; out[t] = chosen;",
    "load_that_could_be_hoisted": "__shared__ int one; for (int i = 0; i < 9 + zero; i++) if (t == i * zero) one += i;"
    "__syncthreads(); out[t] = one;",
}


def compiled(text, names, wave_size=32):
    variant = Variant(Source.of_text(text), tuple(names), dispatch(emulator().device, wave_size))
    return emulator().compile(variant)


def launch(kernel, grid=(1,), block=(128,)):
    y, out = np.zeros((2, 2**20), np.int32)
    kernel.launch(grid, block, (y, out, np.int32(0)), shared_mem=512)
    return out


def kernel_of(body, wave_size=32):
    return compiled(f"{PREAMBLE}KERNEL(k) {{\n#line 1\n{body} }}", ["k"], wave_size)[0]


@pytest.fixture(scope="module", params=[32, 64])
def kernels(request):
    """One module for all the cases. Each kernel's line is its number."""
    bodies = {name: body for name, (body, _) in RACY.items()} | CLEAN
    text = f"{PREAMBLE}#line 1\n" + "".join(f"KERNEL({name}) {{ {body} }}\n" for name, body in bodies.items())
    return dict(zip(bodies, compiled(text, bodies, request.param), strict=True))


def blamed(error):
    """The kind, thread and place of both accesses."""
    return re.findall(r"an? (\w+) by thread (\S+) at (.*?) (?:and|touch) ", str(error))


@pytest.mark.parametrize("name", RACY)
def test_a_race_is_wrong(kernels, name):
    body, expected_kinds = RACY[name]
    with pytest.raises(Wrong, match="LDS" if "__shared__" in body else "global memory") as caught:
        launch(kernels[name])
    kinds, threads, places = zip(*blamed(caught.value), strict=True)
    assert re.fullmatch(expected_kinds, " ".join(kinds))
    assert threads[0] != threads[1]
    assert set(places) == {f"kernel.cu line {list(RACY).index(name) + 1}"}


@pytest.mark.parametrize("name", CLEAN)
def test_what_is_no_race_passes(kernels, name):
    for blocks in (1, 70 if name == "blocks_reuse_lds" else 3):
        launch(kernels[name], grid=(blocks,))


@pytest.mark.parametrize("wave_size", [32, 64])
def test_the_warp_synchronous_reduction_gives_its_sum(wave_size):
    body = """s[t] = t;
    __syncthreads();
    volatile int* v = s;
    if (t < 32) for (int step = 32; step; step /= 2) v[t] += v[t + step];
    if (t == 0) *out = *s;"""
    assert launch(kernel_of(LDS + body, wave_size))[0] == sum(range(64))


def test_the_reason_gives_the_block_the_threads_and_what_to_do():
    body = "if (blockIdx.y == 2 && t == 1 && threadIdx.y == 3)\nif (threadIdx.z) *out = *y;\nelse *y = 1;"
    with pytest.raises(Wrong) as caught:
        launch(kernel_of(body), grid=(1, 3), block=(8, 4, 2))
    assert str(caught.value).startswith(
        "a data race in global memory, in block 0,2,0: a write by thread 1,3,0 at kernel.cu line 3 and a read by "
        "thread 1,3,1 at kernel.cu line 2 touch the same bytes in no fixed order. Put __syncthreads()"
    )


@pytest.mark.parametrize(
    "body",
    [
        "if (t == 0)\n*y = 1;\nelse\n*y = 2;",
        "int v = 0; if (t == 0)\n*y = 1;\nfor (int i = 0; t && i < 9 + zero; i++)\nv += *y * i;\nout[t] = v;",
        "if (t == 0)\n*(__half*)y += __half(1.f);\nelse\nout[t] = __ldg(y);",
        "if (t == 0)\nstd::swap(*y, ++*out);\nelse\natomicAdd_block(y, 1);",
    ],
)
def test_lines_survive_the_optimiser_and_our_headers(body):
    with pytest.raises(Wrong) as caught:
        launch(kernel_of(body))
    assert [place for _, _, place in blamed(caught.value)] == ["kernel.cu line 2", "kernel.cu line 4"]


WHOLE_FILE = """#include <stdio.h>
#include "helpers.h"
int main() {
  puts("left out");
}
__global__ void k(int* y) {
  if (threadIdx.x == 0)
    put(y, 1);
  if (BARRIER) __syncthreads();
  if (threadIdx.x == 1)
    y[1] = *y;
}
"""


@pytest.mark.parametrize("inlining", ["inline", "__noinline__"])
def test_a_race_in_a_whole_file_costs_its_row_alone(inlining, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLKIT_BACKEND", "cpu")
    (folder := tmp_path / "größe, (new)").mkdir()
    (folder / "helpers.h").write_text(
        f"#pragma once\n__device__ {inlining} void put(int* p, int v) {{\n  *p = v;\n}}\n"
    )
    (folder / "main.cu").write_text(WHOLE_FILE)
    job = tk.Workload(
        folder / "main.cu", "k", {"y": np.zeros(2, np.int32)}, size=64, expect={"y": [1, 1]}, knobs={"BARRIER": [0, 1]}
    )
    table = tk.sweep(job, BARRIER=[0, 1], block_size=64)
    assert list(table.status) == ["wrong", "ok"]
    caller = f" (called from {folder}/main.cu line 8)" if inlining == "inline" else ""
    places = [place for _, _, place in blamed(table.reason[0])]
    assert places == [f"{folder}/helpers.h line 3{caller}", f"{folder}/main.cu line 11"]


def test_a_bound_launch_that_raced_does_not_pass_when_repeated():
    y = np.zeros(1, np.int32)
    repeat = emulator().bound(kernel_of("*y += 1;"), (1,), (1024,), (y, y, np.int32(0)), 0, [])
    for _ in range(2):
        with pytest.raises(Wrong):
            repeat()


def test_checks_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("TOOLKIT_EMULATOR_CHECKS", "0")
    monkeypatch.setitem(globals(), "emulator", cache(Emulator))  # which reads the variable as it starts
    assert launch(kernel_of("*out += 1; /* unchecked */"), block=(1024,))[0] == 1024


def test_a_fault_is_still_a_fault_and_has_its_line():
    with pytest.raises(Crashed, match=r"a write outside .* kernel\.cu line 2\)"):
        launch(kernel_of("\n((uchar3*)y)[-1] = make_uchar3(t, t, t);"))


def test_a_large_array_takes_little_memory_and_its_race_is_found():
    script = '''
import numpy as np, resource
from toolkit.runtime.choice import emulator
from toolkit.runtime.emulator.backend import Emulator
from toolkit.runtime.errors import Wrong
from toolkit.runtime.source.files import Source
from toolkit.runtime.variant import Variant
from toolkit.runtime.waves import dispatch
text = """__global__ void k(int4* y, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = {i, i, i, i};
  if (threadIdx.x > 61) y[0].x += 1;
}"""
(kernel,) = emulator().compile(Variant(Source.of_text(text), ("k",), dispatch(emulator().device, 32)))
y = emulator().allocate(2**28)
y[:] = 0
before_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
try:
    kernel.launch((1,), (64,), (y, np.int32(2**24)))
except Wrong:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before_kb)
'''
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 32 * 1024


# Follows a list of steps. Each write stores a value that no other does.
INTERPRETER = """
#include <toolkit/wave.h>
enum { READ, WRITE, TILE_SYNC, WAVE_SYNC, BARRIER };
template <class T> __device__ void touch(char* at, int action, int serial, int* sink) {
  T value;
  if (action == WRITE) memset(&value, serial, sizeof value), *(T*)at = value;
  else value = *(T*)at, *sink += *(char*)&value + ((char*)&value)[sink[1]];
}
extern "C" __global__ void k(char* memory, const int* steps, int count, int in_lds, int* sinks) {
  __shared__ __align__(16) char lds[32];
  int* sink = sinks + 2 * threadIdx.x;
  for (int i = 0; i < count; i++) {
    const int action = steps[4 * i], thread = steps[4 * i + 1], bytes = steps[4 * i + 2];
    char* at = (in_lds ? lds : memory) + steps[4 * i + 3];
    if (action == BARRIER) __syncthreads();
    else if (action == WAVE_SYNC) wave::sync();
    else if (action == TILE_SYNC) wave::group<4>::sync();
    else if (thread != threadIdx.x) continue;
    else if (bytes == 1) touch<char>(at, action, i + 1, sink);
    else if (bytes == 2) touch<short>(at, action, i + 1, sink);
    else if (bytes == 4) touch<int>(at, action, i + 1, sink);
    else if (bytes == 8) touch<long long>(at, action, i + 1, sink);
    else touch<__int128>(at, action, i + 1, sink);
  }
}"""
READ, WRITE, TILE_SYNC, WAVE_SYNC, BARRIER = range(5)
STEPS = st.tuples(
    st.sampled_from([READ, READ, READ, WRITE, WRITE, TILE_SYNC, WAVE_SYNC, BARRIER]),
    st.sampled_from([0, 1, 2, 5, 33, 70]),
    st.sampled_from([1, 2, 4, 8, 16]),
    st.integers(0, 31),
).map(lambda step: (*step[:3], step[3] // step[2] * step[2]))


def has_race(steps, wave_size):
    """By looking at every pair of accesses."""
    reach = {TILE_SYNC: 4, WAVE_SYNC: wave_size, BARRIER: 128}
    for i, (action, thread, size, start) in enumerate(steps):
        ordered_within = 1
        for other_action, other_thread, other_size, other_start in steps[i + 1 :]:
            ordered_within = max(ordered_within, reach.get(other_action, 1))
            conflict = max(action, other_action) == WRITE
            overlap = start < other_start + other_size and other_start < start + size
            if conflict and overlap and thread // ordered_within != other_thread // ordered_within:
                return True
    return False


@pytest.mark.parametrize("in_lds", [0, 1])
@pytest.mark.parametrize("wave_size", [32, 64])
@given(steps=st.lists(STEPS, min_size=3, max_size=16))
def test_random_programs_get_the_verdict_of_a_search_of_all_pairs(in_lds, wave_size, steps):
    (kernel,) = compiled(INTERPRETER, ["k"], wave_size)
    memory = emulator().allocate(32)
    memory[:] = 0
    arguments = memory, np.array(steps, np.int32), np.int32(len(steps)), np.int32(in_lds), np.zeros(256, np.int32)
    try:
        kernel.launch((1,), (128,), arguments)
    except Wrong:
        assert has_race(steps, wave_size)
    else:
        assert not has_race(steps, wave_size)
