"""What a kernel would use on GPUs that are not here."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, product
from math import prod
from typing import Any

import pandas as pd

from ..geometry.catalogue import spec
from ..geometry.device import WAVE_SIZES, DeviceSpec
from ..geometry.occupancy import occupancy
from ..geometry.tabulate import alternatives
from ..geometry.targets import has_occupancy_rules
from ..jobs.kernel.sources import GivenOptions
from ..jobs.kernel.workload import Workload
from ..results.rows import Knobs, Row
from ..runtime.compilers.offline import CompiledResources, assembly_of, compile_offline
from ..runtime.errors import Infeasible, KernelError
from ..runtime.variant import Variant
from ..worker.machine import Machine
from .space import axes_of

_COLUMNS = ["kernel", "arch", "wave_size", "wave_mode", *CompiledResources._fields, "status", "reason"]


def compiled_rows(variant: Variant, target: DeviceSpec, features: str = "", with_assembly: bool = False) -> list[Row]:
    """A row for each of the variant's kernels."""
    shared = {"arch": target.arch, "wave_size": variant.wave.size, "wave_mode": variant.wave.mode}
    columns = [*_COLUMNS, "assembly"] if with_assembly else _COLUMNS
    try:
        kernels = compile_offline(variant, target, features)
        found = [used._asdict() | {"status": "ok", "reason": ""} for used in kernels]
        if with_assembly:
            texts = assembly_of(variant, target, features)
            found = [row | {"assembly": text} for row, text in zip(found, texts, strict=True)]
    except KernelError as error:
        found = [{"status": error.status, "reason": str(error)}] * len(variant.names)
    return [
        dict.fromkeys(columns) | {"kernel": name, **shared, **each}
        for name, each in zip(variant.names, found, strict=True)
    ]


def _modelled(row: Row) -> Row:
    """The occupancy columns of one compiled row, or none if it has no occupancy."""
    if row["status"] != "ok" or not has_occupancy_rules(row["arch"]):
        return {}
    reported = [name for name in ("agprs", "sgprs", "shared_bytes", "barriers") if not pd.isna(row[name])]
    used = {name: int(row[name]) for name in reported}
    vgprs = int(row["registers"])
    # On gfx908 the two register files are separate, and the count is the larger. Elsewhere it is their sum.
    if row["arch"] != "gfx908":
        vgprs -= used.get("agprs", 0)
    found = occupancy(
        row["arch"],
        row["block_size"],
        vgprs,
        dynamic_shared_bytes=int(row.get("dynamic_shared_bytes", 0)),
        wave_size=row["hardware_wave_size"],
        cu_mode=not pd.isna(row["cu_mode"]) and bool(row["cu_mode"]),
        **used,
    )
    return {
        "occupancy": found.fraction,
        "blocks_per_cu": found.blocks_per_cu,
        "limiters": "+".join(found.limiters),
        "next_step": found.next_step,
    }


def with_occupancy(table: pd.DataFrame) -> pd.DataFrame:
    """Compiled rows, with the occupancy modelled for their `block_size` and any `dynamic_shared_bytes`."""
    columns = ["occupancy", "blocks_per_cu", "limiters", "next_step"]
    modelled = [_modelled(row) for row in table.to_dict("records")]
    return table.join(pd.DataFrame(modelled, index=table.index, columns=columns))


def _launch_rows(job: Workload, config: Knobs, target: DeviceSpec, varied: Row, with_assembly: bool) -> list[Row]:
    """A row for each launch of one configuration."""
    steps, _ = job.planner.steps(config, target, any_grid=True)
    rows = compiled_rows(job.planner.variant(config, target), target, varied.get("features", ""), with_assembly)
    unmet = job.unmet_constraint(config, Machine(target.name, "", "", target))
    if unmet:
        rows = [row | {"status": Infeasible.status, "reason": unmet} for row in rows]
    return [
        varied | row | {"block_size": prod(step.block), "dynamic_shared_bytes": step.shared_bytes}
        for row, step in zip(rows, steps, strict=True)
    ]


def _with_features(targets: Iterable[str | DeviceSpec]) -> list[tuple[DeviceSpec, Row]]:
    """Each target, and the column for the features that its name gives, if any name gives some."""
    found = []
    for target in targets:
        _, colon, features = target.strip().lower().partition(":") if isinstance(target, str) else ("", "", "")
        found.append((spec(target), colon + features))
    is_shown = any(features for _, features in found)
    return [(device, {"features": features} if is_shown else {}) for device, features in found]


def compile_for(
    source: Any,
    name: str | None = None,
    *,
    targets: Iterable[str | DeviceSpec] | str,
    options: GivenOptions = (),
    assembly: bool = False,
    **knobs: Any,
) -> pd.DataFrame:
    """Registers, LDS, scratch, spills and modelled occupancy, for each target and each wave size that it can run.

    It needs hipRTC for AMD's targets and NVRTC for NVIDIA's, and no GPU.

    Args:
        source: A `Workload`, whose launches give the block and the dynamic LDS; or a source file's path, or text.
        name: The kernel, such as `"scale<float, UNROLL>"`. Leave it out if `source` is a workload.
        targets: Products such as `"MI300X"`, targets such as `"gfx1100"` or `"sm_90"`, or `DeviceSpec`s.
            CDNA is compiled as it usually runs, for `:sramecc+:xnack-`. Name another, as in `"gfx942:xnack+"`, to
            have that, and a column `features`.
        options: The compiler's, such as `-I` and `-D`; none by default. Leave them out if `source` is a workload.
        assembly: Whether to add a column `assembly`, with each kernel's text; False by default. For AMD it is the
            machine's instructions. For NVIDIA it is PTX, which comes before registers are assigned, and not SASS.
        **knobs: Macros, `block_size`, `wave_size`, `launch_bounds` or `cu_mode`. A list gives rows for each value.
    """
    if isinstance(source, Workload) and (name or options):
        raise TypeError("a workload has its own kernel and options, so compile_for takes neither with it")
    if not isinstance(assembly, bool):
        raise TypeError(f"assembly={assembly!r} must be True or False")
    job = source if isinstance(source, Workload) else Workload(source, name, options=options)
    # With no size to say otherwise, a tuple is one shape.
    axes = axes_of(job, {knob: [value] if isinstance(value, tuple) else value for knob, value in knobs.items()})
    shown = [knob for knob, values in axes.items() if len(values) > 1 and knob not in ("block_size", "wave_size")]
    axes = {"wave_size": list(WAVE_SIZES)} | axes
    tasks = []
    for target, features in _with_features(alternatives(targets)):
        # The grid has no part in this, so a bare target may be given any number of CUs.
        device = target if target.compute_units else DeviceSpec(target.name, target.arch, 2, target.wave_size)
        for values in product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            config = job.with_defaults(point, Machine(target.name, "", "", device))
            try:
                job.planner.variant(config, device)
            except Infeasible:
                is_optional_wave_size = "wave_size" not in knobs and config["wave_size"] != target.wave_size
                if not is_optional_wave_size:
                    raise
            else:
                tasks.append((job, config, device, features | {knob: point[knob] for knob in shown}, assembly))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        rows_by_task = pool.map(lambda task: _launch_rows(*task), tasks)
        rows = list(chain.from_iterable(rows_by_task))
    return with_occupancy(pd.DataFrame(rows).convert_dtypes())
