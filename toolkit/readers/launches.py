"""The table of launches that every trace reader gives. docs/diagnosing.md explains each column."""

import numpy as np
import pandas as pd

# `registers` leaves out `agprs`. What a file does not record is missing, never zero.
RESOURCES = ("registers", "agprs", "sgprs", "shared_bytes", "scratch_bytes", "spills")
LAUNCH_COLUMNS = ("kernel", "blocks", "block_size", "time_us", *RESOURCES, "agent")
DEVICE_COLUMNS = ("device", "arch", "compute_units")
NS_PER_US = 1e3

# Values of `profiler`. The first two decode registers from the kernel descriptor, and differ in how.
ROCPROF, EARLY_ROCPROF, NSYS, PYTORCH, OPENMP, TUNER = "rocprof", "early rocprof", "nsys", "pytorch", "openmp", "tuner"
# Values of `shared_bytes_are`.
TOTAL, STATIC, DYNAMIC, ROUNDED = "total", "static", "dynamic", "rounded"

_WORDS = ("kernel", "device", "arch", "profiler", "shared_bytes_are")


def as_launches(table: pd.DataFrame, **constants: str) -> pd.DataFrame:
    """`table` with the common columns first, in their common types, and a column for each constant."""
    own = [name for name in table if name not in LAUNCH_COLUMNS]
    table = table.reindex(columns=[*LAUNCH_COLUMNS, *own]).reset_index(drop=True)
    for name, word in constants.items():
        table[name] = pd.Categorical.from_codes(np.zeros(len(table), np.int8), [word])
    types = dict.fromkeys([*RESOURCES, "compute_units", "wave_size"], "Int64") | dict.fromkeys(_WORDS, "category")
    types |= {name: "Int64" if table[name].hasnans else "int64" for name in ("blocks", "block_size")}
    return table.astype({"time_us": float} | {name: kind for name, kind in types.items() if name in table})


def from_dispatches(dispatches: pd.DataFrame, grid_counts_threads: bool = True) -> pd.DataFrame:
    """Launches from columns named as in `columns.NAMES`: the grid's sides become counts, and timestamps times."""
    sides = [name for name in dispatches if name.startswith(("grid_", "block_"))]
    launches = dispatches.drop(columns=[*sides, "start", "end", "duration"], errors="ignore")
    blocks, block_size = np.ones((2, len(dispatches)))  # floats, so that a product too large shows as such
    for axis in "xyz" if "grid_x" in dispatches else ["all"]:
        grid, block = (dispatches[f"{name}_{axis}"].to_numpy(float, na_value=np.nan) for name in ("grid", "block"))
        _require((grid >= 1) & (block >= 1), "has a grid or a block with no threads")
        blocks *= np.ceil(grid / block) if grid_counts_threads else grid
        block_size *= block
    _require((blocks < 2**53) & (block_size < 2**53), "has a grid that no launch can have")
    launches = launches.assign(blocks=blocks, block_size=block_size)

    if "duration" in dispatches:
        launches["time_us"] = dispatches["duration"] / NS_PER_US
    elif {"start", "end"} <= set(dispatches) and dispatches["end"].any():  # a run without timestamps may write 0
        launches["time_us"] = (dispatches["end"] - dispatches["start"]) / NS_PER_US
    if "time_us" in launches:
        _require(launches["time_us"].to_numpy() >= 0, "ends before it starts")
    if "time_us" in launches and "start" in dispatches:
        launches["start_us"] = (dispatches["start"] - dispatches["start"].min()) / NS_PER_US
    return launches


def _require(holds: np.ndarray, fault: str) -> None:
    if not holds.all():
        raise ValueError(f"launch {holds.argmin() + 1} {fault}, so the file is cut off or damaged")
