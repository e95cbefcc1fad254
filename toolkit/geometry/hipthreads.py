"""hipThreads' `hardware_concurrency()`: how many vcores its scheduler launches."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from .catalogue import spec
from .device import DeviceSpec, has_wgps
from .validate import one_of, whole
from .variables import CU_MASKS, not_modelled

VARIABLE = "HIPTHREADS_VCORES_PER_WGP"
DEFAULT_VCORES_PER_WGP = 16
_WGP_MODE = "GPU_ENABLE_WGP_MODE"
_MOST_CLAMPED_VCORES = 8192
_STRTOUL = re.compile(r"[ \t\n\v\f\r]*([+-]?)0*([0-9]+)")


class VcorePool(NamedTuple):
    """The size of hipThreads' scheduler, as `hipthreads_vcores` models it.

    Attributes:
        vcores_per_wgp: The setting as the library parses it, before any clamping.
        vcores: The vcores that it launches in all, which `hardware_concurrency()` returns.
        warnings: What the library would do without saying so, such as ignore the setting or risk a hang.
    """

    vcores_per_wgp: int
    vcores: int
    warnings: tuple[str, ...]


def _strtoul(text: str) -> int:
    """As C reads the whole of `text`, which differs from `int` in both directions; 0 if it is no number."""
    match = _STRTOUL.fullmatch(text)
    if not match:
        return 0
    magnitude = int(match[2][:21])  # 21 digits already overflow
    if magnitude >= 2**64:
        return 2**64 - 1
    return -magnitude % 2**64 if match[1] == "-" else magnitude


def _setting(text: str | None, default: int) -> tuple[int, list[str]]:
    """The vcores per WGP that the library takes from its variable, and any warning about that."""
    if text is None:
        return default, []
    text = str(text)
    value = _strtoul(text)
    if value == 0:
        return default, [f"{VARIABLE}={text!r} is silently ignored, and the build default of {default} is used"]
    if value >= 2**32 or text.lstrip().startswith("-"):
        return value % 2**32, [f"{VARIABLE}={text!r} silently wraps to {value % 2**32}"]
    return value, []


def _multiprocessors(device: DeviceSpec, env: Mapping[str, str]) -> tuple[int, list[str]]:
    """What HIP would count, and any warning about that."""
    warnings = not_modelled(env, CU_MASKS) if device.vendor == "amd" else []
    text = env.get(_WGP_MODE) if has_wgps(device.arch) else None
    # HIP takes a switch to be on if it is `true`, or begins with a number other than 0.
    if text in (None, "") or re.match(r"true\Z|\s*[+-]?0*[1-9]", str(text)):
        return device.count(wgps=True), warnings
    return device.count(), [*warnings, f"{_WGP_MODE}={text!r} makes HIP count CUs, so the setting is for each CU"]


def hipthreads_vcores(
    device: DeviceSpec | str,
    rules: str = "plain",
    *,
    build_default: int = DEFAULT_VCORES_PER_WGP,
    max_blocks_per_multiprocessor: int | None = None,
    env: Mapping[str, str] | None = None,
) -> VcorePool:
    """How many vcores hipThreads' scheduler would launch, as a `VcorePool`.

    A vcore is a resident block of 32 threads that runs one task after another.

    Args:
        device: A `DeviceSpec` with a CU count, or a product's name.
        rules: `"plain"`, the default, multiplies the setting by the multiprocessors. `"clamped"`, a later
            revision, also halves it on waves of 64, and caps it by occupancy and at 8192 vcores in all.
        build_default: The vcores per WGP that the library was built with; 16 by default.
        max_blocks_per_multiprocessor: The occupancy API's answer for the scheduler's kernel, or 0 if it gave none.
            The clamped rule needs it. Without it, the plain rule judges the risk of a hang by published reports.
        env: Where to read `HIPTHREADS_VCORES_PER_WGP`, which overrides `build_default`, and on RDNA
            `GPU_ENABLE_WGP_MODE`; `os.environ` by default. A CU mask is not modelled, and gets a warning.

    Example:
        >>> tk.hipthreads_vcores("RX 7900 XTX", env={"HIPTHREADS_VCORES_PER_WGP": "20"})
        VcorePool(vcores_per_wgp=20, vcores=960, warnings=())
    """
    device = spec(device)
    one_of("rules", rules, ("plain", "clamped"))
    variables = os.environ if env is None else env
    units, count_warnings = _multiprocessors(device, variables)
    setting, warnings = _setting(variables.get(VARIABLE), whole("build_default", build_default, 1))
    warnings += count_warnings
    if max_blocks_per_multiprocessor is None and rules == "clamped":
        raise ValueError("rules='clamped' needs max_blocks_per_multiprocessor: 44 on gfx1100, 16 on gfx942")
    resident = 0
    if max_blocks_per_multiprocessor is not None:
        resident = whole("max_blocks_per_multiprocessor", max_blocks_per_multiprocessor)
    wave32 = device.wave_size == 32
    ceiling = resident // (2 if wave32 else 4)

    if rules == "clamped":
        per_unit = setting if wave32 else max(1, setting // 2)
        per_unit = min(per_unit, ceiling or per_unit)
        vcores = max(1, min(_MOST_CLAMPED_VCORES, units * per_unit))
        if vcores != units * setting:
            warnings.append(f"the clamped rule silently turns {units} x {setting} vcores into {vcores}")
        return VcorePool(setting, vcores, tuple(warnings))

    vcores = units * setting % 2**32
    if vcores != units * setting:
        warnings.append(f"{units} x {setting} vcores overflows 32 bits, and wraps to {vcores}")
    # Without an occupancy figure, go by the lowest settings at which the authors saw hangs.
    reported = 35 if wave32 else 7
    if has_wgps(device.arch) and units == device.compute_units:  # the report is of a WGP, which is two of these
        reported //= 2
    safe = ceiling or reported
    if vcores == 0:
        warnings.append("with 0 vcores nothing runs, so a join would hang")
    elif setting > safe:
        basis = "the clamped rule's ceiling" if ceiling else "the most below the hangs that its authors report"
        warnings.append(f"{setting} vcores per multiprocessor risks a hang: {safe} is {basis}")
    return VcorePool(setting, vcores, tuple(warnings))
