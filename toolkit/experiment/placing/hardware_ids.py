"""From what a block read of the hardware to the number of its CU.

AMD's fields are those that HIP's `__smid` reads, in clr's `amd_device_functions.h`.
"""

import numpy as np

from ...geometry.device import DeviceSpec, has_wgps
from ...worker.data.layout import Array

# Each field's lowest bit and its width, the outermost first. watch.h puts XCC_ID above the 32 bits of HW_ID.
Fields = dict[str, tuple[int, int]]
_GCN: Fields = {"shader_engine": (13, 3), "array": (12, 1), "cu": (8, 4)}
_CHIPLETS: Fields = {"xcd": (32, 4), "shader_engine": (13, 2), "array": (12, 1), "cu": (8, 4)}
_WGP: Fields = {"shader_engine": (18, 3), "array": (16, 1), "wgp": (10, 4)}
_HALF_WGP: Fields = _WGP | {"cu": (8, 1)}
_SHOWN = ("xcd", "shader_engine")


def _amd_fields(arch: str, cu_mode: bool) -> Fields:
    if has_wgps(arch):
        return _HALF_WGP if cu_mode else _WGP
    return _CHIPLETS if arch.startswith(("gfx94", "gfx95")) else _GCN


def cu_columns(places: Array, device: DeviceSpec, cu_mode: bool) -> dict[str, Array]:
    """`cu`, and on AMD where that is. The hardware's numbers have gaps, so those that were seen are counted from 0."""
    if device.vendor == "emulator":
        return {"cu": places % device.count()}
    if device.vendor == "nvidia":
        has_gaps = places.max() >= device.count()
        return {"cu": np.unique(places, return_inverse=True)[1] if has_gaps else places}
    columns, key = {}, np.zeros_like(places)
    for name, (lowest, width) in _amd_fields(device.arch, cu_mode).items():
        columns[name] = places >> lowest & (1 << width) - 1
        key = key << width | columns[name]
    return {"cu": np.unique(key, return_inverse=True)[1]} | {name: columns[name] for name in _SHOWN if name in columns}
