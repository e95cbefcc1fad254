"""Build the stand-in as a ROCm installation in `.rocm/`, and give the variables that make a process use it."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from toolkit.paths import cache_path

TARGETS = ("gfx90a", "gfx942", "gfx1100", "gfx1201")
HERE = Path(__file__).resolve().parent
SOURCES = HERE / "stand_in"
ROOT = HERE.parents[1] / ".rocm"
DOWNLOADS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpu-geometry-toolkit-ci")

# Integers wrap and floats are not fused, as the instructions say. The devices' threads outlive `main`.
CXX_FLAGS = (
    "-std=c++20 -mcpu=x86_64_v3 -fwrapv -ffp-contract=off -fno-math-errno -fno-strict-aliasing "
    "-fno-c++-static-destructors -fvisibility=hidden"
).split()


def _digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _hiprtc():
    """The conda environment with hipRTC 6.3.3 and its LLVM. `.ci/run` makes the same one."""
    prefix = Path(os.environ.get("TOOLKIT_HIPRTC") or DOWNLOADS / "hip")
    if (prefix / "lib" / "libLLVM.so.19.1").exists():
        return prefix
    if prefix.exists():
        raise SystemExit(f"{prefix} is not conda-forge's hip-runtime-amd 6.3.3. Unset TOOLKIT_HIPRTC, or remove it.")
    if not shutil.which("micromamba"):
        raise SystemExit("The stand-in needs hipRTC from conda-forge. Put micromamba on PATH, and it will be fetched.")
    subprocess.run(["micromamba", "create", "-yqp", prefix, "-c", "conda-forge", "hip-runtime-amd=6.3.3"], check=True)
    return prefix


def _cupy():
    """A folder with CuPy's ROCm wheel, apart from the project's packages, which may hold another CuPy."""
    requirements = HERE / "requirements.txt"
    folder = DOWNLOADS / f"cupy-{_digest(requirements.read_text(), sys.version_info[:2])}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as draft:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
            subprocess.run([*pip, "--target", f"{draft}/site", "-r", requirements], check=True)
            os.rename(f"{draft}/site", folder)
    return folder


def _link(name, language, *words, soname=None):
    """By way of a draft, since a running process may have the old library open."""
    draft = ROOT / "lib" / "draft"
    flags = ["-O2", "-g0", "-shared", "-fPIC", f"-Wl,-soname,{soname or name}", "-Wl,-rpath,$ORIGIN"]
    caches = {"ZIG_GLOBAL_CACHE_DIR": cache_path("zig"), "ZIG_LOCAL_CACHE_DIR": str(ROOT / "zig")}
    command = [sys.executable, "-m", "ziglang", language, *flags, *words, "-o", draft]
    subprocess.run(command, cwd=SOURCES, env=os.environ | caches, check=True)
    draft.replace(ROOT / "lib" / name)


def _point(link, target):
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def _build(hiprtc):
    lib, real = ROOT / "lib", hiprtc / "lib"
    for folder in (lib, ROOT / "bin"):
        folder.mkdir(parents=True, exist_ok=True)
    shutil.copytree(SOURCES / "include", ROOT / "include", dirs_exist_ok=True)
    shutil.copy(SOURCES / "companions" / "hipcc", ROOT / "bin")
    # LLVM needs a newer C++ library than the system's, which NumPy would otherwise load first.
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        _point(lib / name, real / name)

    search = f"-Wl,-rpath,{real}"
    sources = sorted(SOURCES.rglob("*.cpp"))
    exports = "-Wl,--version-script=library/exports.map"
    _link("libamdhip64.so.7", "c++", *CXX_FLAGS, *sources, exports, real / "libLLVM.so.19.1", search)
    for name in ("libroctracer64.so.4", "librocfft.so.0"):
        _link(name, "cc", "companions/roctracer.c", "-Wl,--version-script=companions/roctracer.map")
    # The file has another name, so that the toolkit finds the real hipRTC behind it, and knows its version.
    needed = "-Wl,--no-as-needed", lib / "libamdhip64.so.7", real / "libhiprtc.so.6"
    _link("libtargeted-rtc.so", "cc", "companions/hiprtc.c", *needed, search, soname="libhiprtc.so.7")
    _point(lib / "libhiprtc.so.7", "libtargeted-rtc.so")


def _build_if_stale(hiprtc):
    files = [Path(__file__), *sorted(path for path in SOURCES.rglob("*") if path.is_file())]
    stamp, wanted = ROOT / "stamp", _digest(hiprtc, *(path.read_bytes() for path in files))
    if not stamp.exists() or stamp.read_text() != wanted:
        print("Building the ROCm stand-in", file=sys.stderr)
        _build(hiprtc)
        stamp.write_text(wanted)


@contextmanager
def _alone_in(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "stand-in.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _first_in(variable, *folders):
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))


def environment(devices):
    """This process's variables, changed so that CuPy finds `devices`, such as "gfx942,gfx942".

    Whatever is missing or out of date is fetched or built first.
    """
    with _alone_in(DOWNLOADS):
        hiprtc, cupy = _hiprtc(), _cupy()
    with _alone_in(ROOT):
        _build_if_stale(hiprtc)
    return os.environ | {
        "HIP_STAND_IN_DEVICES": devices,
        "TOOLKIT_BACKEND": "gpu",
        "PYTEST_PLUGINS": "tests.rocm.plugin",
        "TOOLKIT_HIPRTC": str(hiprtc),
        "ROCM_HOME": str(ROOT),
        "PATH": _first_in("PATH", ROOT / "bin"),
        "LD_LIBRARY_PATH": _first_in("LD_LIBRARY_PATH", ROOT / "lib"),
        "PYTHONPATH": _first_in("PYTHONPATH", ROOT.parent, cupy),
        # CuPy's key does not tell all targets apart, and its prebuilt CUB kernels are for real devices.
        "CUPY_CACHE_DIR": str(ROOT / "cupy" / devices),
        "CUPY_ACCELERATORS": "",
    }
