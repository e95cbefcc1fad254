"""What each block size does to one kernel's occupancy."""

import pandas as pd

from ...geometry.catalogue import spec
from ...geometry.device import DeviceSpec
from ...geometry.occupancy import Occupancy, occupancy, suggest_block_size
from ...geometry.targets import MAX_BLOCK_SIZE
from ..charts import curve
from ..style import Layers, counted

_SIMDS = 4  # of a CDNA CU, a WGP and an SM alike


def _waves_per_simd(found: Occupancy) -> float:
    return found.waves_per_unit / _SIMDS


def block_size_chart(
    device: DeviceSpec | str, registers: int, agprs: int = 0, shared_bytes: int = 0
) -> tuple[Layers, str]:
    """A chart of a kernel's modelled waves per SIMD at each block size, and a caption with the size that holds most.

    On AMD the compiler's own figure is drawn too. `live` takes the pair as it is.

    Args:
        device: A `DeviceSpec`, a product such as `"MI300X"`, or a target such as `"gfx942"`.
        registers: Registers per lane; on AMD, VGPRs.
        agprs: Accumulator registers per lane, which only CDNA has; 0 by default.
        shared_bytes: LDS per block, in bytes, whatever the block's size; 0 by default.

    Example:
        >>> chart, caption = tk.block_size_chart("MI300X", registers=72)
        >>> caption
        'Blocks of 256 threads hold the most: 7 waves per SIMD, in 7 blocks per CU (88% occupancy).'
    """
    gpu = spec(device)

    def at(block_size: int) -> Occupancy:
        return occupancy(gpu, block_size, registers, agprs=agprs, shared_bytes=shared_bytes)

    rows = []
    for size in range(64, MAX_BLOCK_SIZE + 1, 64):
        found = at(size)
        if found.compiler_waves_per_simd is not None:
            rows.append((size, "the compiler says", float(found.compiler_waves_per_simd)))
        rows.append((size, "whole blocks give", _waves_per_simd(found)))
    data = pd.DataFrame(rows, columns=["block_size", "waves", "waves_per_simd"])
    chart = curve(data, "block_size", "waves_per_simd", "waves", heading=f"Modelled for {gpu.name}")
    size = suggest_block_size(gpu, registers, agprs=agprs, shared_bytes=shared_bytes)
    if not size:
        limiters = " and ".join(at(gpu.wave_size).limiters).replace("_", " ")
        return chart, f"No block can launch: even one wave asks for too much in {limiters}."
    found = at(size)
    return chart, (
        f"Blocks of {size} threads hold the most: {_waves_per_simd(found):g} waves per SIMD, "
        f"in {counted(found.blocks_per_unit, 'block')} per {found.unit} ({found.fraction:.0%} occupancy)."
    )
