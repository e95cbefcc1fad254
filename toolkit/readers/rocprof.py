"""rocprofv3 kernel traces: CSV with old or new headers, and the rocpd database."""

import csv
import sqlite3
import warnings
from collections.abc import Container
from contextlib import closing
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from .launches import RESOURCES, FilePath, as_launches

# Our name for each column, then its names in CSV files and in the database's `kernels` view.
_NAMES = {
    "kernel": ("kernel_name", "name"),
    "agent": ("agent_id", "agent_abs_index"),
    "dispatch": ("dispatch_id",),
    "counter": ("counter_name",),
    "start": ("start_timestamp", "start"),
    "end": ("end_timestamp", "end"),
    "registers": ("vgpr_count", "arch_vgpr_count"),
    "agprs": ("accum_vgpr_count",),
    "sgprs": ("sgpr_count",),
    "shared_bytes": ("lds_block_size", "group_segment_size", "lds_size"),
    "scratch_bytes": ("scratch_size", "private_segment_size"),
    **{f"block_{axis}": (f"workgroup_size_{axis}", f"workgroup_{axis}") for axis in "xyz"},
    **{f"grid_{axis}": (f"grid_size_{axis}", f"grid_{axis}") for axis in "xyz"},
    "block_all": ("workgroup_size",),
    "grid_all": ("grid_size",),
}
_HEADER_WITHIN_LINES = 100
_LONGEST_HEADER = 2**16  # characters
_NS_PER_US = 1e3


def _recognised(header: list[str]) -> dict[str, int]:
    """Where each of our columns is."""
    folded = [name.strip().lower().replace(" ", "_") for name in header]
    places = {}
    for ours, theirs in _NAMES.items():
        present = [name for name in theirs if name in folded]
        if present:
            places[ours] = folded.index(present[0])
    return places


def _axes(columns: Container[str]) -> list[str]:
    """Counter traces give only each launch's totals."""
    for axes in (["x", "y", "z"], ["all"]):
        if all(f"block_{axis}" in columns and f"grid_{axis}" in columns for axis in axes):
            return axes
    return []


def _read_database(path: Path) -> pd.DataFrame:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        header = [column[0] for column in database.execute("SELECT * FROM kernels LIMIT 0").description]
        wanted = {ours: header[place].strip() for ours, place in _recognised(header).items()}
        if "kernel" not in wanted or not _axes(wanted):
            raise ValueError("its `kernels` view has no kernel names with grid and workgroup sizes")
        renamed = ", ".join(f'"{theirs}" AS "{ours}"' for ours, theirs in wanted.items())
        query = f"SELECT {renamed} FROM kernels"
        # In chunks, so that a long name is held once and not once for each launch.
        chunks = [chunk.astype({"kernel": "category"}) for chunk in pd.read_sql(query, database, chunksize=50_000)]
    names = pd.api.types.union_categoricals([chunk.pop("kernel") for chunk in chunks])
    return pd.concat(chunks, ignore_index=True).assign(kernel=names)


def _read_header(file: TextIO) -> tuple[list[str], str]:
    """The header and its separator. A spreadsheet may add rows above the one, and use its own for the other."""
    for _ in range(_HEADER_WITHIN_LINES):
        line = file.readline(_LONGEST_HEADER)
        separator = max(",;\t|", key=line.count)
        header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        places = _recognised(header)
        if "kernel" in places and _axes(places):
            return header, separator
    raise ValueError("it is no kernel trace in UTF-8: no header has Kernel_Name, Workgroup_Size and Grid_Size")


def _read_csv(path: Path) -> pd.DataFrame:
    with open(path, encoding="utf-8-sig", errors="replace") as file, warnings.catch_warnings():
        header, separator = _read_header(file)
        ours = {place: name for name, place in _recognised(header).items()}
        warnings.simplefilter("error", pd.errors.ParserWarning)  # a row with too many fields
        table = pd.read_csv(
            file,
            sep=separator,
            names=[ours.get(place, f"other {place}") for place in range(len(header))],
            index_col=False,
            dtype={"kernel": "category", "agent": "category"},
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
        )
    return table[list(ours.values())]


