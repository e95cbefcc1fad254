"""The traces of PyTorch's profiler, from either vendor's GPUs."""

from contextlib import suppress
from math import nan, prod
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec import Meta, Raw, Struct, ValidationError, field, json

from ...geometry.catalogue import spec
from ...geometry.device import has_wgps
from ...geometry.validate import ceil_div
from ..files import Items, batches, decoded, json_bytes
from ..launches import DEVICE_COLUMNS, DYNAMIC, PYTORCH, TOTAL, as_launches

Count = Annotated[int, Meta(ge=0, le=2**32)]
Sides = tuple[Count, Count, Count]

# These calls take the grid in threads, and the profiler copies it as it is.
_CALLS_IN_THREADS = ("hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel")
# Where a trace has been stripped of the calls, the matrix products of rocBLAS and hipBLASLt are known by name.
_KERNELS_IN_THREADS = ("Cijk_", "Custom_Cijk_")
# HIP's version numbers that only one target has.
_AMD_ARCHS = {(9, 4): "gfx942", (9, 5): "gfx950"}
# Version 9.0 is several targets, and a driver may call any of them "AMD Radeon Graphics".
_GFX90X_BY_CUS = {104: "gfx90a", 110: "gfx90a", 120: "gfx908"}


class _Arguments(Struct, gc=False):
    """Of a kernel, or of the call that launched it."""

    correlation: int | None = None
    device: int | None = None
    grid: Sides | None = None
    block: Sides | None = None
    registers: Count | None = field(default=None, name="registers per thread")
    shared_bytes: Count | None = field(default=None, name="shared memory")


class _Event(Struct, gc=False):
    """Anything on the timeline. Only some events' arguments have the form above."""

    cat: Any = None
    name: Any = None
    ts: float | None = None
    dur: float | None = None
    args: Raw = Raw(b"{}")


class _Device(Struct, rename="camel"):
    """The runtime's properties of a GPU."""

    id: int | None = None
    name: str = ""
    compute_major: int = 0
    compute_minor: int = 0
    num_sms: Count | None = None
    warp_size: int | None = None
    max_shared_memory_per_multi_processor: int | None = None  # only HIP's has this


class _Trace(Struct, rename="camel"):
    """The file."""

    trace_events: Items
    device_properties: list[_Device] = []


class _Call(NamedTuple):
    """What HIP's launch call adds to a kernel's own event."""

    counts_threads: bool
    grid: Sides | None
    block: Sides | None
    dynamic_bytes: int | None


def _described(device: _Device, uses_hip: bool) -> tuple[str | None, str | None, int | None]:
    """The name, the target and the CUs. HIP's version numbers look like NVIDIA's, and few of them name a target."""
    name, version = device.name or None, (device.compute_major, device.compute_minor)
    product = None
    with suppress(ValueError):
        product = spec(device.name)
    has_amd_name = any(word in device.name for word in ("AMD", "Radeon", "Instinct"))
    has_hip_properties = device.warp_size == 64 or device.max_shared_memory_per_multi_processor is not None
    if not (uses_hip or has_amd_name or has_hip_properties):
        return name, "sm_{}{}".format(*version) if device.compute_major else None, device.num_sms
    if product and has_wgps(product.arch):  # HIP may have counted CUs or WGPs
        return name, product.arch, product.compute_units
    arch = _GFX90X_BY_CUS.get(device.num_sms or 0) if version == (9, 0) else _AMD_ARCHS.get(version)
    return name, product.arch if product else arch, device.num_sms


