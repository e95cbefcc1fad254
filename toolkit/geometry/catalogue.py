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
    r"\(tm\)|\b(amd|instinct|radeon|graphics|oam|nvidia|geforce|tesla|quadro|generation|hbm\w*|\d+ ?gb?)\b"
    r"|\(r\)|\b(vf|hf|accelerator|apu|gpu|ai|edition|workstation|server|max-q)\b"
    r"|\b(rx|rtx|pro)|(?<=sxm)\d"
)
# What drivers print around a name: lspci's chip and brackets, rocminfo's triple, and nvidia-smi's index and UUID.
_WRAPPED = re.compile(r".*\[(.+)\][^\[]*|amdgcn-amd-amdhsa--(.+)|GPU \d+: (.+?)(?: \(UUID: .*\))?")
_BARE_TARGET = re.compile(r"gfx(9|1[0-2])\d[0-9a-f](:.*)?|sm_?\d{2,3}[af]?")
_PRODUCT_AND_PARTITION = re.compile(r"(.+)\s([SDTQC]PX)")


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", _FILLER.sub("", name.lower().replace("_", " ")))


@cache
def _products() -> dict[str, dict[str, str]]:
    """The catalogue's rows, by the key of each name and alias."""
    products: dict[str, dict[str, str]] = {}
    with open(data_path("devices.csv"), newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            names = [row["name"], *row["aliases"].split("|")]
            products |= {_key(name): row for name in names if name}
    return products


def devices() -> list[str]:
    """The names of the catalogue's products, each of which `spec` takes.

    Example:
        >>> "MI300X" in tk.devices()
        True
    """
    return list(dict.fromkeys(row["name"] for row in _products().values()))


def spec(name: str | DeviceSpec, partition: str | None = None) -> DeviceSpec:
    """A GPU from the catalogue, as a `DeviceSpec`. The GPU need not be here.

    An MI250 or MI250X shows as two devices, and this is one of them.

    Args:
        name: A product such as `"MI300X"`, in any case, or as a driver prints it; or a bare target
            such as `"gfx942"`, which has no CU count. A `DeviceSpec` is returned as it is.
        partition: A product's partition mode, such as `"CPX"`, to get one of its parts. By default, the whole GPU.

    Example:
        >>> tk.spec("AMD Instinct MI300X").compute_units
        304
        >>> tk.spec("MI300X", partition="CPX").compute_units
        38
    """
    if isinstance(name, DeviceSpec) and partition is None:
        return name
    if not isinstance(name, str):
        raise TypeError(f"{name!r} is not a device name such as 'MI300X' or 'gfx942'")
    if partition is not None:
        partition = str(partition).strip().upper()
    return _named(name.strip(), partition)


def _product(name: str) -> dict[str, str]:
    row = _products().get(_key(name))
    if row is not None:
        return row
    candidates = [_products().get(_key(part)) for part in name.split("/")]
    shared_by = [f"{each['name']!r} ({each['compute_units']} CUs)" for each in candidates if each]
    if len(shared_by) > 1:
        raise ValueError(f"{name!r} is the driver's name for {' and '.join(shared_by)}: choose one")
    hint = near_misses(_FILLER.sub("", name.lower()).strip(), [*devices(), *AMD_TARGETS, *NVIDIA_TARGETS])
    raise ValueError(
        f"{name!r} is not in the catalogue.{hint} tk.devices() lists those that are, and "
        "tk.DeviceSpec(name, arch, compute_units) describes any other GPU."
    )


@cache
def _named(name: str, partition: str | None) -> DeviceSpec:
    if wrapped := _WRAPPED.fullmatch(name):
        name = "".join(wrapped.groups(""))
    if _BARE_TARGET.fullmatch(name.lower()):
        if partition is not None:
            raise ValueError(f"partition={partition!r} needs a product such as 'MI300X', not {name!r}")
        target = DeviceSpec(name, name).arch
        return DeviceSpec(target, target)
    parts = _PRODUCT_AND_PARTITION.fullmatch(name.upper())
    if parts and partition is None:
        return _named(parts[1], parts[2])
    row = _product(name)
    if partition is None:
        return DeviceSpec(row["name"], row["arch"], int(row["compute_units"]))
    modes = dict(mode.split("=") for mode in row["partitions"].split())
    if not modes:
        raise ValueError(f"{row['name']} has no partition modes: leave out partition={partition!r}")
    units = int(modes[one_of("partition", partition, modes)])
    is_whole_gpu = partition == "SPX"
    shown_name = row["name"] if is_whole_gpu else f"{row['name']} {partition}"
    return DeviceSpec(shown_name, row["arch"], units)
