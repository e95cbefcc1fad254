"""The result row that experiments and readers share. docs/results.md explains each column."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .geometry.device import DeviceSpec

Row = dict[str, Any]

LAUNCH_KNOBS = ("block_size", "blocks", "blocks_per_cu", "vcores_per_wgp", "wave_size", "launch_bounds", "cu_mode")
GRID_KNOBS = ("blocks", "blocks_per_cu", "vcores_per_wgp")

# A row holds its knobs, then these, then a workload's own metrics.
COLUMNS = (
    *("blocks", "block_size", "wave_mode", "time_us", "noise", "samples", "items_per_s"),
    *("registers", "shared_bytes", "scratch_bytes", "occupancy", "resident_blocks_per_cu", "limiters"),
    *("status", "reason", "checked", "reference", "device", "backend", "timer", "cache", "offset_us"),
    *("arch", "compute_units", "driver", "toolkit", "workload", "launch"),
)
_REAL_COLUMNS = ("time_us", "noise", "items_per_s", "occupancy", "resident_blocks_per_cu", "offset_us")


def make_row(knobs: Mapping[str, Any], fields: Mapping[str, Any]) -> Row:
    row = {name: value for name, value in knobs.items() if name not in COLUMNS}
    row |= dict.fromkeys(COLUMNS) | {"samples": 0, "reason": ""}
    row |= {name: value for name, value in knobs.items() if name in COLUMNS} | dict(fields)
    return row | {name: np.nan for name in _REAL_COLUMNS if row[name] is None}


def to_table(rows: Iterable[Row]) -> pd.DataFrame:
    """Rows as a table, knobs first. A column of integers stays one where some rows have no value."""
    rows = list(rows)
    shapes = dict.fromkeys(tuple(row) for row in rows)
    knobs = [name for shape in shapes for name in shape[: shape.index("blocks")]]
    columns = {}
    for name in dict.fromkeys([*knobs, *COLUMNS, *(name for shape in shapes for name in shape)]):
        values = [row.get(name) for row in rows]
        types = set(map(type, values))
        # Left alone, pandas would turn a macro's 1 into 1.0 beside a 0.5.
        dtype = "Int64" if types == {int, type(None)} else object if {int, float} <= types and name in knobs else None
        columns[name] = pd.Series(values, dtype=float if name in _REAL_COLUMNS else dtype)
    return pd.DataFrame(columns)


def knob_names(table: pd.DataFrame) -> list[str]:
    """The columns that were set and not measured. `blocks` is one only if no other knob sets the grid."""
    names = list(table.columns[: table.columns.get_loc("blocks")])
    return [*names, "block_size", *([] if set(names) & set(GRID_KNOBS) else ["blocks"])]


def cost(row: Mapping[str, Any]) -> float:
    """What tuning minimises: the time, or a program's own figure. NaN unless the row is `ok`."""
    if row["status"] != "ok":
        return np.nan
    goal = row.get("goal")
    return row["time_us"] if not isinstance(goal, str) else row["figure"] * (-1 if goal == "max" else 1)


def device_of(table: pd.DataFrame) -> DeviceSpec:
    """The one device that a table's rows ran on."""
    devices = table[["device", "arch", "compute_units"]].drop_duplicates()
    if len(devices) != 1:
        raise ValueError(f"the table must be of one device, but has {len(devices)}: select one first")
    return DeviceSpec(*devices.iloc[0])