def _launch(kernel: tuple[Any, ...], call: _Call | None) -> tuple[Any, ...]:
    name, agent, grid, block, registers, shared_bytes = kernel
    shared_bytes_are = TOTAL
    counts_threads = name.startswith(_KERNELS_IN_THREADS) and registers is None
    if call:
        grid, block = grid or call.grid, block or call.block
        counts_threads = call.counts_threads and grid == call.grid
        if shared_bytes is None:
            shared_bytes, shared_bytes_are = call.dynamic_bytes, DYNAMIC
    blocks = block_size = None
    if grid and block and all(grid) and all(block):  # ROCm records none for a launch from a graph
        blocks = prod(map(ceil_div, grid, block) if counts_threads else grid)
        block_size = prod(block)
        if max(blocks, block_size) >= 2**63:
            raise ValueError(f"no launch can have a grid of {grid} and a block of {block}")
    return name, blocks, block_size, registers, shared_bytes, agent, shared_bytes_are


def _gather(events: Items) -> tuple[list[tuple[Any, ...]], dict[int | None, _Call]]:
    """Each kernel's shape, correlation, start and duration; and HIP's calls. Equal shapes and calls are held once."""
    arguments_of = json.Decoder(_Arguments, strict=False).decode
    distinct: dict[Any, Any] = {}
    kernels: list[tuple[Any, ...]] = []
    calls: dict[int | None, _Call] = {}
    for batch in batches(events, _Event):
        for event in batch:
            if event.cat == "kernel" or event.cat == "Kernel":
                given = arguments_of(event.args)
                shape = str(event.name), given.device, given.grid, given.block, given.registers, given.shared_bytes
                kernels.append((distinct.setdefault(shape, shape), given.correlation, event.ts, event.dur))
            elif event.cat == "cuda_runtime" and str(event.name).startswith("hip") and "Launch" in event.name:
                given = arguments_of(event.args)
                if given.grid and given.correlation is not None:
                    call = _Call(event.name in _CALLS_IN_THREADS, given.grid, given.block, given.shared_bytes)
                    calls[given.correlation] = distinct.setdefault(call, call)
    return kernels, calls


def _with_devices(shapes: pd.DataFrame, devices: list[_Device], uses_hip: bool) -> pd.DataFrame:
    described = {device.id: _described(device, uses_hip) for device in devices}
    # ROCm has numbered a kernel's device among all agents, CPUs included, and the properties among the GPUs.
    kinds = set(described.values())
    unknown = (None, None, None)
    if len(kinds) == 1:
        rows = [*kinds] * len(shapes)
    else:
        rows = [unknown if uses_hip else described.get(agent, unknown) for agent in shapes["agent"]]
    return shapes.join(pd.DataFrame(rows, columns=DEVICE_COLUMNS, dtype=object))


def read_pytorch_json(file: Path) -> pd.DataFrame:
    trace = decoded(json_bytes(file), _Trace)
    try:
        kernels, calls = _gather(trace.trace_events)
    except ValidationError as error:
        raise ValueError(f"a kernel's arguments are not as PyTorch writes them: {error}") from None
    trace.trace_events = ()  # they hold on to the whole text

    numbered: dict[tuple[Any, ...], int] = {}
    places = [numbered.setdefault((shape, calls.get(key)), len(numbered)) for shape, key, _, _ in kernels]
    names = ["kernel", "blocks", "block_size", "registers", "shared_bytes", "agent", "shared_bytes_are"]
    shapes = pd.DataFrame([_launch(*parts) for parts in numbered], columns=names, dtype=object)
    if shapes["blocks"].isna().all():
        raise ValueError(
            "it is a timeline with no kernel's grid. Record one with "
            "torch.profiler.profile(activities=[ProfilerActivity.CUDA]) and export_chrome_trace, "
            "or on AMD with `rocprofv3 --kernel-trace -- PROGRAM`"
        )
    shapes = _with_devices(shapes, trace.device_properties, bool(calls)).astype({"agent": "Int64"})
    launches = as_launches(shapes, profiler=PYTORCH).take(places).reset_index(drop=True)
    start_us, time_us = (np.array([kernel[place] for kernel in kernels], float) for place in (2, 3))
    return launches.assign(time_us=np.where(time_us < 0, nan, time_us), start_us=start_us - pd.Series(start_us).min())
