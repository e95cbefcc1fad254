"""RCCL's unroll factor and channel limit, in four versions of its rules."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from .catalogue import spec
from .device import DeviceSpec
from .validate import one_of, whole
from .variables import CU_MASKS, not_modelled

RCCL_RULES = ("before", "pr1302", "review", "current")
VARIABLE = "RCCL_UNROLL_FACTOR"
MAXCHANNELS = 128
_LISTED_CUS = {"before": (20, 38, 80), "pr1302": (20, 24, 38, 80, 96)}
_LEAST_CHANNELS = 2
_UNSET = -2  # RCCL's default for a count of channels
_NOT_MODELLED = ("NCCL_MAX_CTAS", "NCCL_MIN_CTAS", "NCCL_CONF_FILE", "RCCL_WARP_SPEED_FORCE_ENABLE", *CU_MASKS)
_STRTOLL = re.compile(r"[ \t\n\v\f\r]*([+-]?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([0-9]+))")


class RcclTuning(NamedTuple):
    """What RCCL would choose for a GPU, as `rccl_tuning` models it.

    Attributes:
        unroll: The unroll factor of its kernels, from 1 to 32. `RCCL_UNROLL_FACTOR` is the exponent of this.
        max_channels: The most channels that it uses, each of which is a block.
        steps: The reason for each of the two, in words, and then any variable that is set and not modelled.
    """

    unroll: int
    max_channels: int
    steps: tuple[str, ...]


def _parameter(text: str, default: int) -> int:
    """A variable as C's `strtoll` reads it with an automatic base."""
    match = _STRTOLL.match(text)
    if not match:
        return 0 if text else default
    sign, hexadecimal, octal, decimal = match.groups()
    if hexadecimal:
        magnitude = int(hexadecimal, 16)
    elif octal:
        magnitude = int(octal, 8)
    else:
        magnitude = int(decimal[:20])  # 20 digits already overflow
    value = -magnitude if sign == "-" else magnitude
    return value if -(2**63) <= value < 2**63 else default


def _exponent(text: str) -> int:
    """-1 leaves the choice to the table."""
    value = _parameter(text, -1)
    if not -1 <= value <= 5:
        raise ValueError(f"{VARIABLE}={text!r} is an exponent: use 0 to 5, for an unroll of 1 to 32")
    return value


def _unroll(arch: str, cus: int, rules: str, nodes: int) -> tuple[int, str]:
    current = rules == "current"
    goes_by_cus = arch == "gfx942" if current else arch.startswith("gfx94")
    if goes_by_cus:
        threshold = 96 if rules in ("pr1302", "review") else 80
        if cus > threshold:
            return 2, f"{cus} CUs is above {threshold}"
        return 4, f"{cus} CUs is at most {threshold}"
    if current and arch == "gfx950":
        return (1, "gfx950 on one node") if nodes == 1 else (2, "gfx950 on several nodes")
    unroll = 4
    if arch == "gfx908":
        unroll = 2
    elif current and arch == "gfx1250":
        unroll = 32
    return unroll, f"the value for {arch}"


def _max_channels(arch: str, cus: int, rules: str, nodes: int) -> tuple[int, str]:
    goes_by_cus = arch in ("gfx942", "gfx950") if rules == "current" else arch.startswith("gfx94")
    if not goes_by_cus:
        return 32, f"the value for {arch}"
    if rules in ("review", "current"):
        channels, why = min(cus, MAXCHANNELS), f"min({cus} CUs, MAXCHANNELS)"
    elif cus in _LISTED_CUS[rules]:
        channels, why = cus, f"{cus} is a listed CU count"
    else:
        channels, why = MAXCHANNELS, f"{cus} is not a listed CU count"
    most = 48 if arch == "gfx950" else 64
    if nodes > 1 and channels > most:
        return most, "the limit on several nodes"
    return channels, why


def _request(env: Mapping[str, str], *names: str) -> tuple[int, str] | None:
    """The count in the first of these variables that is set, and how it was set."""
    for name in names:
        text = str(env.get(name, ""))
        if text and _parameter(text, _UNSET) != _UNSET:
            return _parameter(text, _UNSET), f"{name}={text!r}"
    return None


def _as_requested(limit: int, why: str, env: Mapping[str, str]) -> tuple[int, str]:
    """RCCL cuts its channels down to the maximum that is asked for, and then copies them up to the minimum."""
    maximum = _request(env, "NCCL_MAX_NCHANNELS", "NCCL_MAX_NRINGS")
    minimum = _request(env, "NCCL_MIN_NCHANNELS", "NCCL_MIN_NRINGS")
    if minimum and minimum[0] > limit:
        why += f"; {minimum[1]} is above that, and what RCCL then does is not modelled"
        minimum = None
    if maximum is None:
        return limit, why
    most, setting = maximum
    if most > limit:
        return limit, f"{why}; {setting} is above that, and a version that lets it raise the limit is not modelled"
    least, floor = minimum or (min(_LEAST_CHANNELS, limit), "RCCL's own minimum")
    if least > most:
        return max(least, 1), f"{floor} overrides {setting}"
    return max(most, 1), setting


def rccl_tuning(
    device: DeviceSpec | str, rules: str = "current", *, nodes: int = 1, env: Mapping[str, str] | None = None
) -> RcclTuning:
    """The unroll factor and the channel limit that RCCL would choose, as an `RcclTuning`.

    Args:
        device: An AMD GPU: a `DeviceSpec` with a CU count, or a product's name.
        rules: The version, from oldest to newest: `"before"`, `"pr1302"`, `"review"` or `"current"`, the default.
        nodes: The machines that the communicator spans; 1 by default.
        env: Where to read `RCCL_UNROLL_FACTOR`, an exponent that only `"current"` obeys, and `NCCL_MAX_NCHANNELS`
            and `NCCL_MIN_NCHANNELS`; `os.environ` by default.

    Example:
        >>> tuning = tk.rccl_tuning(tk.spec("MI300X", partition="QPX"), env={})
        >>> tuning.unroll, tuning.max_channels
        (4, 76)
    """
    device = spec(device)
    one_of("rules", rules, RCCL_RULES)
    if device.vendor != "amd":
        raise ValueError(f"RCCL runs on AMD GPUs, and {device.name} is not one: try tk.spec('MI300X')")
    case = (device.arch, device.count(), rules, whole("nodes", nodes, 1))
    unroll, why = _unroll(*case)
    variables = os.environ if env is None else env
    text = str(variables.get(VARIABLE, ""))
    if text and rules != "current":
        why += f"; this version has no {VARIABLE}"
    elif text:
        exponent = _exponent(text)
        if exponent >= 0:
            unroll, why = 2**exponent, f"{VARIABLE}={text!r} reads as the exponent {exponent}"
    channels, channels_why = _as_requested(*_max_channels(*case), variables)
    steps = f"unroll {unroll}: {why}", f"{channels} channels: {channels_why}"
    return RcclTuning(unroll, channels, (*steps, *not_modelled(variables, _NOT_MODELLED)))
