"""hipRTC or NVRTC with its headers, and the cache of what they compile."""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ...paths import cache_path, cached_text, write_whole
from ..errors import COMPILE_TIMEOUT_S, CompileError
from ..source.unit import Unit
from . import rtc

_PREFIXES = {"amd": "hiprtc", "nvidia": "nvrtc"}
_CUDA_HEADERS = "nvidia-cuda-runtime nvidia-cuda-cccl nvidia-cuda-crt"
_HOW_TO_GET = {
    "amd": (
        "hipRTC was not found. Install ROCm, or run `micromamba create -p DIR -c conda-forge hip-runtime-amd` "
        "and set TOOLKIT_HIPRTC=DIR"
    ),
    "nvidia": f"NVRTC was not found. Run `pip install nvidia-cuda-nvrtc {_CUDA_HEADERS}`, or set CUDA_PATH",
}


class Binary(NamedTuple):
    """A code object in the cache."""

    path: str
    linker_names: list[str]  # of the unit's kernels
    log: str = ""
    inputs: tuple[str, ...] = ()  # the files outside the source that it depends on, or would if they were there
    is_lasting: bool = True  # false if it also depends on files that are not listed
    assembly: str = ""  # if it was asked for


def stamp_of(path: str) -> int | None:
    """Changes whenever the file does."""
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None


