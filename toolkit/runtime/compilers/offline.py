"""Compile for a GPU that is not here, and read what the kernels use."""

import re
from pathlib import Path
from typing import NamedTuple

import msgpack

from ...geometry.device import DeviceSpec
from ..source.preprocess import Target
from ..source.unit import unit_for
from ..variant import Variant
from .elf import notes
from .toolchain import Binary, Toolchain

_AMD_METADATA = 32  # the type of the note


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


def _amd_resources(binary: Binary, symbol: str) -> CompiledResources:
    metadata = msgpack.unpackb(dict(notes(Path(binary.path).read_bytes()))[_AMD_METADATA])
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


def _nvidia_resources(binary: Binary, symbol: str) -> CompiledResources:
    report = binary.log.partition(f"Compiling entry function '{symbol}'")[2].partition("Compiling entry")[0]

    def figure(unit: str) -> int:
        found = re.search(rf"(\d+) {unit}", report)
        return int(found[1]) if found else 0

    scratch, spills = figure("bytes stack frame"), figure("bytes spill stores") // 4
    return CompiledResources(
        figure("registers"), None, None, figure("bytes smem"), scratch, spills, figure("barriers"), 32, None
    )


def compile_offline(variant: Variant, device: DeviceSpec) -> list[CompiledResources]:
    """What each of the variant's kernels would use on `device`. The compiler runs in a child process."""
    toolchain = Toolchain.find(device.vendor)
    unit = unit_for(variant, Target(device.vendor, device.arch, variant.wave, toolchain.version, variant.cu_mode))
    if device.vendor == "amd":
        binary = toolchain.compile(unit, device.arch)
        return [_amd_resources(binary, name) for name in binary.linker_names]
    binary = toolchain.compile(unit, device.arch, ["--ptxas-options=-v"])
    return [_nvidia_resources(binary, name) for name in binary.linker_names]
