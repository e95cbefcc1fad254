"""Which GPU this machine has, found without CuPy. Run as a script, it prints the extra to install."""

from __future__ import annotations  # make runs this with whichever Python it finds

import ctypes
import os
from pathlib import Path

VISIBILITY_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
AMD_DEVICE, WSL_DEVICE = "/dev/kfd", "/dev/dxg"
OPT = Path("/opt")


def rocm_folders() -> list[Path]:
    """The folders that ROCm may be installed in: those that the environment names, and then AMD's, newest first."""
    named = [Path(os.environ[name]) for name in ("ROCM_HOME", "ROCM_PATH") if os.environ.get(name)]
    libraries = [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if os.path.isabs(folder)]
    loaded = [folder.parent for folder in libraries if any(folder.glob("libamdhip64.so*"))]
    return [*named, *loaded, OPT / "rocm", *sorted(OPT.glob("rocm-*"), reverse=True)]


def rocm_libraries(pattern: str) -> list[Path]:
    return [path for folder in rocm_folders() for path in sorted(folder.glob(f"lib*/{pattern}"))]


def _has_amd_gpu() -> bool:
    # WSL has one device for every maker's GPU, so there only ROCm's presence tells.
    return os.path.exists(AMD_DEVICE) or (os.path.exists(WSL_DEVICE) and bool(rocm_libraries("libamdhip64.so*")))


def gpu_vendor() -> str | None:
    """`nvidia` or `amd` if such a GPU is present and not hidden on purpose, whether or not it works."""
    hidden = [name for name in VISIBILITY_VARIABLES if os.environ.get(name, "0").strip() in ("", "-1")]
    nvidia = os.path.exists("/dev/nvidiactl") or os.path.exists("/usr/lib/wsl/lib/libcuda.so.1")
    if nvidia:
        return None if "CUDA_VISIBLE_DEVICES" in hidden else "nvidia"
    return "amd" if not hidden and _has_amd_gpu() else None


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
