"""Every variant of the shipped kernels, for compiling them for a GPU that is not here."""

from itertools import product

import numpy as np
import pandas as pd

from ..experiment.cross_compile import with_occupancy
from ..geometry.device import DeviceSpec
from ..jobs.workload import Workload
from ..paths import data_path
from ..runtime.service import SERVICE_KERNELS
from ..runtime.variant import Variant, shipped_source
from ..runtime.waves import dispatch
from . import hash_table, reduce_copy
from .arrays import C_TYPES
from .hash_map import default_layout
from .hash_study import FAULTS, random_reads
from .openmp import openmp_loop, openmp_reduction
from .overhead import overhead
from .reduction import reduction, sum_macros
from .scheduler import scheduler
from .scheduler_work import WORK
from .tracing import clock_workload


def _of_workload(job: Workload, device: DeviceSpec, wave_size: int, **more: int) -> dict[str, Variant]:
    """A variant for each value of each macro knob, with the others at their defaults."""
    macros = {name: knob for name, knob in job.knobs.items() if name.isupper()}
    defaults = {name: knob.default for name, knob in macros.items()} | more
    configs = [defaults | {name: value} for name, knob in macros.items() for value in knob.values] or [defaults]
    return {
        " ".join([job.title, *(f"{name}={value}" for name, value in config.items())]): job.variant(
            config | {"wave_size": wave_size}, device
        )
        for config in configs
    }


def shipped_variants(device: DeviceSpec, wave_size: int) -> dict[str, Variant]:
    """By a label that names the study and its macros."""
    wave, variants = dispatch(device, wave_size), dict[str, Variant]()
    jobs = [reduction(1), openmp_loop(), openmp_reduction(), reduce_copy.rccl_reduce_copy(), overhead()]
    for job in (*jobs, *(scheduler(work, 4) for work in WORK)):
        variants |= _of_workload(job, device, wave_size)
    for mode, (job, knob) in product((1, 2), [(overhead(), "queue_lock"), (scheduler("tree", 4), "stealing")]):
        variants |= {k: v for k, v in _of_workload(job, device, wave_size, TRACE=mode).items() if knob in k}
    if not wave.imitated:
        variants["clock"] = clock_workload().variant({"wave_size": wave_size}, device)
        variants["service"] = Variant(shipped_source("runtime/service.cu"), SERVICE_KERNELS, wave)
        variants["random reads"] = random_reads().variant({"wave_size": wave_size}, device)
    for fault in FAULTS[1:]:
        variants[f"multimap {fault}"] = Variant(
            hash_table.compiled_source("hash_multi.cu"), ("retrieve",), wave, (("FAULT", fault),)
        )
    for lanes in (1, 4):
        variants[f"hash look-ups LANES={lanes}"] = Variant(
            hash_table.compiled_source(), ("find",), wave, (("LANES", str(lanes)),)
        )
    for dtype in C_TYPES:
        macros = tuple(sum_macros(dtype)[0].items())
        variants[f"reduce_sum {dtype}"] = Variant(shipped_source("kernels/reduction.cu"), ("reduce_sum",), wave, macros)
    shapes = [("min", "i1", 1, 1), ("max", "f8", 3, 2), ("sum", "u8", 2, 1)]
    names = tuple(reduce_copy.kernel_name(1, op, np.dtype(dtype), *counts) for op, dtype, *counts in shapes)
    variants["reduce_copy"] = Variant(shipped_source(reduce_copy.SOURCE), names, wave)
    for key_bytes, value_bytes, load in [
        (4, 4, 0.5),
        (4, 4, 0.9),
        (4, 0, 0.5),
        (8, 0, 0.9),
        (8, 4, 0.5),
        (4, 8, 0.5),
        (8, 8, 0.9),
    ]:
        layout = default_layout(key_bytes, value_bytes, load, 10**8 if load > 0.5 else 1)._replace(item_bytes=key_bytes)
        parts = [part for part in hash_table.KERNELS if part != "hash_multi.cu" or value_bytes == 4]
        whole = layout.variant("", device, wave_size)._replace(
            source=hash_table.compiled_source(*parts),
            names=tuple(name for part in parts for name in hash_table.KERNELS[part]),
        )
        variants[f"hash table {key_bytes}+{value_bytes} bytes, load {load}"] = whole
    return variants


def kernel_resources(variant: str = "", block_size: int = 256) -> pd.DataFrame:
    """What compilers reported for the shipped kernels whose label starts with `variant`, with modelled occupancy."""
    table = pd.read_csv(data_path("kernel-resources.csv")).convert_dtypes()
    chosen = table[table["variant"].str.startswith(variant)].reset_index(drop=True)
    return with_occupancy(chosen.assign(block_size=block_size))