def _roots(vendor: str) -> list[str]:
    """The folders that a compiler and its headers may be installed in."""
    if vendor == "amd":
        roots = [*map(os.environ.get, ("TOOLKIT_HIPRTC", "ROCM_HOME", "ROCM_PATH", "CONDA_PREFIX")), "/opt/rocm"]
    else:
        wheels = [str(folder) for path in sys.path for folder in sorted(Path(path, "nvidia").glob("cu*"))]
        roots = [*wheels, os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    return [os.path.abspath(root) for root in roots if root]


class Toolchain(NamedTuple):
    """One vendor's run-time compiler."""

    vendor: str
    library: str
    folders: tuple[str, ...]  # of the vendor's headers
    in_child: bool  # whether to compile in another process, since a target that it does not know can crash it

    @classmethod
    def find(cls, vendor: str) -> "Toolchain":
        """For a GPU that is not here. Raises `FileNotFoundError`, saying how to get it."""
        roots = _roots(vendor)
        libraries = (path for root in roots for path in sorted(Path(root).glob(f"lib*/lib{_PREFIXES[vendor]}.so*")))
        if (library := next(libraries, None)) is None:
            raise FileNotFoundError(_HOW_TO_GET[vendor])
        folders = (os.path.join(root, folder) for root in roots for folder in ("include", "include/cccl"))
        return cls(vendor, str(library), tuple(filter(os.path.isdir, folders)), in_child=True)

    @classmethod
    def of_cupy(cls, vendor: str) -> "Toolchain":
        """The one that CuPy uses, which suits the driver."""
        from cupy._core.core import assemble_cupy_compiler_options
        from cupy.cuda import nvrtc

        major, _ = nvrtc.getVersion()  # which loads it
        version = rf"\.{major}" if vendor == "nvidia" else ""
        loaded = re.findall(
            rf"/.*/lib{_PREFIXES[vendor]}\.so{version}[^/\n]*$", Path("/proc/self/maps").read_text(), re.M
        )
        if not loaded:
            raise RuntimeError(_HOW_TO_GET[vendor])
        folders = (option[2:] for option in assemble_cupy_compiler_options(()) if option.startswith("-I"))
        return cls(vendor, loaded[0], tuple(folders), in_child=False)

    @property
    def version(self) -> tuple[int, int]:
        """Of CUDA or HIP, from the files' names, since hipRTC itself always says 9.0."""
        library = Path(self.library).resolve()
        names = [
            library.name,
            *(path.name for path in library.parent.glob(f"lib{_PREFIXES[self.vendor]}-builtins.so.*")),
        ]
        versions = (re.search(r"\.so\.(\d+)(?:\.(\d+))?", name) for name in names)
        return max(((int(found[1]), int(found[2] or 0)) for found in versions if found), default=(0, 0))

    def compile(self, unit: Unit, arch: str, more_options: Iterable[str] = (), with_assembly: bool = False) -> Binary:
        """Raises `CompileError` or `Infeasible`."""
        if self.vendor == "amd":
            options = [f"--offload-arch={arch}"]
        else:
            options = [f"-arch={arch}", "--device-as-default-execution-space"]
            if self.version >= (12, 9):
                options.append("--no-cache")  # NVRTC's own gives one binary for --ftz=true and --ftz=false
        source = unit.variant.source
        headers = re.findall(r"^#include <(.*)>", unit.text, re.MULTILINE)
        folders = [*(source.options.folders if unit.libraries else ()), *self.folders]
        request = {
            "library": self.library,
            "prefix": _PREFIXES[self.vendor],
            "text": unit.text,
            "options": [
                *options,
                *unit.options,
                *more_options,
                *(f"-I{os.path.abspath(folder)}" for folder in folders),
            ],
            "names": list(dict.fromkeys(unit.names)),
            "with_assembly": with_assembly,
        }
        # A vendor's headers change only when it is installed anew, which changes the ones that are named here.
        files = [self.library, *(os.path.join(folder, name) for folder in folders for name in headers)]
        stamps = list(map(stamp_of, files))
        own_copies = (os.path.join(folder, name) for folder in source.options.folders for name in unit.libraries)
        is_lasting = not any(map(os.path.exists, own_copies))  # the user's own copy of a library may be edited anywhere
        if not is_lasting:
            stamps.append(int.from_bytes(os.urandom(8)))
        name = "kernel-" + hashlib.sha256(json.dumps([request, stamps]).encode()).hexdigest()[:32]
        path = cache_path(f"{name}.bin")

        def compiled() -> str:
            in_child = self.in_child or with_assembly
            reply = self._in_child(request, arch) if in_child else rtc.compile_request(**request)  # type: ignore[arg-type]
            if reply["status"]:
                raise unit.explain(self._complaint(reply, arch))
            write_whole(path, base64.b64decode(reply.pop("code")))
            return json.dumps(reply)

        reply = json.loads(cached_text(f"{name}.json", compiled))
        names = [reply["lowered"][name] for name in unit.names]
        return Binary(path, names, reply["log"], tuple(files), is_lasting, reply.get("assembly", ""))

    def _complaint(self, reply: dict[str, Any], arch: str) -> str:
        log = reply["log"] or f"the compiler gave error {reply['status']} and no log: it may be too old for {arch}"
        if self.vendor == "nvidia" and "cannot open source file" in log:
            return f"{log}\nFor CUDA's own headers, run `pip install {_CUDA_HEADERS}`."
        return log

    def _in_child(self, request: dict[str, Any], arch: str) -> dict[str, Any]:
        # hipRTC needs others of ROCm's libraries, which lie beside it.
        search = os.pathsep.join(filter(None, [os.path.dirname(self.library), os.environ.get("LD_LIBRARY_PATH")]))
        try:
            with tempfile.TemporaryDirectory() as folder:
                done = subprocess.run(
                    [sys.executable, "-I", "-S", rtc.__file__],
                    input=json.dumps(request),
                    capture_output=True,
                    errors="replace",
                    env={**os.environ, "LD_LIBRARY_PATH": search, "CUDA_CACHE_DISABLE": "1"},
                    timeout=COMPILE_TIMEOUT_S,
                    cwd=folder,
                )
        except subprocess.TimeoutExpired:
            raise CompileError(f"the compiler did not finish within {COMPILE_TIMEOUT_S} s") from None
        if done.returncode:
            crash = f"the compiler crashed (status {done.returncode}): it may be too old for {arch}."
            raise CompileError(f"{crash} {done.stderr[-500:]}".strip())
        return json.loads(done.stdout)
