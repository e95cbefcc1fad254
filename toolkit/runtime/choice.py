"""Choose the back end: the GPU if there is one, and otherwise the emulator."""

import os
from functools import cache

from ..geometry.device import DeviceSpec
from ..geometry.validate import one_of
from .backend import Backend
from .detect import cupy_extra, gpu_vendor
from .emulator.backend import Emulator
from .gpu import Gpu

emulator = cache(Emulator)
gpu = cache(Gpu)


def wants_gpu() -> bool:
    forced = os.environ.get("TOOLKIT_BACKEND", "").strip().lower()
    return one_of("TOOLKIT_BACKEND", forced, ("cpu", "gpu")) == "gpu" if forced else gpu_vendor() is not None


def _fix() -> str:
    extra = cupy_extra()
    if extra is None:
        return "No GPU is visible here: unset TOOLKIT_BACKEND, or check the variables that end in _VISIBLE_DEVICES."
    needs = "ROCm 7 with roctracer and rocFFT, and access to /dev/kfd (the render group)"
    return (
        f'Run pip install ".[{extra}]" in the project\'s folder. CuPy also needs '
        f"{needs if extra == 'rocm' else 'a driver that nvidia-smi can reach'}. "
        "To use the CPU emulator instead, set TOOLKIT_BACKEND=cpu."
    )


def select_backend(gpu_index: int | None = None) -> Backend:
    """The back end for the current device, or for `gpu_index`, which becomes current.

    A GPU that is present but unusable is an error.
    """
    if not wants_gpu():
        return emulator()
    try:
        import cupy

        if gpu_index is not None:
            cupy.cuda.Device(gpu_index).use()
        return gpu(cupy.cuda.runtime.getDevice())
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(f"The GPU cannot be used: {str(error).strip()}\n{_fix()}") from None


def device() -> DeviceSpec:
    """The live device: the current GPU, or with none a small emulated one."""
    return select_backend().device
