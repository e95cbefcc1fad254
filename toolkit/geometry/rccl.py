"""RCCL's unroll factor and channel limit, in four versions of its rules."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from .catalogue import spec
from .device import DeviceSpec
from .validate import one_of, whole

RCCL_RULES = ("before", "pr1302", "review", "current")
VARIABLE = "RCCL_UNROLL_FACTOR"
MAXCHANNELS = 128
_STRTOLL = re.compile(r"[ \t\n\v\f\r]*([+-]?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([0-9]+))")


class RcclTuning(NamedTuple):
    unroll: int  # a factor, not an exponent
    max_channels: int
    steps: tuple[str, ...]  # why, in words


def _exponent(text: str) -> int:
    """The variable as C's `strtoll` reads it with an automatic base; -1 leaves the choice to the table."""
    match = _STRTOLL.match(text)
    if not match:
        return 0 if text else -1
    sign, hexadecimal, octal, decimal = match.groups()
    value = int(hexadecimal, 16) if hexadecimal else int(octal, 8) if octal else int(decimal[:20])
    value = -value if sign == "-" else value
    if not -(2**63) <= value < 2**63:
        return -1
    if not -1 <= value <= 5:
        raise ValueError(f"{VARIABLE}={text!r} is an exponent: use 0 to 5, for an unroll of 1 to 32")
    return value


def _unroll(arch: str, cus: int, rules: str, nodes: int) -> tuple[int, str]:
    current = rules == "current"
    if arch == "gfx942" or (arch.startswith("gfx94") and not current):
        threshold = 96 if rules in ("pr1302", "review") else 80
        return (2, f"{cus} CUs is above {threshold}") if cus > threshold else (4, f"{cus} CUs is at most {threshold}")
    if current and arch == "gfx950":
        return (1, "gfx950 on one node") if nodes == 1 else (2, "gfx950 on several nodes")
    return 2 if arch == "gfx908" else 32 if current and arch == "gfx1250" else 4, f"the value for {arch}"


def _max_channels(arch: str, cus: int, rules: str, nodes: int) -> tuple[int, str]:
    if not (arch in ("gfx942", "gfx950") if rules == "current" else arch.startswith("gfx94")):
        return 32, f"the value for {arch}"
    if rules in ("review", "current"):
        channels, why = min(cus, MAXCHANNELS), f"min({cus} CUs, MAXCHANNELS)"
    elif cus in ((20, 38, 80) if rules == "before" else (20, 24, 38, 80, 96)):
        channels, why = cus, f"{cus} is a listed CU count"
    else:
        channels, why = MAXCHANNELS, f"{cus} is not a listed CU count"
    most = 48 if arch == "gfx950" else 64
    return (most, "the limit on several nodes") if nodes > 1 and channels > most else (channels, why)


def rccl_tuning(
    device: DeviceSpec | str, rules: str = "current", *, nodes: int = 1, env: Mapping[str, str] | None = None
) -> RcclTuning:
    """The unroll factor and the most channels under `before`, `pr1302`, `review` or `current` rules."""
    device = spec(device)
    one_of("rules", rules, RCCL_RULES)
    if device.vendor != "amd":
        raise ValueError(f"RCCL runs on AMD GPUs, and {device.name} is not one: try tk.spec('MI300X')")
    case = (device.arch, device.count(), rules, whole("nodes", nodes, 1))
    unroll, why = _unroll(*case)
    if text := str((os.environ if env is None else env).get(VARIABLE, "")):
        if rules != "current":
            why += f"; this version has no {VARIABLE}"
        elif (exponent := _exponent(text)) >= 0:
            unroll, why = 2**exponent, f"{VARIABLE}={text!r} reads as the exponent {exponent}"
    channels, channels_why = _max_channels(*case)
    return RcclTuning(unroll, channels, (f"unroll {unroll}: {why}", f"{channels} channels: {channels_why}"))
