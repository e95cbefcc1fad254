"""Compile for a GPU that is not here, and read what the kernels use."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from ...geometry.device import DeviceSpec
from ...geometry.targets import target_id
from ..source.preprocess import Target
from ..source.unit import unit_for
from ..variant import Variant
from .elf import notes
from .listings import listing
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


def amd_metadata(path: str | Path) -> dict[str, Any]:
    """What an AMD code object says of its target and its kernels."""
    return msgpack.unpackb(dict(notes(Path(path).read_bytes()))[_AMD_METADATA])


def _amd_resources(binary: Binary, symbol: str) -> CompiledResources:
    kernel = next(kernel for kernel in amd_metadata(binary.path)["amdhsa.kernels"] if kernel[".name"] == symbol)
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


def _compiled(variant: Variant, device: DeviceSpec, features: str, with_assembly: bool = False) -> Binary:
    toolchain = Toolchain.find(device.vendor)
    unit = unit_for(variant, Target(device.vendor, device.arch, variant.wave, toolchain.version, variant.cu_mode))
    if device.vendor == "amd":
        return toolchain.compile(unit, target_id(device.arch + features), with_assembly=with_assembly)
    return toolchain.compile(unit, device.arch, ["--ptxas-options=-v"], with_assembly)


def compile_offline(variant: Variant, device: DeviceSpec, features: str = "") -> list[CompiledResources]:
    """What each of the variant's kernels would use on `device`. The compiler runs in a child process.

    `features` are AMD's, such as `":xnack+"`, where they are not the usual ones.
    """
    binary = _compiled(variant, device, features)
    resources = _amd_resources if device.vendor == "amd" else _nvidia_resources
    return [resources(binary, name) for name in binary.linker_names]


def assembly_of(variant: Variant, device: DeviceSpec, features: str = "") -> list[str]:
    """For each of the variant's kernels, as `compile_offline` builds it: AMD's machine instructions, or PTX."""
    binary = _compiled(variant, device, features, with_assembly=True)
    return [listing(binary.assembly, name, device) for name in binary.linker_names]
