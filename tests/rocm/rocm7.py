"""Compile as ROCm 7's hipRTC does: the clang in `ziglang`, with ROCm 7's own header and AMD's device libraries.

It is upstream's LLVM 22 and not AMD's build, so it shows what is accepted, and not how many registers that takes.
"""

import fcntl
import hashlib
import os
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import ziglang

from toolkit.geometry.targets import target_id
from toolkit.runtime.compilers.host import compiler_version
from toolkit.runtime.errors import CompileError
from toolkit.runtime.source.preprocess import Target
from toolkit.runtime.source.unit import unit_for

VERSION = (7, 2)
HEADER_WHEEL = "rocm-llvm-python==7.2.2.562.46"
HEADER, HEADER_SHA256 = "hiprtc_runtime.h", "7db330fcfbcf4dab1c0d446e7b599c3fcf5fad02c86fc8558896282c92f43107"
DEVICE_LIBRARIES = "rocm-device-libs=6.4.3"
ZIG = Path(ziglang.__file__).with_name("zig")
AS_HIPRTC = (
    *"-x hip --offload-device-only --no-gpu-bundle-output -fhip-emit-relocatable -O3 -std=c++17 -nogpuinc".split(),
    *f"-D__HIPCC_RTC__ -DHIP_VERSION_MAJOR={VERSION[0]} -DHIP_VERSION_MINOR={VERSION[1]} -DHIP_VERSION_PATCH=0".split(),
)


def _download(folder):
    with tempfile.TemporaryDirectory() as downloads:
        # Only a header is taken from it, so one wheel serves every Python.
        wheel_for = "--only-binary=:all: --python-version=3.11 --platform=manylinux_2_28_x86_64".split()
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", *wheel_for]
        subprocess.run([*pip, "--dest", downloads, HEADER_WHEEL], check=True)
        with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
            header = wheel.read(f"rocm/amd_comgr/{HEADER}")
    assert hashlib.sha256(header).hexdigest() == HEADER_SHA256, f"{HEADER_WHEEL} holds another {HEADER}"
    micromamba = ["micromamba", "create", "--yes", "--quiet", "--no-deps", "--channel", "conda-forge"]
    subprocess.run([*micromamba, "--prefix", folder / "libraries", DEVICE_LIBRARIES], check=True)
    (folder / "compiled").mkdir(exist_ok=True)
    (folder / "header.part").write_bytes(header)
    (folder / "header.part").rename(folder / HEADER)  # last, since it marks the set-up as done


@cache
def home():
    """The folder that holds the downloads and all that was compiled. The first process to ask fills it."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    pins = hashlib.sha256(f"{HEADER_WHEEL} {DEVICE_LIBRARIES}".encode()).hexdigest()[:8]
    folder = caches / "gpu-geometry-toolkit-ci" / f"rocm7-{pins}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / HEADER).exists():
            _download(folder)
    return folder


def _zig(folder, *words):
    done = subprocess.run([ZIG, *words], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise CompileError(done.stderr)


def compile_text(text, arch, options=(), assembly=False):
    """The path of the linked code object, or of the assembly. Raises `CompileError`."""
    bitcode = home() / "libraries" / "lib" / "amdgcn" / "bitcode"
    clang = ["clang", *AS_HIPRTC, f"--offload-arch={target_id(arch)}", f"--hip-device-lib-path={bitcode}"]
    clang += ["-include", str(home() / HEADER), *options, "-S" if assembly else "-c", "kernel.hip"]
    result = home() / "compiled" / hashlib.sha256(repr((text, clang, compiler_version())).encode()).hexdigest()[:32]
    if not result.exists():
        with tempfile.TemporaryDirectory(dir=home()) as folder:
            Path(folder, "kernel.hip").write_text(text, encoding="utf-8")
            _zig(folder, *clang, "-o", "compiled")
            if not assembly:
                _zig(folder, "ld.lld", "-shared", "--no-undefined", "compiled", "-o", "linked")
            Path(folder, "compiled" if assembly else "linked").replace(result)
    return result


def compile_variant(variant, arch, assembly=False):
    """As `compile_text`, for the text and options that the toolkit gives ROCm 7."""
    unit = unit_for(variant, Target("amd", arch, variant.wave, VERSION, variant.cu_mode))
    # Taking a kernel's address instantiates it, which is how hipRTC too treats the names that it is given.
    addresses = ", ".join(f"(void*)&{name}" for name in unit.names)
    named = f"\n__attribute__((used)) __device__ void* tk_named[] = {{{addresses}}};\n"
    return compile_text(unit.text + named, arch, unit.options, assembly)
