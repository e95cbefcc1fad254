"""The stand-in is as strict as it claims. The toolkit has no part in these."""

import signal
import time

import numpy as np
import pytest

UNKNOWN_STATUS = 86
PORTABLE, MAPPED = 1, 2
LAUNCH = """
import cupy
y = cupy.empty(1024, "i")
with cupy.cuda.Device({device}):
    cupy.RawKernel('extern "C" __global__ void k(int* y) {{ {body} }}', "k")((1,), (1,), (cupy.uint64(y.data.ptr),))
    cupy.cuda.Device().synchronize()
"""


@pytest.mark.parametrize(
    ("script", "devices", "name"),
    [
        (LAUNCH.format(device=0, body='asm volatile("s_ttracedata");'), "gfx942", "instruction in `s_ttracedata`"),
        (LAUNCH.format(device=0, body='asm volatile("v_add_f32 v0, v0, v0 div:2");'), "gfx942", "the modifier div"),
        ("import cupy; cupy.cuda.Stream().begin_capture()", "gfx942", "the function hipStreamBeginCapture"),
        ("import cupy; cupy.empty(1)", "gfx906", "the GPU gfx906"),
    ],
    ids=["instruction", "modifier", "function", "GPU"],
)
def test_it_stops_by_name_at_what_it_does_not_know(script, devices, name, in_child, tmp_path):
    done = in_child(script, HIP_STAND_IN_DEVICES=devices, STAND_IN_LOG=str(tmp_path / "log"))
    assert (done.returncode, name in done.stderr) == (UNKNOWN_STATUS, True), done.stderr
    assert name in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("device", "body", "status"),
    [(0, "y[1023] = 1;", 0), (0, "y[1024] = 1;", -signal.SIGABRT), (1, "y[0] = 1;", -signal.SIGABRT)],
    ids=["within", "past the end", "another device's"],
)
def test_a_bad_address_aborts_the_process(device, body, status, arch, in_child):
    done = in_child(LAUNCH.format(device=device, body=body), HIP_STAND_IN_DEVICES=f"{arch},{arch}")
    assert (done.returncode, "Memory access fault" in done.stderr) == (status, status != 0), done.stderr


@pytest.mark.parametrize(("flags", "is_seen"), [(PORTABLE, False), (PORTABLE | MAPPED, True), (0, True)])
def test_a_running_kernel_sees_the_hosts_write_only_to_coherent_memory(flags, is_seen, cupy, compiled):
    body = """words[2] = 1;
        *begun = 1;
        for (int poll = 0; poll < 1000000 && !words[0]; poll++) {}
        words[1] = words[0];"""
    memories = cupy.cuda.PinnedMemory(12, flags), cupy.cuda.PinnedMemory(4, MAPPED)
    words, begun = (np.frombuffer(cupy.cuda.PinnedMemoryPointer(memory, 0), np.int32) for memory in memories)
    words[:] = begun[:] = 0
    kernel = compiled("volatile int* words, volatile int* begun", body)
    kernel((1,), (1,), [np.uint64(memory.ptr) for memory in memories])
    while not begun[0]:
        time.sleep(0.001)
    words[0] = 1
    cupy.cuda.Device().synchronize()
    assert words.tolist() == [1, is_seen, 1]


def test_code_for_another_gpu_is_refused(cupy, module_of):
    with pytest.raises(cupy.cuda.driver.CUDADriverError, match="NoBinaryForGpu"):
        module_of("__global__ void k() {}", "--offload-arch=gfx1030")


def test_a_modules_variables_can_be_written_and_read(cupy, module_of):
    module = module_of("""__constant__ int given = 1; __device__ int made; __device__ int* place = &made;
        extern "C" __global__ void k() { *place = 2 * given; }""")
    runtime, value = cupy.cuda.runtime, np.int32([21])
    runtime.memcpy(module.get_global_var("given"), value.ctypes.data, 4, runtime.memcpyHostToDevice)
    module.get_function("k")((1,), (1,), ())
    runtime.memcpy(value.ctypes.data, module.get_global_var("made"), 4, runtime.memcpyDeviceToHost)
    assert value[0] == 42


@pytest.mark.parametrize(("non_blocking", "overtakes"), [(True, True), (False, False)])
def test_only_a_non_blocking_stream_overtakes_the_default_one(non_blocking, overtakes, cupy, compiled):
    polls = 10**9 if overtakes else 3 * 10**6
    wait = compiled("volatile int* y", f"for (int poll = 0; poll < {polls} && !y[0]; poll++) {{}} y[1] = y[0];")
    post, y = compiled("int* y", "y[0] = 1;"), cupy.zeros(2, np.int32)
    cupy.cuda.Device().synchronize()
    wait((1,), (1,), (y,))
    with cupy.cuda.Stream(non_blocking=non_blocking):
        post((1,), (1,), (y,))
    cupy.cuda.Device().synchronize()
    assert y.tolist() == [1, overtakes]
