"""rocprofv3 kernel traces: CSV with old or new headers, and the rocpd database."""

import csv
import sqlite3
import warnings
from collections.abc import Container
from contextlib import closing
from itertools import islice
from pathlib import Path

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


def _recognised(header: list[str]) -> dict[str, int]:
    """Where each of our columns is."""
    folded = [name.strip().lower().replace(" ", "_") for name in header]
    found = {ours: [folded.index(name) for name in names if name in folded] for ours, names in _NAMES.items()}
    return {ours: places[0] for ours, places in found.items() if places}


def _axes(columns: Container[str]) -> list[str]:
    """Counter traces give only each launch's totals."""
    for axes in (["x", "y", "z"], ["all"]):
        if all(f"{part}_{axis}" in columns for part in ("block", "grid") for axis in axes):
            return axes
    return []


def _read_database(path: Path) -> pd.DataFrame:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        header = [column[0] for column in database.execute("SELECT * FROM kernels LIMIT 0").description]
        wanted = {ours: header[place].strip() for ours, place in _recognised(header).items()}
        if "kernel" not in wanted or not _axes(wanted):
            raise ValueError("its `kernels` view has no kernel names with grid and workgroup sizes")
        query = "SELECT " + ", ".join(f'"{theirs}" AS "{ours}"' for ours, theirs in wanted.items()) + " FROM kernels"
        # In chunks, so that a long name is held once and not once for each launch.
        chunks = [chunk.astype({"kernel": "category"}) for chunk in pd.read_sql(query, database, chunksize=50_000)]
    names = pd.api.types.union_categoricals([chunk.pop("kernel") for chunk in chunks])
    return pd.concat(chunks, ignore_index=True).assign(kernel=names)


def _read_csv(path: Path) -> pd.DataFrame:
    with open(path, encoding="utf-8-sig", errors="replace") as file, warnings.catch_warnings():
        # A spreadsheet may add rows above the header, and use its own separator.
        for line in islice(iter(lambda: file.readline(2**16), ""), _HEADER_WITHIN_LINES):
            separator = max(",;\t|", key=line.count)
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if "kernel" in (places := _recognised(header)) and _axes(places):
                break
        else:
            raise ValueError("it is no kernel trace in UTF-8: no header has Kernel_Name, Workgroup_Size and Grid_Size")
        ours = {place: name for name, place in places.items()}
        warnings.simplefilter("error", pd.errors.ParserWarning)  # a row with too many fields
        return pd.read_csv(
            file,
            sep=separator,
            names=[ours.get(place, f"other {place}") for place in range(len(header))],
            index_col=False,
            dtype={"kernel": "category", "agent": "category"},
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
        )[list(places)]


def _whole_numbers(table: pd.DataFrame, name: str, least: int) -> pd.Series:
    numbers = pd.to_numeric(table[name], errors="coerce")
    bad = ~((numbers >= least) & (numbers % 1 == 0) & (numbers < 2**63))
    if name in RESOURCES:
        bad &= table[name].notna()
    if bad.any():
        row, value = bad.idxmax(), table[name][bad.idxmax()]
        cause = (
            "is missing, so the file is cut off or damaged"
            if pd.isna(value)
            else f"is {str(value)!r}, not a whole number from {least}"
        )
        raise ValueError(f"in launch {row + 1}, {_NAMES[name][0]} {cause}")
    return numbers.astype("Int64" if name in RESOURCES else np.int64)


def _launches(table: pd.DataFrame) -> pd.DataFrame:
    table = table.dropna(how="all")
    if "counter" in table and "dispatch" in table:  # a row for each counter of each launch
        table = table.drop_duplicates(["dispatch"])
    if table["kernel"].isna().any():
        raise ValueError(
            f"launch {table['kernel'].isna().idxmax() + 1} has no kernel name, so the file is cut off or damaged"
        )
    launches = table.filter(["kernel", "agent"]).assign(blocks=1, block_size=1)
    for axis in _axes(table):
        block, grid = (_whole_numbers(table, f"{part}_{axis}", 1) for part in ("block", "grid"))
        launches["blocks"] *= -(-grid // block)  # rocprof's grid counts threads
        launches["block_size"] *= block
    for name in table.columns.intersection(RESOURCES):
        launches[name] = _whole_numbers(table, name, 0)
    if "start" in table and "end" in table:
        start, end = (_whole_numbers(table, name, 0) for name in ("start", "end"))
        if (end < start).any():
            raise ValueError(
                f"launch {(end < start).idxmax() + 1} ends before it starts, so the file is cut off or damaged"
            )
        if len(table) and (end == start).all():
            raise ValueError(
                "every launch takes no time: a spreadsheet has rounded the timestamps, so use the original"
            )
        launches["time_us"], launches["start_us"] = (end - start) / 1e3, (start - start.min()) / 1e3
    return as_launches(launches)


def read_rocprof(path: FilePath) -> pd.DataFrame:
    """A row for each launch, in the file's order, from a kernel trace CSV or a rocpd database.

    Register counts are allocations, already rounded up. A CSV written directly holds only static LDS.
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
