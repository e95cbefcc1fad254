"""The CPU emulator: the same kernel source with no GPU. Its times say nothing about a GPU."""

import ctypes
import os
import re
import sys
from collections.abc import Sequence
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from ...geometry.device import EMULATOR_ARCH, DeviceSpec
from ...geometry.targets import MAX_BLOCK_SIZE
from ..backend import Backend
from ..compilers.host import build, compiler_version
from ..errors import CompileError, Crashed
from ..kernel import Dim3, Launcher, Resources
from ..variant import SIGNATURE_KERNEL, Variant, shipped

EMULATED_DEVICE = DeviceSpec("CPU emulator", EMULATOR_ARCH, compute_units=4, wave_size=32)
_THREADS_PER_CU, _BLOCKS_PER_CU = 2048, 16

_FLAGS = "-std=c++17 -fPIC -shared -nostdlib -fno-exceptions -fno-rtti -fno-strict-aliasing -w"
# Hidden and collected, so that only the LDS of the kernels asked for is counted. A loop that never ends stays.
_KERNEL_FLAGS = "-fvisibility=hidden -fdata-sections -ffunction-sections -Wl,--gc-sections -fno-finite-loops -fwrapv"
_CHECK_FLAGS = (
    "-Xclang -fsanitize=kernel-address,array-bounds,integer-divide-by-zero,alignment"
    " -Xclang -fsanitize-recover=kernel-address -mllvm -asan-instrumentation-with-call-threshold=0"
    " -mllvm -asan-stack=0 -mllvm -asan-globals=0 -mllvm -asan-kernel-mem-intrinsic-prefix"
)
_DYNAMIC_SHARED = re.compile(r"(\bextern\b[^;(){}]*\b__shared__\b[^;{}]*\[\s*\](?:\[[^\]]*\])*)")


class _Launch(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("kernel", "touch_shared", "arguments", "buffers")),
        *((name, ctypes.c_uint * 3) for name in ("grid", "block")),
        *((name, ctypes.c_uint) for name in ("buffer_count", "dynamic_shared_bytes", "resident_blocks", "failed")),
        ("next_block", ctypes.c_uint64),
        ("error", ctypes.c_char * 400),
    )


class Emulator(Backend):
    name = "emulator"
    device = EMULATED_DEVICE
    xp = np
    max_shared_bytes = 64 * 1024

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise RuntimeError("The CPU emulator needs Linux: on Windows use WSL, and on macOS a Linux container")
        super().__init__()
        self.driver = compiler_version()
        self.memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4

    @cached_property
    def _scheduler(self) -> ctypes.CDLL:
        # Global, so that each kernel's library finds the scheduler's functions when it loads.
        return ctypes.CDLL(
            build(shipped("runtime/emulator/scheduler.cpp"), "emulator.cpp", *_FLAGS.split()), ctypes.RTLD_GLOBAL
        )

    def _build(self, variant: Variant, trusted: bool) -> tuple[Launcher, list[tuple[Launcher, Resources]]]:
        names = (SIGNATURE_KERNEL, *variant.names)
        text = "\n".join(
            [
                shipped("runtime/emulator/builtins.h").replace(
                    "TK_HARDWARE_WAVE_SIZE", str(variant.wave.hardware_size)
                ),
                _DYNAMIC_SHARED.sub(r'\1 __asm__("tk_dynamic_shared")', variant.text(self.device)),
                *(
                    f"TK_EXPORT void tk_entry_{i}(void** tk_values) {{ tk_emulator::call(&{name}, tk_values); }}"
                    for i, name in enumerate(names)
                ),
            ]
        )
        checked = not trusted and os.environ.get("TOOLKIT_EMULATOR_CHECKS") != "0"
        flags = f"{_FLAGS} {_KERNEL_FLAGS} {_CHECK_FLAGS if checked else ''}".split()
        flags += [option for option in variant.options if option.startswith(("-D", "-I"))]
        scheduler = self._scheduler
        try:
            library = ctypes.CDLL(build(text, "kernel.cpp", *flags))
        except OSError as error:
            raise CompileError(f"the kernel calls something that the emulator lacks: {error}") from None
        # Less the byte that emulator.h keeps there.
        shared_bytes = (scheduler.tk_static_shared_bytes(library.tk_touch_shared) - 1) // 4 * 4
        resources = Resources(None, shared_bytes, None, variant.launch_bounds or MAX_BLOCK_SIZE)
        describe, *kernels = (partial(self._launch, library, f"tk_entry_{i}") for i in range(len(names)))
        return describe, [(kernel, resources) for kernel in kernels]

    def _launch(
        self, library: ctypes.CDLL, entry: str, grid: Dim3, block: Dim3, arguments: Sequence[Any], shared_mem: int = 0
    ) -> None:
        ranges = np.array([(a.ctypes.data, a.nbytes) for a in arguments if isinstance(a, np.ndarray)], np.uintp)
        values = [np.array(np.uintp(a.ctypes.data) if isinstance(a, np.ndarray) else a) for a in arguments]
        addresses = np.array([value.ctypes.data for value in values], np.uintp)
        resident = self.device.count() * min(_BLOCKS_PER_CU, _THREADS_PER_CU // prod(block))
        launch = _Launch(
            ctypes.cast(getattr(library, entry), ctypes.c_void_p),
            ctypes.cast(library.tk_touch_shared, ctypes.c_void_p),
            addresses.ctypes.data,
            ranges.ctypes.data,
            (*grid, 1, 1)[:3],
            (*block, 1, 1)[:3],
            len(ranges),
            shared_mem,
            min(resident, prod(grid)),
        )
        self._scheduler.tk_launch(ctypes.byref(launch))
        if launch.failed:
            raise Crashed(launch.error.decode())

    def allocate(self, size_bytes: int) -> Any:
        spare = np.empty(size_bytes + 255, np.uint8)
        return spare[-spare.ctypes.data % 256 :][:size_bytes]

    def to_host(self, array: Any) -> np.ndarray[Any, Any]:
        return array
