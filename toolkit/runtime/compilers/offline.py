"""Compile for a GPU that is not here, and read what the kernels use."""

import base64
import hashlib
import json
import os
import re
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from ...geometry.device import DeviceSpec
from ...paths import cached_text
from ..errors import CompileError
from ..gpu import compile_failure
from ..variant import Variant

COMPILE_TIMEOUT_S = 300


class CompiledResources(NamedTuple):
    """What the compiler reports for one kernel. None is something that its vendor does not have."""

    registers: int  # per lane, AGPRs included
    agprs: int | None
    sgprs: int | None
    shared_bytes: int
    scratch_bytes: int
    spills: int  # registers on AMD; 4-byte stores on NVIDIA
    barriers: int | None
    hardware_wave_size: int
    cu_mode: bool | None


def find_compiler(vendor: str) -> str:
    """The path of hipRTC or NVRTC. Raises `FileNotFoundError`, saying how to get it."""
    if vendor == "amd":
        roots = [*map(os.environ.get, ("TOOLKIT_HIPRTC", "ROCM_HOME", "ROCM_PATH", "CONDA_PREFIX")), "/opt/rocm"]
        pattern = "lib*/libhiprtc.so*"
        how = (
            "hipRTC was not found. Install ROCm, or run `micromamba create -p DIR -c conda-forge hip-runtime-amd` "
            "and set TOOLKIT_HIPRTC=DIR"
        )
    else:
        wheels = [str(folder) for path in sys.path for folder in Path(path, "nvidia").glob("cu*")]
        roots = [*wheels, os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
        pattern = "lib*/libnvrtc.so*"
        how = "NVRTC was not found. Run `pip install nvidia-cuda-nvrtc`, or set CUDA_PATH"
    for root in filter(None, roots):
        if found := sorted(Path(root).glob(pattern)):
            return str(found[0])
    raise FileNotFoundError(how)


def _elf_notes(code: bytes) -> Iterator[tuple[int, bytes]]:
    (table,) = struct.unpack_from("<Q", code, 0x28)
    entry_bytes, count = struct.unpack_from("<HH", code, 0x3A)
    for entry in range(table, table + count * entry_bytes, entry_bytes):
        _, kind, _, _, at, size = struct.unpack_from("<IIQQQQ", code, entry)
        end = at + size
        while kind == 7 and at < end:
            name_bytes, payload_bytes, note = struct.unpack_from("<III", code, at)
            at += 12 + (name_bytes + 3) // 4 * 4
            yield note, code[at : at + payload_bytes]
            at += (payload_bytes + 3) // 4 * 4


def _amd_resources(reply: dict[str, Any], symbol: str) -> CompiledResources:
    metadata = msgpack.unpackb(dict(_elf_notes(base64.b64decode(reply["code"])))[32])
    kernel = next(kernel for kernel in metadata["amdhsa.kernels"] if kernel[".name"] == symbol)
    wgp_mode = kernel.get(".workgroup_processor_mode")
    return CompiledResources(
        kernel[".vgpr_count"],
        kernel.get(".agpr_count"),
        kernel[".sgpr_count"],
        kernel[".group_segment_fixed_size"],
        kernel[".private_segment_fixed_size"],
        kernel[".vgpr_spill_count"] + kernel[".sgpr_spill_count"],
        None,
        kernel[".wavefront_size"],
        None if wgp_mode is None else not wgp_mode,
    )


def _nvidia_resources(reply: dict[str, Any], symbol: str) -> CompiledResources:
    report = reply["log"].partition(f"Compiling entry function '{symbol}'")[2].partition("Compiling entry")[0]

    def figure(unit: str) -> int:
        found = re.search(rf"(\d+) {unit}", report)
        return int(found[1]) if found else 0

    scratch, spills = figure("bytes stack frame"), figure("bytes spill stores") // 4
    return CompiledResources(
        figure("registers"), None, None, figure("bytes smem"), scratch, spills, figure("barriers"), 32, None
    )


def _run_compiler(library: str, request: str, unsupported: str) -> str:
    # Each compiler loads a library of built-ins that lies beside it.
    search = os.pathsep.join(filter(None, [os.path.dirname(library), os.environ.get("LD_LIBRARY_PATH")]))
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("rtc.py"))],
            input=request,
            capture_output=True,
            errors="replace",
            env={**os.environ, "LD_LIBRARY_PATH": search, "CUDA_CACHE_DISABLE": "1"},
            timeout=COMPILE_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise CompileError(f"the compiler did not finish within {COMPILE_TIMEOUT_S} s") from None
    if done.returncode:
        raise CompileError(
            f"the compiler crashed (status {done.returncode}): {unsupported}. {done.stderr[-500:]}".strip()
        )
    return done.stdout


def _cached_reply(library: str, request: str, unsupported: str) -> str:
    if re.search(r"#\s*include|-include", request):  # a header that is not in the request may have changed
        return _run_compiler(library, request, unsupported)
    key = hashlib.sha256(f"{os.stat(library).st_ctime_ns} {request}".encode()).hexdigest()[:32]
    return cached_text(f"offline-{key}.json", lambda: _run_compiler(library, request, unsupported))


def compile_offline(variant: Variant, target: DeviceSpec) -> list[CompiledResources]:
    """Compile with the options that CuPy would use on `target`, in a child process."""
    amd = target.vendor == "amd"
    library = find_compiler(target.vendor)
    if amd:
        options = [f"--offload-arch={target.arch}", "-fcuda-flush-denormals-to-zero"]
    else:
        options = [f"-arch={target.arch}", "-ftz=true", "--device-as-default-execution-space", "--ptxas-options=-v"]
    request = {
        "library": library,
        "prefix": "hiprtc" if amd else "nvrtc",
        "text": variant.text(target),
        "options": [*variant.gpu_options(target), *options],
        "names": variant.mangled_names(),
    }
    unsupported = f"it may be too old for {target.arch}"
    reply = json.loads(_cached_reply(library, json.dumps(request), unsupported))
    if reply["status"]:
        raise compile_failure(reply["log"] or f"the compiler gave error {reply['status']} and no log: {unsupported}")
    read = _amd_resources if amd else _nvidia_resources
    return [read(reply, reply["lowered"].get(name, name)) for name in variant.names]
