"""rocprofv3's SQLite database, in any version of its schema."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd

from ..launches import DEVICE_COLUMNS, ROCPROF, TOTAL, as_launches, from_dispatches
from .columns import has_geometry, recognised

_CHUNK_ROWS = 100_000
_OF_SYMBOL = {
    "kernel": "display_name",
    "registers": "arch_vgpr_count",
    "agprs": "accum_vgpr_count",
    "sgprs": "sgpr_count",
}
_UNUSED = ("process", "dispatch", "counter")


def table_names(file: Path) -> set[str]:
    """Views included."""
    with closing(_connect(file)) as database:
        try:
            return {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        except sqlite3.Error as error:
            raise _damaged(error) from None


def _damaged(error: Exception) -> ValueError:
    return ValueError(f"it is not a whole rocpd database: {error}")


def _connect(file: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)


def _header(database: sqlite3.Connection, table: str) -> list[str]:
    """Empty if there is no such table."""
    return [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", [table])]


def _select(database: sqlite3.Connection, table: str, wanted: dict[str, str]) -> pd.DataFrame:
    """`wanted` gives the SQL for each of our columns. In chunks, so that a long name is held only once."""
    query = "SELECT " + ", ".join(f'{theirs} AS "{ours}"' for ours, theirs in wanted.items()) + f" FROM {table}"
    words = [name for name in ("kernel", "guid") if name in wanted]
    chunks = []
    for chunk in pd.read_sql(query, database, chunksize=_CHUNK_ROWS):
        chunks.append(chunk.assign(**{name: chunk[name].fillna("").astype(str).astype("category") for name in words}))
    joined = {name: pd.api.types.union_categoricals([chunk.pop(name) for chunk in chunks]) for name in words}
    return pd.concat(chunks, ignore_index=True).assign(**joined)


def _joined(dispatches: pd.DataFrame, details: pd.DataFrame, key: str) -> pd.DataFrame:
    """Each process numbers its own kernels and agents, so `guid` is part of the key."""
    keys = [name for name in ("guid", key) if name in dispatches and name in details]
    if "guid" in keys:
        details = details.assign(guid=details["guid"].cat.set_categories(dispatches["guid"].cat.categories))
    return dispatches.merge(details.drop_duplicates(keys), "left", keys)


def _with_symbols(database: sqlite3.Connection, dispatches: pd.DataFrame) -> pd.DataFrame:
    """Adds whichever of the kernel's name and registers are not there. ROCm 7.0's `kernels` view has no registers."""
    for table in ("rocpd_info_kernel_symbol", "kernel_symbols"):
        header = _header(database, table)
        wanted = {ours: theirs for ours, theirs in _OF_SYMBOL.items() if ours not in dispatches and theirs in header}
        if wanted and "symbol" in dispatches:
            keys = {"symbol": "id"} | ({"guid": "guid"} if "guid" in header else {})
            return _joined(dispatches, _select(database, table, wanted | keys), "symbol")
    return dispatches


def _with_devices(database: sqlite3.Connection, dispatches: pd.DataFrame, key: str) -> pd.DataFrame:
    """`key` is the agents' column that `agent` refers to."""
    needed = {key, "guid", "absolute_index", "name", "product_name", "extdata"}
    if "agent" not in dispatches or not needed <= set(_header(database, "rocpd_info_agent")):
        return dispatches
    cus = "CASE WHEN json_valid(extdata) THEN json_extract(extdata, '$.cu_count') END"
    wanted = {"agent": key, "guid": "guid", "index": "absolute_index"}
    wanted |= dict(zip(DEVICE_COLUMNS, ["product_name", "name", cus], strict=True))
    agents = _select(database, "rocpd_info_agent", wanted).astype({"device": "category", "arch": "category"})
    dispatches = _joined(dispatches, agents, "agent")
    return dispatches.assign(agent=dispatches["index"].fillna(dispatches["agent"])).drop(columns="index")


def _dispatches(database: sqlite3.Connection) -> pd.DataFrame:
    # The `kernels` view joins seven tables, which is slow. From version 4 only it has the agent and the times.
    is_whole = {"agent_id", "start", "kernel_id"} <= set(_header(database, "rocpd_kernel_dispatch"))
    table = "rocpd_kernel_dispatch" if is_whole else "kernels"
    header = _header(database, table)
    wanted = {ours: header[place] for ours, place in recognised(header).items() if ours not in _UNUSED}
    if not has_geometry(wanted):
        raise ValueError("its `kernels` view has no grid and workgroup sizes")
    if "kernel_id" in header:
        wanted["symbol"] = "kernel_id"
    dispatches = _select(database, table, {ours: f'"{theirs}"' for ours, theirs in wanted.items()})
    agent_key = "id" if wanted.get("agent") == "agent_id" else "absolute_index"
    return _with_devices(database, _with_symbols(database, dispatches), agent_key)


def read_rocpd(file: Path) -> pd.DataFrame:
    with closing(_connect(file)) as database:
        try:
            dispatches = _dispatches(database)
        except (sqlite3.Error, pd.errors.DatabaseError) as error:
            raise _damaged(error) from None
    if "kernel" not in dispatches or dispatches["kernel"].hasnans:
        raise ValueError("it is not a whole rocpd database: some launches have no kernel's symbol")
    dispatches = dispatches.drop(columns=["guid", "symbol"], errors="ignore")
    dispatches["kernel"] = dispatches["kernel"].cat.remove_unused_categories()
    return as_launches(from_dispatches(dispatches), profiler=ROCPROF, shared_bytes_are=TOTAL)
