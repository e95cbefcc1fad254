"""Which GPU a trace's launches ran on."""

import pandas as pd

from ...geometry.catalogue import spec
from ...geometry.device import DeviceSpec, has_wgps, plain_arch
from ...geometry.targets import agpr_file
from ...results.rows import Row
from ..launches import DEVICE_COLUMNS, EARLY_ROCPROF, NSYS, PYTORCH, ROCPROF

_VENDORS = {ROCPROF: "amd", EARLY_ROCPROF: "amd", NSYS: "nvidia"}
# rocprof writes this for every kernel from gfx10 on. Before that, a wave has fewer.
_RDNA_SGPRS = 128


def known(row: Row) -> Row:
    """Without what is missing."""
    return {name: value for name, value in row.items() if not pd.isna(value) and value != ""}


def named_device(launch: Row) -> DeviceSpec:
    """The GPU that the file names. Its own count of CUs comes before the catalogue's, which knows of no partition."""
    if "arch" in launch and launch.get("compute_units"):
        arch, cus = plain_arch(launch["arch"]), int(launch["compute_units"])
        return DeviceSpec(launch.get("device", f"{arch} with {cus} CUs"), arch, cus)
    if "device" not in launch:
        raise ValueError("the trace does not name its GPU: give one, as in device='MI300X'")
    try:
        return spec(launch["device"])
    except ValueError as error:
        raise ValueError(f"the trace's GPU must be given with device=, since {error}") from None


def devices_in(launches: pd.DataFrame) -> list[DeviceSpec]:
    """Every GPU that the file names; none unless each launch has one."""
    rows = launches.filter(DEVICE_COLUMNS).drop_duplicates().to_dict("records")
    try:
        return list(dict.fromkeys(named_device(known(row)) for row in rows))
    except ValueError:
        return []


def _named_arch(launch: Row) -> str | None:
    try:
        return named_device(launch).arch
    except ValueError:
        return None


def _contradiction(launch: Row, device: DeviceSpec) -> str | None:
    arch, profiler = _named_arch(launch), launch.get("profiler", "")
    if arch and arch != device.arch:
        return f"it names {named_device(launch).name} ({arch})"
    if _VENDORS.get(profiler, device.vendor) != device.vendor:
        return f"{profiler} records only {_VENDORS[profiler].upper()}'s"
    if profiler == PYTORCH and not arch and "registers" in launch and device.vendor != "nvidia":
        return "it has registers, which PyTorch records only on NVIDIA's"
    if launch.get("agprs") and agpr_file(device.arch) == "none":
        return "its kernels use accumulator registers, as only CDNA's can"
    if profiler == ROCPROF and launch.get("sgprs"):
        if has_wgps(device.arch) and launch["sgprs"] != _RDNA_SGPRS:
            return f"it counts {launch['sgprs']} SGPRs, where on RDNA rocprof always writes {_RDNA_SGPRS}"
        if device.arch.startswith("gfx9") and launch["sgprs"] == _RDNA_SGPRS:
            return f"it counts {_RDNA_SGPRS} SGPRs, as rocprof does only on RDNA"
    return None


def device_for(launch: Row, given: DeviceSpec | None) -> DeviceSpec:
    """The device that was given, unless the launch cannot have run on it; or else the one that the file names."""
    if given is None:
        return named_device(launch)
    if reason := _contradiction(launch, given):
        raise ValueError(
            f"this trace is from another GPU than {given.name} ({given.arch}): {reason}. "
            "Give the GPU that it ran on, or if there were several, select one `agent` first"
        )
    return given
