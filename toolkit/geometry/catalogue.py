"""The device catalogue, looked up by names as people type them."""

import csv
import re
from functools import cache

from ..paths import data_path
from .device import DeviceSpec
from .targets import AMD_TARGETS, NVIDIA_TARGETS
from .validate import near_misses, one_of

# Words that drivers and shops add to a product's name, none of which tells two catalogue entries apart.
_FILLER = re.compile(
    r"\(tm\)|\b(amd|instinct|radeon|graphics|oam|nvidia|geforce|tesla|generation|hbm\w*|\d+ ?gb)\b"
    r"|\b(rx|rtx|pro)|(?<=sxm)\d"
)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", _FILLER.sub("", name.lower().replace("_", " ")))


@cache
def _products() -> dict[str, dict[str, str]]:
    with open(data_path("devices.csv"), newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {_key(name): row for row in rows for name in [row["name"], *row["aliases"].split("|")] if name}


def devices() -> list[str]:
    """The names of the catalogue's products."""
    return list(dict.fromkeys(row["name"] for row in _products().values()))


def spec(name: str | DeviceSpec, partition: str | None = None) -> DeviceSpec:
    """The device for a product (`"MI300X"`, with `partition="CPX"` one part of it) or a target (`"gfx942"`).

    An MI250 or MI250X shows as two devices, and this is one of them.
    """
    if isinstance(name, DeviceSpec) and partition is None:
        return name
    if not isinstance(name, str):
        raise TypeError(f"{name!r} is not a device name such as 'MI300X' or 'gfx942'")
    return _named(name.strip(), None if partition is None else str(partition).strip().upper())


@cache
def _named(name: str, partition: str | None) -> DeviceSpec:
    if re.fullmatch(r"gfx(9|1[0-2])\d[0-9a-f](:.*)?|sm_?\d{2,3}[af]?", name.lower()):
        if partition is not None:
            raise ValueError(f"partition={partition!r} needs a product such as 'MI300X', not {name!r}")
        target = DeviceSpec(name, name).arch
        return DeviceSpec(target, target)
    if partition is None and (parts := re.fullmatch(r"(.+)\s([SDTQC]PX)", name.upper())):
        return _named(parts[1], parts[2])
    row = _products().get(_key(name))
    if row is None:
        hint = near_misses(_FILLER.sub("", name.lower()).strip(), [*devices(), *AMD_TARGETS, *NVIDIA_TARGETS])
        raise ValueError(
            f"{name!r} is not in the catalogue.{hint} tk.devices() lists it; "
            "tk.DeviceSpec(name, arch, compute_units) describes any other GPU."
        )
    if partition is None:
        return DeviceSpec(row["name"], row["arch"], int(row["compute_units"]))
    modes = dict(mode.split("=") for mode in row["partitions"].split())
    if not modes:
        raise ValueError(f"{row['name']} has no partition modes: leave out partition={partition!r}")
    units = int(modes[one_of("partition", partition, modes)])
    return DeviceSpec(row["name"] if partition == "SPX" else f"{row['name']} {partition}", row["arch"], units)
