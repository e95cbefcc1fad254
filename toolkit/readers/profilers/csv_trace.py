"""A kernel trace as CSV, in any of the dialects in `columns`."""

import csv
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..files import open_text
from ..launches import NSYS, ROUNDED, STATIC, TOTAL, as_launches, from_dispatches
from .cells import BLANKS, Column, counts, times_ns
from .columns import UNITS, dialect_of, has_geometry, name_and_unit, recognised

_TIMES = ("start", "end", "duration")
_IDENTITY = ("guid", "process", "dispatch")
_TEXT = ("kernel", "agent", "counter", *_IDENTITY)
# Only when it parses every column does pandas notice a row with too many. Counters can add thousands.
_MOST_COLUMNS_TO_PARSE = 40
_NSYS_DEVICE = re.compile(r"(.*?)\s*\((\d+)\)")  # as in `NVIDIA H100 (0)`
_BLOCK_HEADING = re.compile(r"work.?group|wgr|blk", re.IGNORECASE)  # a quick test for lines that cannot be the header


class Header(NamedTuple):
    """A trace's header, and where it is."""

    headings: list[str]
    separator: str
    line: int


def find_header(head: str) -> Header | None:
    """Notices or a title may come before it, and a spreadsheet may use its own separator."""
    for number, line in enumerate(head.split("\n"), 1):
        if not _BLOCK_HEADING.search(line) or len(line) > csv.field_size_limit():
            continue
        separator = max(",;\t|", key=line.count)
        headings = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        places = recognised(headings)
        if "kernel" in places and has_geometry(places):
            return Header(headings, separator, number)
    return None


def _cells(file: Path, header: Header, places: dict[str, int]) -> pd.DataFrame:
    """Our columns, as text."""
    ours = {place: name for name, place in places.items()}
    names = [ours.get(place, f"other {place}") for place in range(len(header.headings))]
    with open_text(file) as text, warnings.catch_warnings():
        for _ in range(header.line):
            text.readline()
        warnings.simplefilter("error", pd.errors.ParserWarning)  # a row with too many fields
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # of a column that is not ours
        try:
            table = pd.read_csv(
                text,
                sep=header.separator,
                names=names,
                usecols=list(places) if len(names) > _MOST_COLUMNS_TO_PARSE else None,
                index_col=False,
                dtype=dict.fromkeys(places, object),
                na_filter=False,
                skipinitialspace=True,
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise ValueError(f"it is cut off or damaged: {error}") from None
    return table[list(places)]


def _launch_rows(table: pd.DataFrame, header: Header, places: dict[str, int], is_nsys: bool) -> pd.DataFrame:
    """Without blank rows, a header that joining two files repeats, and Nsight's copies, which have no grid."""
    grid = "grid_x" if "grid_x" in table else "grid_all"
    is_header = table[grid] == header.headings[places[grid]]
    is_unnamed = table["kernel"] == ""
    has_no_grid = table[grid].isin(BLANKS)
    # A row that was cut off has its early cells, such as these. A blank row and a notice have none.
    early_cells = table.filter(["agent", "duration", "dispatch"])[is_unnamed & has_no_grid]
    is_blank = early_cells.isin(BLANKS).all(axis="columns").reindex(table.index, fill_value=False)
    is_copy = has_no_grid & ~is_unnamed & is_nsys
    table = table[~(is_header | is_blank | is_copy)].reset_index(drop=True)
    is_unnamed = table["kernel"] == ""
    if is_unnamed.any():
        raise ValueError(
            f"launch {is_unnamed.argmax() + 1} has no kernel name: "
            "the file is cut off or damaged, or a row such as a total has been added"
        )
    return table


def _columns(header: Header, places: dict[str, int]) -> dict[str, Column]:
    columns = {}
    for name, place in places.items():
        heading = header.headings[place]
        unit = name_and_unit(heading)[1]
        if unit not in UNITS:
            raise ValueError(f"the unit of {heading!r} is not one of {', '.join(filter(None, UNITS))}")
        columns[name] = Column(heading, UNITS[unit], header.separator)
    return columns


def _categories(cells: pd.Series, read: Callable[[str], object]) -> pd.Series:
    """Each distinct cell is read once."""
    codes, texts = cells.factorize()
    return pd.Series(pd.Categorical([read(text.strip()) for text in texts])[codes], cells.index)


def _agent(text: str) -> int | str:
    """A number where it is one, even with the point that a spreadsheet may add, or Nsight's name before it."""
    number = re.fullmatch(r"(\d+)(?:[.,]0+)?", text) or _NSYS_DEVICE.fullmatch(text)
    return int(number.groups()[-1]) if number else text


def _nsys_device(text: str) -> str:
    named = _NSYS_DEVICE.fullmatch(text)
    return named[1] if named else text


def _merge_counters(launches: pd.DataFrame, identity: pd.DataFrame) -> pd.DataFrame:
    """One row for a launch that has one for each counter. Over several passes, its time is the rows' median."""
    keys = identity.join(launches.filter(["agent", "kernel", "blocks", "block_size"]))
    launch = keys.groupby(list(keys), observed=True, sort=False).ngroup()
    if "time_us" in launches:
        launches = launches.assign(time_us=launches["time_us"].groupby(launch).transform("median"))
    return launches[~launch.duplicated()]


def _nsys_shared_bytes_are(columns: dict[str, Column]) -> str:
    """It prints three decimals, of a megabyte by default."""
    scale = columns["shared_bytes"].scale
    if "dynamic_bytes" not in columns or scale > UNITS["mib"]:
        return STATIC
    return ROUNDED if scale >= UNITS["mb"] else TOTAL


def read_csv_trace(file: Path, header: Header) -> pd.DataFrame:
    _, profiler, shared_bytes_are = dialect_of(header.headings)
    is_nsys = profiler == NSYS
    places = recognised(header.headings)
    columns = _columns(header, places)
    table = _launch_rows(_cells(file, header, places), header, places, is_nsys)

    words = {"kernel": _categories(table["kernel"], str)}
    if "agent" in table:
        words["agent"] = _categories(table["agent"], _agent)
    if "agent" in table and is_nsys:
        words["device"] = _categories(table["agent"], _nsys_device)
    numbers = {name: counts(table[name], columns[name]) for name in places if name not in (*_TEXT, *_TIMES)}
    dispatches = pd.DataFrame(words | numbers | times_ns(table, columns))
    launches = from_dispatches(dispatches, grid_counts_threads=not is_nsys)

    if "counter" in table and "dispatch" in table:
        launches = _merge_counters(launches, table.filter(_IDENTITY))
    if is_nsys and "shared_bytes" in launches:
        shared_bytes_are = _nsys_shared_bytes_are(columns)
        launches["shared_bytes"] += launches.get("dynamic_bytes", 0)
    launches = launches.drop(columns="dynamic_bytes", errors="ignore")
    return as_launches(launches, profiler=profiler, shared_bytes_are=shared_bytes_are)