def _whole_numbers(table: pd.DataFrame, name: str, least: int) -> pd.Series:
    """A column as integers of at least `least`. Only a resource may be missing."""
    numbers = pd.to_numeric(table[name], errors="coerce")
    in_range = (numbers >= least) & (numbers < 2**63)
    bad = ~(in_range & (numbers % 1 == 0))
    may_be_missing = name in RESOURCES
    if may_be_missing:
        bad &= table[name].notna()
    if bad.any():
        row = bad.idxmax()
        value = table[name][row]
        where = f"in launch {row + 1}, {_NAMES[name][0]}"
        if pd.isna(value):
            raise ValueError(f"{where} is missing, so the file is cut off or damaged")
        raise ValueError(f"{where} is {str(value)!r}, not a whole number from {least}")
    return numbers.astype("Int64" if may_be_missing else np.int64)


def _times_us(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """How long each launch took, and how long after the earliest it started."""
    start_ns = _whole_numbers(table, "start", 0)
    end_ns = _whole_numbers(table, "end", 0)
    backwards = end_ns < start_ns
    if backwards.any():
        raise ValueError(f"launch {backwards.idxmax() + 1} ends before it starts, so the file is cut off or damaged")
    if len(table) and (end_ns == start_ns).all():
        raise ValueError("every launch takes no time: a spreadsheet has rounded the timestamps, so use the original")
    return (end_ns - start_ns) / _NS_PER_US, (start_ns - start_ns.min()) / _NS_PER_US


def _launches(table: pd.DataFrame) -> pd.DataFrame:
    table = table.dropna(how="all")
    if "counter" in table and "dispatch" in table:  # a row for each counter of each launch
        table = table.drop_duplicates(["dispatch"])
    unnamed = table["kernel"].isna()
    if unnamed.any():
        raise ValueError(f"launch {unnamed.idxmax() + 1} has no kernel name, so the file is cut off or damaged")
    launches = table.filter(["kernel", "agent"]).assign(blocks=1, block_size=1)
    for axis in _axes(table):
        block_threads = _whole_numbers(table, f"block_{axis}", 1)
        grid_threads = _whole_numbers(table, f"grid_{axis}", 1)
        launches["blocks"] *= -(-grid_threads // block_threads)
        launches["block_size"] *= block_threads
    for name in table.columns.intersection(RESOURCES):
        launches[name] = _whole_numbers(table, name, 0)
    if "start" in table and "end" in table:
        launches["time_us"], launches["start_us"] = _times_us(table)
    return as_launches(launches)


def read_rocprof(path: FilePath) -> pd.DataFrame:
    """A row for each launch in a rocprofv3 trace, in the file's order, with times in µs. `diagnose` takes the table.

    `blocks` counts blocks, where the file's grid counts threads. Register counts are allocations, already rounded
    up. A CSV that rocprofv3 wrote directly holds only static LDS. What the file does not record is missing.

    Args:
        path: A kernel trace or counter collection as CSV, or a rocpd database, which is opened read-only.

    Example:
        >>> launches = tk.read_rocprof(tk.data_path("examples", "kernel_trace.csv"))
        >>> launches.loc[0, ["blocks", "block_size", "time_us"]].astype(int).tolist()
        [608, 512, 410]
    """
    file = Path(path).expanduser()
    with open(file, "rb") as opened:
        is_database = opened.read(16) == b"SQLite format 3\0"
    try:
        return _launches(_read_database(file) if is_database else _read_csv(file))
    except (sqlite3.Error, pd.errors.DatabaseError) as error:
        raise ValueError(f"{path} is not a whole rocpd database: {error}") from None
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        raise ValueError(f"{path} is cut off or damaged: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
