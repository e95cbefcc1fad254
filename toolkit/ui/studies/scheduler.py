"""How many vcores each of hipThreads' rules launches."""

import pandas as pd

from ...geometry.device import DeviceSpec
from ...geometry.hipthreads import VARIABLE, VcorePool, hipthreads_vcores
from ...geometry.validate import whole
from ...studies.sizes import within
from ..charts.tables import curve
from ..style import Layers

# What hipThreads' authors report that the occupancy API says of their scheduler's kernel.
_REPORTED_BLOCKS = {"gfx942": 16, "gfx1100": 44}
_RULES = ("plain", "clamped")
_SETTINGS = (1, 2, 4, 8, 16, 32, 64)
_MOST_SETTING = 8192  # the clamped rule's limit on all vcores


def vcore_chart(
    arch: str, compute_units: int, vcores_per_wgp: int = 16, resident_blocks: int | None = None
) -> tuple[Layers, str]:
    """A chart of the vcores that hipThreads launches under each rule, and a caption for one setting. It needs no GPU.

    Args:
        arch: The GPU's target, such as `"gfx942"`.
        compute_units: Its CUs, as `rocminfo` counts them.
        vcores_per_wgp: The value of `HIPTHREADS_VCORES_PER_WGP` to mark, up to 8192; 16 by default.
        resident_blocks: The scheduler's blocks that fit on a multiprocessor at once. By default it is what hipThreads'
            authors report, which is 16 for gfx942 and 44 for gfx1100.

    Example:
        >>> chart, caption = tk.vcore_chart("gfx1100", 96)
        >>> caption.splitlines()[1]
        'The plain rule launches 768 vcores.'
    """
    device = DeviceSpec(arch, arch, whole("compute_units", compute_units, 1))
    vcores_per_wgp = within("vcores_per_wgp", vcores_per_wgp, _MOST_SETTING)
    if resident_blocks is None and device.arch not in _REPORTED_BLOCKS:
        raise ValueError(f"give resident_blocks for {arch}: it is known only for {' and '.join(_REPORTED_BLOCKS)}")
    resident = _REPORTED_BLOCKS[device.arch] if resident_blocks is None else resident_blocks
    resident = whole("resident_blocks", resident, 1)

    def pool(rule: str, setting: int) -> VcorePool:
        return hipthreads_vcores(device, rule, max_blocks_per_multiprocessor=resident, env={VARIABLE: str(setting)})

    units = device.count(wgps=True)
    rows = []
    for setting in sorted({*_SETTINGS, vcores_per_wgp}):
        rows += [(f"{rule} rule", setting, pool(rule, setting).vcores) for rule in _RULES]
        rows.append(("the most that fit", setting, units * resident))
    lines = [f"Multiprocessors: {units:,}. With room for {resident} on each, {units * resident:,} vcores fit at once."]
    for rule in _RULES:
        own = pool(rule, vcores_per_wgp)
        warnings = "".join(f" Note: {warning}." for warning in own.warnings)
        lines.append(f"The {rule} rule launches {own.vcores:,} vcores.{warnings}")
    table = pd.DataFrame(rows, columns=["count", "vcores_per_wgp", "vcores"])
    heading = f"Modelled for {arch} with {compute_units} CUs"
    chart = curve(
        table, "vcores_per_wgp", "vcores", "count", log_y=True, marks={"yours": vcores_per_wgp}, heading=heading
    )
    return chart, "\n".join(lines)
