"""What CuPy needs of a ROCm installation, and what to do when a part of it is missing."""

import os
import re
import shutil
from functools import cache
from importlib import metadata

from .detect import AMD_DEVICE, WSL_DEVICE, cupy_extra, rocm_folders, rocm_libraries

ROCM_MAJOR = 7
ROCM_WHEEL = "cupy-rocm-7-0"
# The libraries that the wheel loads: what AMD calls each, and its package.
_LIBRARIES = {
    "libamdhip64": ("HIP's runtime", "hip-runtime-amd"),
    "libhiprtc": ("hipRTC", "hip-runtime-amd"),
    "librocfft": ("rocFFT", "rocfft"),
    "libroctracer64": ("roctracer", "roctracer"),
}
_NOT_LOADED = re.compile(rf"(({'|'.join(_LIBRARIES)})\.so[.\d]*): cannot open shared object file")


@cache
def _hipcc_off_path() -> str | None:
    if shutil.which("hipcc"):
        return None
    return shutil.which("hipcc", path=os.pathsep.join(str(folder / "bin") for folder in rocm_folders()))


def put_hipcc_on_path() -> None:
    """CuPy runs a bare `hipcc`, whatever `ROCM_HOME` says, and learns from it where ROCm is."""
    hipcc = _hipcc_off_path()
    if hipcc and os.path.dirname(hipcc) not in os.get_exec_path():
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), os.path.dirname(hipcc)])


def wrong_rocm(version: str) -> str:
    return (
        f"This is ROCm {version}, and the toolkit needs ROCm {ROCM_MAJOR}, which CuPy's wheel is built for. "
        "Install it, or load its module, and put its lib folder first in LD_LIBRARY_PATH."
    )


def _for_library(file_name: str, stem: str) -> str:
    part, package = _LIBRARIES[stem]
    runtimes = rocm_libraries("libamdhip64.so.*")
    if runtimes and not rocm_libraries(f"libamdhip64.so.{ROCM_MAJOR}"):
        return wrong_rocm(f"{runtimes[0].name.split('.')[2]} (in {runtimes[0].parents[1]})")
    if found := rocm_libraries(file_name):
        return f"{part} is installed, but the loader does not look there. Add {found[0].parent} to LD_LIBRARY_PATH."
    return f"{part} is missing. Install ROCm {ROCM_MAJOR}'s package {package}, or add its folder to LD_LIBRARY_PATH."


def _for_amd_gpu() -> str:
    if not any(metadata.distributions(name=ROCM_WHEEL)):
        return f'Run pip install ".[rocm]" in the project\'s folder. It needs ROCm {ROCM_MAJOR}, and no other CuPy.'
    if os.path.exists(WSL_DEVICE):
        return "Under WSL, ROCm needs AMD's Windows driver and its runtime for WSL: see that rocminfo lists the GPU."
    if not os.access(AMD_DEVICE, os.R_OK | os.W_OK):
        return f"You may not open {AMD_DEVICE}. Run sudo usermod -aG render,video $USER, and log in again."
    return "See that rocminfo lists the GPU. A container needs /dev/dri as well as /dev/kfd."


def remedy_for_gpu(complaint: str) -> str:
    """What to do about CuPy's complaint on being imported, or on being asked for the GPU."""
    if missing := _NOT_LOADED.search(complaint):
        return _for_library(*missing.groups())
    if "ROCM_HOME" in complaint:
        return "Set ROCM_HOME to the folder that holds ROCm's lib and include."
    extra = cupy_extra()
    if extra is None:
        return "No GPU is visible here: unset TOOLKIT_BACKEND, or check the variables that end in _VISIBLE_DEVICES."
    if extra == "rocm":
        return _for_amd_gpu()
    return f'Run pip install ".[{extra}]" in the project\'s folder. CuPy also needs a driver that nvidia-smi can reach.'


def remedy_for_cupys_compiler(complaint: str) -> str:
    """What to do when CuPy cannot compile its own kernels on ROCm."""
    if not shutil.which("hipcc"):
        return "hipcc is missing. Install ROCm's package hipcc, or set ROCM_HOME to the ROCm that has it in bin."
    if re.search(r"thrust/\S+ file not found", complaint):
        return "rocThrust's headers are missing. Install ROCm's package rocthrust-dev (with dnf, rocthrust-devel)."
    return complaint
