"""What a kernel would use on GPUs that are not here."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from math import prod
from typing import Any

import pandas as pd

from ..geometry.catalogue import spec
from ..geometry.device import WAVE_SIZES, DeviceSpec
from ..geometry.occupancy import occupancy
from ..geometry.tabulate import alternatives
from ..geometry.targets import has_occupancy_rules
from ..jobs.knobs import extent
from ..jobs.workload import Workload
from ..runtime.compilers.offline import CompiledResources, compile_offline
from ..runtime.errors import Infeasible, KernelError
from ..runtime.variant import Variant
from ..schema import Row
from ..worker.machine import Machine

_COLUMNS = ["kernel", "arch", "wave_size", "wave_mode", *CompiledResources._fields, "status", "reason"]


def compiled_rows(variant: Variant, target: DeviceSpec) -> list[Row]:
    """A row for each of the variant's kernels."""
    shared = {"arch": target.arch, "wave_size": variant.wave.size, "wave_mode": variant.wave.mode}
    try:
        found = [used._asdict() | {"status": "ok", "reason": ""} for used in compile_offline(variant, target)]
    except KernelError as error:
        found = [{"status": error.status, "reason": str(error)}] * len(variant.names)
    return [
        dict.fromkeys(_COLUMNS) | {"kernel": name, **shared, **each}
        for name, each in zip(variant.names, found, strict=True)
    ]


def with_occupancy(table: pd.DataFrame, block_size: int) -> pd.DataFrame:
    """Compiled rows with the occupancy modelled for a block size, without dynamic LDS."""

    def modelled(row: Row) -> Row:
        if row["status"] != "ok" or not has_occupancy_rules(row["arch"]):
            return {}
        used = {
            name: int(row[name]) for name in ("agprs", "sgprs", "shared_bytes", "barriers") if not pd.isna(row[name])
        }
        # On gfx908 the two register files are separate, and the count is the larger.
        vgprs = int(row["registers"]) - (used.get("agprs", 0) if row["arch"] != "gfx908" else 0)
        cu_mode = not pd.isna(row["cu_mode"]) and bool(row["cu_mode"])
        found = occupancy(row["arch"], block_size, vgprs, wave_size=row["hardware_wave_size"], cu_mode=cu_mode, **used)
        limiters = "+".join(found.limiters)
        return {
            "occupancy": found.fraction,
            "blocks_per_cu": found.blocks_per_cu,
            "limiters": limiters,
            "next_step": found.next_step,
        }

    columns = ["occupancy", "blocks_per_cu", "limiters", "next_step"]
    return table.assign(block_size=block_size).join(
        pd.DataFrame(map(modelled, table.to_dict("records")), table.index, columns)
    )


def compile_for(
    source: Any, name: str | None = None, *, targets: Iterable[str | DeviceSpec] | str, **knobs: Any
) -> pd.DataFrame:
    """Registers, LDS, scratch, spills and modelled occupancy, for each target and each wave size that it can run.

    `source` is a `Workload`, or source as that takes it, with the kernel's `name`. `knobs` are macros and
    `block_size`, `launch_bounds` or `cu_mode`. It needs hipRTC for AMD targets and NVRTC for NVIDIA's.
    """
    job = source if isinstance(source, Workload) else Workload(source, name)
    for knob, value in knobs.items():
        job.check_knob(knob, value)
    tasks, threads = [], 256
    for target in map(spec, alternatives(targets)):
        for wave_size in [knobs["wave_size"]] if "wave_size" in knobs else WAVE_SIZES:
            config = job.with_defaults(knobs | {"wave_size": wave_size}, Machine(target.name, "", "", target))
            threads = prod(extent("block_size", config.get("block_size", 64)))
            try:
                tasks.append((job.variant(config, target), target))
            except Infeasible:
                if "wave_size" in knobs or wave_size == target.wave_size:
                    raise
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        rows = [row for rows in pool.map(lambda task: compiled_rows(*task), tasks) for row in rows]
    return with_occupancy(pd.DataFrame(rows, columns=_COLUMNS).convert_dtypes(), threads)
