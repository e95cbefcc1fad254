"""Choose the back end: the GPU if there is one, and otherwise the emulator."""

import os
from functools import cache

from ..geometry.device import DeviceSpec
from ..geometry.validate import one_of
from .backend import Backend
from .detect import gpu_vendor
from .emulator.backend import Emulator
from .gpu import Gpu
from .installation import put_hipcc_on_path, remedy_for_gpu

emulator = cache(Emulator)
gpu = cache(Gpu)


def wants_gpu() -> bool:
    forced = os.environ.get("TOOLKIT_BACKEND", "").strip().lower()
    return one_of("TOOLKIT_BACKEND", forced, ("cpu", "gpu")) == "gpu" if forced else gpu_vendor() is not None


def select_backend(gpu_index: int | None = None) -> Backend:
    """The back end for the current device, or for `gpu_index`, which becomes current.

    A GPU that is present but unusable is an error.
    """
    if not wants_gpu():
        return emulator()
    put_hipcc_on_path()
    try:
        import cupy

        if gpu_index is not None:
            cupy.cuda.Device(gpu_index).use()
        return gpu(cupy.cuda.runtime.getDevice())
    except (ImportError, RuntimeError) as error:
        # CuPy wraps a failed import in a page of general advice.
        complaint = str(error.__cause__ if isinstance(error.__cause__, ImportError) else error).strip()
        raise RuntimeError(
            f"The GPU cannot be used: {complaint}\n{remedy_for_gpu(complaint)}\n"
            "To use the CPU emulator instead, set TOOLKIT_BACKEND=cpu."
        ) from None


def device() -> DeviceSpec:
    """The live device: the current GPU, or with none a small emulated one."""
    return select_backend().device
