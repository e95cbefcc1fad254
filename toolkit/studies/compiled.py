"""Every variant of the shipped kernels, for compiling them for a GPU that is not here."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from ..arrays.variants import helper_variants
from ..experiment.compile_for import compiled_rows, with_occupancy
from ..geometry.catalogue import spec
from ..geometry.device import WAVE_SIZES, DeviceSpec
from ..jobs.kernel.workload import Workload
from ..paths import data_path
from ..results.rows import Row
from ..runtime.service import SERVICE_KERNELS
from ..runtime.variant import Variant, shipped_source
from ..runtime.waves import dispatch
from ..worker.measuring.limits import limits_variant
from .registry import EXHIBITS

RESOURCE_TARGETS = ("gfx90a", "gfx942", "gfx1100", "gfx1201", "sm_90")


@cache
def _workloads() -> list[tuple[Workload, Mapping[str, Any] | None]]:
    return [(exhibit.make(), exhibit.traced_with) for exhibit in EXHIBITS]


def _macro_settings(job: Workload, traced_with: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """Each value of each macro, with the others at their defaults; and then each way of tracing."""
    macros = {name: knob for name, knob in job.knobs.items() if job.planner.is_for_compiler(name)}
    defaults = {name: knob.default for name, knob in macros.items()}
    settings = []
    for name, knob in macros.items():
        settings += [defaults | {name: value} for value in knob.values]
    if not settings:
        settings.append(defaults)
    if traced_with is not None:
        settings += [{**defaults, **traced_with, "TRACE": mode} for mode in (1, 2)]
    return settings


def shipped_variants(device: DeviceSpec, wave_size: int) -> dict[str, Variant]:
    """By a label that names the workload and its macros."""
    wave = dispatch(device, wave_size)
    variants = {}
    for job, traced_with in _workloads():
        if wave.imitated and not job.planner.source.uses_wave_header:
            continue
        for macros in _macro_settings(job, traced_with):
            label = " ".join([job.title, *(f"{name}={value}" for name, value in macros.items())])
            variants[label] = job.planner.variant(macros | {"wave_size": wave_size}, device)
    if not wave.imitated:
        variants["service"] = Variant(shipped_source("runtime/service.cu"), SERVICE_KERNELS, wave)
        variants["limits"] = limits_variant(wave)
    return variants | helper_variants(wave)


def record_resources(path: Path) -> None:
    """Compile every shipped variant for each target, and save what it uses as a CSV file."""

    def rows_of(label: str, variant: Variant, target: DeviceSpec) -> list[Row]:
        return [{"variant": label, **row} for row in compiled_rows(variant, target)]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        compiles = [
            pool.submit(rows_of, label, variant, target)
            for target, wave_size in product(map(spec, RESOURCE_TARGETS), WAVE_SIZES)
            for label, variant in shipped_variants(target, wave_size).items()
        ]
    rows = [row for each in compiles for row in each.result()]
    pd.DataFrame(rows).convert_dtypes().to_csv(path, index=False)


def kernel_resources(variant: str = "", block_size: int = 256) -> pd.DataFrame:
    """What hipRTC and NVRTC reported for the shipped kernels, with modelled occupancy. It needs no compiler.

    Args:
        variant: The start of the labels to keep, such as `"RCCL"`. By default, all.
        block_size: The threads per block to model the occupancy for; 256 by default.
    """
    table = pd.read_csv(data_path("kernel-resources.csv")).convert_dtypes()
    chosen = table[table["variant"].str.startswith(variant)].reset_index(drop=True)
    return with_occupancy(chosen.assign(block_size=block_size))
