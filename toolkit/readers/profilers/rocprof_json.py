"""rocprofv3's JSON."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from msgspec import Meta, Struct, field

from ..files import Items, batches, decoded, json_bytes
from ..launches import DEVICE_COLUMNS, ROCPROF, TOTAL, as_launches, from_dispatches

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_NUMBERS = (
    *("symbol", "handle", "start", "end", "shared_bytes", "scratch_bytes"),
    *("grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z"),
)


class _Id(Struct, gc=False):
    """What an agent is known by."""

    handle: Count


class _Sides(Struct, gc=False):
    """A grid or a block, in threads."""

    x: Count
    y: Count
    z: Count


class _Packet(Struct, gc=False):
    """What was launched. Its LDS is static and dynamic together."""

    agent_id: _Id
    kernel_id: Count
    group_segment_size: Count
    private_segment_size: Count
    workgroup_size: _Sides
    grid_size: _Sides


class _Dispatch(Struct, gc=False):
    """One launch."""

    dispatch_info: _Packet
    start_timestamp: Count = 0
    end_timestamp: Count = 0

    def numbers(self) -> tuple[int, ...]:
        """In the order of `_NUMBERS`."""
        packet = self.dispatch_info
        grid, block = packet.grid_size, packet.workgroup_size
        return (
            *(packet.kernel_id, packet.agent_id.handle, self.start_timestamp, self.end_timestamp),
            *(packet.group_segment_size, packet.private_segment_size),
            *(grid.x, grid.y, grid.z, block.x, block.y, block.z),
        )


class _Counted(Struct, gc=False):
    """One launch of a run that collected counters."""

    dispatch_data: _Dispatch


class _Symbol(Struct):
    """A kernel. Early versions give no registers."""

    kernel_id: Count
    kernel_name: str = ""
    formatted_kernel_name: str = ""
    arch_vgpr_count: Count | None = None
    accum_vgpr_count: Count | None = None
    sgpr_count: Count | None = None


class _Agent(Struct):
    """A CPU or a GPU."""

    id: _Id
    node_id: Count | None = None
    product_name: str | None = None
    name: str | None = None
    cu_count: Count | None = None


class _Records(Struct):
    """The two lists that can hold launches."""

    kernel_dispatch: Items = ()
    counter_collection: Items = ()


class _Process(Struct):
    """All that one process recorded."""

    agents: list[_Agent] = []
    kernel_symbols: list[_Symbol] = []
    buffer_records: _Records = field(default_factory=_Records)
    callback_records: _Records = field(default_factory=_Records)


class _Results(Struct):
    """The file."""

    processes: list[_Process] = field(name="rocprofiler-sdk-tool")


def _numbers(process: _Process) -> pd.DataFrame:
    if process.buffer_records.kernel_dispatch:
        parts = batches(process.buffer_records.kernel_dispatch, _Dispatch)
    else:
        counted = batches(process.callback_records.counter_collection, _Counted)
        parts = ([each.dispatch_data for each in part] for part in counted)
    arrays = [np.array([each.numbers() for each in part], np.int64) for part in parts]
    return pd.DataFrame(np.concatenate([np.empty((0, len(_NUMBERS)), np.int64), *arrays]), columns=_NUMBERS)


def _dispatches(process: _Process) -> pd.DataFrame:
    symbols = {
        each.kernel_id: (
            each.formatted_kernel_name or each.kernel_name,
            *(each.arch_vgpr_count, each.accum_vgpr_count, each.sgpr_count),
        )
        for each in process.kernel_symbols
    }
    agents = {
        each.id.handle: (
            each.id.handle if each.node_id is None else each.node_id,
            each.product_name,
            each.name,
            each.cu_count,
        )
        for each in process.agents
    }
    dispatches = _numbers(process)
    for key, rows, names in (
        ("symbol", symbols, ["kernel", "registers", "agprs", "sgprs"]),
        ("handle", agents, ["agent", *DEVICE_COLUMNS]),
    ):
        details = pd.DataFrame(list(rows.values()), list(rows), names, dtype=object)
        dispatches[names] = details.reindex(dispatches.pop(key)).set_axis(dispatches.index)
    return dispatches


def read_rocprof_json(file: Path) -> pd.DataFrame:
    processes = decoded(json_bytes(file), _Results).processes or [_Process()]
    dispatches = pd.concat(map(_dispatches, processes), ignore_index=True)
    if dispatches["kernel"].hasnans:
        raise ValueError("some launches have no kernel's symbol, so the file is damaged or filtered")
    dispatches["agent"] = dispatches["agent"].astype("Int64")
    return as_launches(from_dispatches(dispatches), profiler=ROCPROF, shared_bytes_are=TOTAL)
