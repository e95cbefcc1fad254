"""The CPU emulator: the same kernel source with no GPU. Its times say nothing about a GPU."""

import ctypes
import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ...geometry.device import EMULATOR_ARCH, DeviceSpec
from ...geometry.targets import MAX_BLOCK_SIZE
from ..backend import Backend, Loaded
from ..compilers.compiler import Built
from ..compilers.elf import thread_local_sizes
from ..compilers.host import compiler_version
from ..errors import Crashed, Infeasible, KernelError, Wrong
from ..kernel import Dim3, Kernel, Resources
from ..source.kernels import plain_name
from ..variant import Variant
from .compiler import EmulatorCompiler, scheduler_library
from .instrument import place_of
from .races import Race

EMULATED_DEVICE = DeviceSpec("CPU emulator", EMULATOR_ARCH, compute_units=4, wave_size=32)
_THREADS_PER_CU, _BLOCKS_PER_CU = 2048, 16

_REFUSAL, _RACE = 2, 3  # as in scheduler.cpp


def _static_shared_bytes(library: str, kernels: Sequence[str]) -> list[int]:
    """Each kernel's LDS: the library's thread-local variables, less those declared inside the other kernels."""
    sizes = thread_local_sizes(Path(library).read_bytes())
    plain = list(map(plain_name, kernels))

    def belongs_to(variable: str, kernel: str) -> bool:
        return bool(re.match(rf"_ZZ(N\w*?)?L?{len(kernel)}{kernel}", variable))

    def is_anothers(variable: str, kernel: str) -> bool:
        return not belongs_to(variable, kernel) and any(belongs_to(variable, other) for other in plain)

    return [sum(size for variable, size in sizes.items() if not is_anothers(variable, kernel)) for kernel in plain]


def _unmangled(symbol: str) -> str:
    """A function's plain name, or that of its outermost namespace."""
    length = re.match(r"_ZN?K?L?(\d+)", symbol)
    return symbol[length.end() :][: int(length[1])] if length else symbol


class _GridRun(ctypes.Structure):
    """`GridRun` in scheduler.cpp."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("kernel", "arguments", "buffers")),
        *((name, ctypes.c_uint * 3) for name in ("grid", "block")),
        *((name, ctypes.c_uint) for name in ("buffer_count", "dynamic_shared_bytes", "resident_blocks")),
        *((name, ctypes.c_uint) for name in ("finds_races", "failed")),
        ("fault_site", ctypes.c_int),
        ("next_slot", ctypes.c_uint),
        ("next_block", ctypes.c_uint64),
        ("race", Race),
        ("error", ctypes.c_char * 800),
    )


def _failure(launch: _GridRun, place: Callable[[int], str]) -> KernelError:
    """Why a launch failed. `place` gives the file and line of a site."""
    if launch.failed == _RACE:
        return Wrong(launch.race.reason(launch.block, place))
    reason = launch.error.decode(errors="replace")
    if launch.failed == _REFUSAL:
        return Infeasible(reason)
    if launch.fault_site >= 0:
        reason = f"{reason.removesuffix(')')}, {place(launch.fault_site)})"
    return Crashed(reason)


class Emulator(Backend):
    """A small device that runs each lane in turn, and checks what it does."""

    name = "emulator"
    device = EMULATED_DEVICE
    compiler: EmulatorCompiler
    xp = np
    max_shared_bytes = 64 * 1024

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise RuntimeError("The CPU emulator needs Linux: on Windows use WSL, and on macOS a Linux container")
        super().__init__()
        self.driver = compiler_version()
        self.compiler = EmulatorCompiler(self.device, (0, 0), os.environ.get("TOOLKIT_EMULATOR_CHECKS") != "0")
        self.memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4

    @cached_property
    def _scheduler(self) -> ctypes.CDLL:
        # Global, so that each kernel's library finds the scheduler's functions when it loads.
        return ctypes.CDLL(scheduler_library(), ctypes.RTLD_GLOBAL)

    def _load(self, variant: Variant, built: Built, trusted: bool) -> Loaded:
        self._scheduler  # noqa: B018  # must be loaded first
        try:
            library = ctypes.CDLL(built.path)
        except OSError as error:
            lacking = _unmangled(str(error).rpartition(": ")[2])
            complaint = f"the kernel needs {lacking}, which neither the source nor the emulator has"
            raise self.compiler.unit(variant).explain(complaint) from None
        entries = (f"tk_entry_{i}" for i in range(1 + len(variant.names)))
        checked = self.compiler.is_checked(trusted)
        describe, *kernels = (partial(self._launch, library, entry, checked) for entry in entries)
        most_threads = variant.launch_bounds or MAX_BLOCK_SIZE
        shared_bytes = _static_shared_bytes(built.path, built.linker_names)
        resources = [Resources(None, used, None, most_threads) for used in shared_bytes]
        addresses = [ctypes.c_size_t.in_dll(library, f"tk_variable_{i}").value for i in range(len(built.variables))]
        return Loaded(describe, list(zip(kernels, resources, strict=True)), addresses)

    def address(self, array: Any) -> int:
        return array.ctypes.data

    def copy(self, to_address: int, from_address: int, size_bytes: int) -> None:
        ctypes.memmove(to_address, from_address, size_bytes)

    def bound(
        self, kernel: Kernel, grid: Dim3, block: Dim3, values: Sequence[Any], shared_bytes: int, arrays: Sequence[Any]
    ) -> Callable[[], None]:
        """Races are sought until a launch has passed. The later ones are samples, which repeat it on restored data."""
        has_passed = False

        def launch() -> None:
            nonlocal has_passed
            kernel.launch(grid, block, values, shared_bytes, arrays, is_repeat=has_passed)
            has_passed = True

        return launch

    def _launch(
        self,
        library: ctypes.CDLL,
        entry: str,
        checked: bool,
        grid: Dim3,
        block: Dim3,
        arguments: Sequence[Any],
        shared_mem: int = 0,
        reachable: Sequence[Any] = (),
        is_repeat: bool = False,
    ) -> None:
        """The kernel may touch the arrays among `arguments`, and those in `reachable`."""
        arrays = [each for each in (*arguments, *reachable) if isinstance(each, np.ndarray)]
        ranges = np.array([(each.ctypes.data, each.nbytes) for each in arrays], np.uintp)
        values = [np.array(np.uintp(a.ctypes.data) if isinstance(a, np.ndarray) else a) for a in arguments]
        addresses = np.array([value.ctypes.data for value in values], np.uintp)
        resident = self.device.count() * min(_BLOCKS_PER_CU, _THREADS_PER_CU // prod(block))
        launch = _GridRun(
            ctypes.cast(getattr(library, entry), ctypes.c_void_p),
            addresses.ctypes.data,
            ranges.ctypes.data,
            (*grid, 1, 1)[:3],
            (*block, 1, 1)[:3],
            len(ranges),
            shared_mem,
            min(resident, prod(grid)),
            finds_races=checked and not is_repeat,
            fault_site=-1,
        )
        self._scheduler.tk_launch(ctypes.byref(launch))
        if launch.failed:
            raise _failure(launch, partial(place_of, library))

    def allocate(self, size_bytes: int) -> Any:
        spare = np.empty(size_bytes + 255, np.uint8)
        return spare[-spare.ctypes.data % 256 :][:size_bytes]

    def to_host(self, array: Any) -> np.ndarray[Any, Any]:
        return array
