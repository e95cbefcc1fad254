"""The launches in `LIBOMPTARGET_KERNEL_TRACE` and `LIBOMPTARGET_INFO` output, amid a program's own."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..paths import FilePath
from .files import open_text, plain_file
from .launches import OPENMP, as_launches

Fields = dict[str, Any]
Grid = tuple[int, int, int]  # the device, the blocks and the block size, by which one launch's lines are matched
Line = tuple[int, Grid, Fields]  # first, its kind

_MODE_OF_SGN = {
    0: "bare",
    1: "generic",
    2: "spmd",
    3: "generic-spmd",
    4: "no-loop",
    5: "big-jump-loop",
    6: "no-loop",
    7: "big-jump-loop",
    8: "spmd",
}
_MODE_OF_NAME = {"spmd-no-loop": "no-loop", "spmd-big-jump-loop": "big-jump-loop", "xteam-reductions": "spmd"}
_EXTENT = r"(\d+|\[[\d,\s]+\])"
# The three kinds of line, in the order in which one launch prints them.
_LAUNCHING, _TRACE, _DETAILS = range(3)
_LINES = (
    re.compile(
        rf"device\s+(\d+)\s+info: Launching kernel\s+(.+?)\s+with\s+{_EXTENT}\s+blocks\s+and\s+"
        rf"{_EXTENT}\s+threads\s+in\s+(\S+)\s+mode"
    ),
    re.compile(r"DEVID:\s*(\d+).*?SGN:\s*(\d+).*?teamsXthrds:\(\s*(\d+)X\s*(\d+)\).*\sn:\s*(\S+)"),
    re.compile(r"device\s+(\d+)\s+info: #Args:.*?Teams x Thrds:\s*(\d+)x\s*(\d+)\s.*Spills:\s*\d+/\d+"),
)
_FIGURES = {
    name: re.compile(pattern)
    for name, pattern in {
        "max_threads": r"(?:ConstWGSize|MaxFlatWorkGroupSize):\s*(\d+)",
        "shared_bytes": r"(?:lds_usage|LDS Usage):\s*(\d+)B",
        "scratch_bytes": r"[Ss]cratch:\s*(\d+)B",
        "sgprs": r"(?:sgpr_count|#SGPRs/VGPRs):\s*(\d+)",
        "registers": r"(?:vgpr_count:|#SGPRs/VGPRs:\s*\d+/)\s*(\d+)",
        "agprs": r"agpr_count:\s*(\d+)",
        "spills": r"(?:sgpr_spill_count|Spills):\s*(\d+)(?:/|\s+vgpr_spill_count:)\s*(\d+)",
    }.items()
}
_TRIP_COUNT = re.compile(r"ripcount:?\s*(\d+)")  # a pattern that starts with plain text is far quicker to find
_IMPOSSIBLE = "has a number that no launch can have"
_LAUNCH_ID = re.compile(r"LaunchId:\s*\d+")


def _total(extent: str) -> int:
    return int(extent) if extent.isdecimal() else prod(map(int, re.findall(r"\d+", extent)))


@lru_cache(maxsize=4096)
def _figures(line: str) -> Fields:
    """Those of the kernel that the line gives. Spills are the sum of two counts, of SGPRs and VGPRs."""
    figures = {}
    for name, pattern in _FIGURES.items():
        if found := pattern.search(line):
            figures[name] = sum(map(int, found.groups()))
    if any(figure >= 2**63 for figure in figures.values()):
        raise ValueError(_IMPOSSIBLE)
    # The log gives the code object's count, which has the AGPRs in it.
    if figures.get("agprs") and figures.get("registers", 0) >= figures["agprs"]:
        figures["registers"] -= figures["agprs"]
    return figures


@lru_cache(maxsize=4096)
def _parse(kind: int, line: str) -> Line:
    """What one line says. Equal lines give the same dict, which callers must not change."""
    found = _LINES[kind].search(line)
    if not found:
        raise ValueError("is cut off, or mixed with other output")
    # Without the grid and the trip count, the line is the same for every launch of its kernel.
    blocks_start, blocks_end = found.span(2 if kind == _DETAILS else 3)
    before, *rest = _TRIP_COUNT.split(line[:blocks_start] + line[blocks_end:], 1)
    fields = _figures(before + rest[1]) | {"trip_count": int(rest[0])} if rest else dict(_figures(before))
    if kind == _LAUNCHING:
        agent, fields["kernel"], blocks, threads, mode = found.groups()
        fields["mode"] = _MODE_OF_NAME.get(mode.lower(), mode.lower())
    elif kind == _TRACE:
        agent, sgn, blocks, threads, fields["kernel"] = found.groups()
        # The oldest logs, which give no resources, numbered SPMD 0.
        is_oldest_spmd = sgn == "0" and "shared_bytes" not in fields
        fields["mode"] = "spmd" if is_oldest_spmd else _MODE_OF_SGN.get(int(sgn))
    else:
        agent, blocks, threads = found.groups()
    grid = int(agent), _total(blocks), _total(threads)
    if not all(grid[1:]) or max(*grid, fields.get("trip_count", 0)) >= 2**63:
        raise ValueError(_IMPOSSIBLE)
    fields["agent"], fields["blocks"], fields["block_size"] = grid
    return kind, grid, fields


def _parsed_lines(file: Path) -> Iterator[Line]:
    """Those that the runtime wrote."""
    with open_text(file) as text:
        for number, line in enumerate(text, 1):
            if "DEVID:" in line and "SGN:" in line:
                kind = _TRACE
            elif "info: Launching kernel" in line:
                kind = _LAUNCHING
            elif "info: #Args:" in line:
                kind = _DETAILS
            else:
                continue
            # Without its serial number, a repeated launch is a line that has been parsed already.
            unnumbered = _LAUNCH_ID.sub("", line) if "LaunchId" in line else line
            try:
                parsed = _parse(kind, unnumbered)
            except ValueError as error:
                raise ValueError(f"line {number} {error}: {line.strip()[:200]!r}") from None
            yield parsed


def _join_lines(lines: Iterable[Line]) -> list[Fields]:
    """The fields of each launch, from its one to three lines. Launches that repeat share one dict."""
    launches: list[Fields] = []
    latest: dict[Grid, tuple[int, int]] = {}  # the launch's index, and its last kind of line
    # By the ids of two parts: their union, and the parts themselves, so that no other dict can take those ids.
    unions: dict[tuple[int, int], tuple[Fields, Fields, Fields]] = {}
    for kind, grid, fields in lines:
        index, previous_kind = latest.get(grid, (0, _DETAILS))
        continues_launch = previous_kind < kind and fields.get("kernel") in (None, launches[index]["kernel"])
        if continues_launch:
            earlier = launches[index]
            pair = id(earlier), id(fields)
            if pair not in unions:
                unions[pair] = fields | earlier, earlier, fields
            launches[index] = unions[pair][0]
        elif kind == _DETAILS:  # they name no kernel, so they cannot start a launch
            continue
        else:
            index = len(launches)
            launches.append(fields)
        latest[grid] = index, kind
    return launches


def launches_in_log(file: Path) -> pd.DataFrame:
    """Converts each distinct launch once, since a long log repeats a few."""
    launches = _join_lines(_parsed_lines(file))
    ids = list(map(id, launches))
    distinct = dict(zip(ids, launches, strict=True))
    columns = ["kernel", "blocks", "block_size", "agent", "mode", "trip_count", *_FIGURES]
    types = {"kernel": "category", "agent": int} | dict.fromkeys(["trip_count", *_FIGURES], "Int64")
    table = pd.DataFrame(distinct.values(), columns=columns, dtype=object).astype(types)
    by_id = as_launches(table, profiler=OPENMP).set_axis(list(distinct))
    return by_id.loc[np.array(ids, np.int64)].reset_index(drop=True)


def read_openmp_log(path: FilePath) -> pd.DataFrame:
    """A row for each launch in an OpenMP offload log, with its `mode`, `trip_count` and `max_threads`.

    `diagnose` takes the table. These logs hold no times, so `time_us` is missing.

    Args:
        path: A file of the program's stderr, run with `LIBOMPTARGET_KERNEL_TRACE=1` or `LIBOMPTARGET_INFO=16`.
            The program's own output may be mixed in. It may be gzipped.

    Example:
        >>> launches = tk.read_openmp_log(tk.data_path("examples", "openmp.log"))
        >>> launches.loc[0, ["trip_count", "blocks", "block_size"]].astype(int).tolist()
        [9001, 36, 256]
    """
    with plain_file(path) as file:
        launches = launches_in_log(file)
        if launches.empty:
            raise ValueError("it has no launch: keep stderr, with LIBOMPTARGET_KERNEL_TRACE=1 or LIBOMPTARGET_INFO=16")
    return launches
