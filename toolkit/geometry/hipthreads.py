"""hipThreads' `hardware_concurrency()`: how many vcores its scheduler launches."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from .catalogue import spec
from .device import DeviceSpec
from .validate import one_of, whole

VARIABLE = "HIPTHREADS_VCORES_PER_WGP"
DEFAULT_VCORES_PER_WGP = 16
_STRTOUL = re.compile(r"[ \t\n\v\f\r]*([+-]?)0*([0-9]+)")


class VcorePool(NamedTuple):
    vcores_per_wgp: int  # the setting as the library parses it
    vcores: int  # hardware_concurrency()
    warnings: tuple[str, ...]  # what the real library would do without saying so


def _setting(text: str | None, default: int) -> tuple[int, list[str]]:
    """The variable as C's `strtoul` reads it, which differs from `int` in both directions."""
    if text is None:
        return default, []
    text = str(text)
    value = 0
    if match := _STRTOUL.fullmatch(text):
        digits = int(match[2][:21])  # 21 digits already overflow
        value = 2**64 - 1 if digits >= 2**64 else (-digits if match[1] == "-" else digits) % 2**64
    if value == 0:
        return default, [f"{VARIABLE}={text!r} is silently ignored, and the build default of {default} is used"]
    if value >= 2**32 or text.lstrip().startswith("-"):
        return value % 2**32, [f"{VARIABLE}={text!r} silently wraps to {value % 2**32}"]
    return value, []


def hipthreads_vcores(
    device: DeviceSpec | str,
    rules: str = "plain",
    *,
    build_default: int = DEFAULT_VCORES_PER_WGP,
    max_blocks_per_multiprocessor: int | None = None,
    env: Mapping[str, str] | None = None,
) -> VcorePool:
    """The scheduler's size under the `plain` or `clamped` rule.

    `max_blocks_per_multiprocessor` is the occupancy API's answer for the scheduler kernel, 0 if it gave none.
    The clamped rule needs it, and the plain rule uses it to judge the risk of a hang.
    """
    device = spec(device)
    one_of("rules", rules, ("plain", "clamped"))
    units = device.count(wgps=True)
    text = (os.environ if env is None else env).get(VARIABLE)
    setting, warnings = _setting(text, whole("build_default", build_default, 1))
    if max_blocks_per_multiprocessor is None and rules == "clamped":
        raise ValueError("rules='clamped' needs max_blocks_per_multiprocessor: 44 on gfx1100, 16 on gfx942")
    resident = 0
    if max_blocks_per_multiprocessor is not None:
        resident = whole("max_blocks_per_multiprocessor", max_blocks_per_multiprocessor)
    wave32 = device.wave_size == 32
    ceiling = resident // (2 if wave32 else 4)

    if rules == "clamped":
        per_unit = setting if wave32 else max(1, setting // 2)
        vcores = max(1, min(8192, units * min(per_unit, ceiling or per_unit)))
        if vcores != units * setting:
            warnings.append(f"the clamped rule silently turns {units} x {setting} vcores into {vcores}")
        return VcorePool(setting, vcores, tuple(warnings))

    vcores = units * setting % 2**32
    if vcores != units * setting:
        warnings.append(f"{units} x {setting} vcores overflows 32 bits, and wraps to {vcores}")
    # Without an occupancy figure, go by the lowest settings at which the authors saw hangs.
    safe = ceiling or (35 if wave32 else 7)
    if vcores == 0:
        warnings.append("with 0 vcores nothing runs, so a join would hang")
    elif setting > safe:
        basis = "the clamped rule's ceiling" if ceiling else "the most below the hangs that its authors report"
        warnings.append(f"{setting} vcores per multiprocessor risks a hang: {safe} is {basis}")
    return VcorePool(setting, vcores, tuple(warnings))
