"""Which GPU this machine has, found without CuPy. Run as a script, it prints the extra to install."""

import ctypes
import os

VISIBILITY_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def gpu_vendor() -> str | None:
    """`nvidia` or `amd` if such a GPU is present and not hidden on purpose, whether or not it works."""
    hidden = [name for name in VISIBILITY_VARIABLES if os.environ.get(name, "0").strip() in ("", "-1")]
    nvidia = os.path.exists("/dev/nvidiactl") or os.path.exists("/usr/lib/wsl/lib/libcuda.so.1")
    if nvidia:
        return None if "CUDA_VISIBLE_DEVICES" in hidden else "nvidia"
    return "amd" if os.path.exists("/dev/kfd") and not hidden else None


def cupy_extra() -> str | None:
    """The extra that brings the right CuPy wheel."""
    vendor = gpu_vendor()
    if vendor != "nvidia":
        return vendor and "rocm"
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:  # a broken driver, which `select_backend` reports
        return "cuda12"
    return "cuda13" if version.value >= 13000 else "cuda12"


if __name__ == "__main__":
    print(cupy_extra() or "")
