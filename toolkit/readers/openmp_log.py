"""The launches in `LIBOMPTARGET_KERNEL_TRACE` and `LIBOMPTARGET_INFO` output, amid a program's own."""

import os
import re
from functools import lru_cache
from math import prod
from typing import Any

import pandas as pd

from .launches import FilePath, as_launches

Fields = dict[str, Any]

_MODE_OF_SGN = dict(enumerate(["bare", "generic", "spmd", "generic-spmd", *["no-loop", "big-jump-loop"] * 2, "spmd"]))
_MODE_OF_NAME = {"spmd-no-loop": "no-loop", "spmd-big-jump-loop": "big-jump-loop", "xteam-reductions": "spmd"}
_EXTENT = r"(\d+|\[[\d,\s]+\])"
# The three kinds of line, in the order in which one launch prints them.
_LINES = (
    re.compile(
        rf"device\s+(\d+)\s+info: Launching kernel\s+(.+?)\s+with\s+{_EXTENT}\s+blocks\s+and\s+"
        rf"{_EXTENT}\s+threads\s+in\s+(\S+)\s+mode"
    ),
    re.compile(r"DEVID:\s*(\d+).*?SGN:\s*(\d+).*?teamsXthrds:\(\s*(\d+)X\s*(\d+)\).*?\sn:\s*(\S+)"),
    re.compile(r"device\s+(\d+)\s+info: #Args:.*?Teams x Thrds:\s*(\d+)x\s*(\d+)\s.*Spills:\s*\d+/\d+"),
)
_FIGURES = {
    name: re.compile(pattern)
    for name, pattern in {
        "max_threads": r"(?:ConstWGSize|MaxFlatWorkGroupSize):\s*(\d+)",
        "trip_count": r"[Tt]ripcount:?\s*(\d+)",
        "shared_bytes": r"(?:lds_usage|LDS Usage):\s*(\d+)B",
        "scratch_bytes": r"[Ss]cratch:\s*(\d+)B",
        "sgprs": r"(?:sgpr_count|#SGPRs/VGPRs):\s*(\d+)",
        "registers": r"(?:vgpr_count:|#SGPRs/VGPRs:\s*\d+/)\s*(\d+)",
        "agprs": r"agpr_count:\s*(\d+)",
        "spills": r"(?:sgpr_spill_count|Spills):\s*(\d+)(?:/|\s+vgpr_spill_count:)\s*(\d+)",
    }.items()
}
_LAUNCH_ID = re.compile(r"LaunchId:\s*\d+")


def _total(extent: str) -> int:
    return prod(map(int, re.findall(r"\d+", extent)))


@lru_cache(maxsize=4096)
def _parse(kind: int, line: str) -> Fields:
    found = _LINES[kind].search(line)
    if not found:
        raise ValueError("is cut off, or mixed with other output")
    fields: Fields = {
        name: sum(map(int, hit.groups())) for name, pattern in _FIGURES.items() if (hit := pattern.search(line))
    }
    if kind == 0:
        agent, fields["kernel"], blocks, threads, mode = found.groups()
        fields["mode"] = _MODE_OF_NAME.get(mode.lower(), mode.lower())
    elif kind == 1:
        agent, sgn, blocks, threads, fields["kernel"] = found.groups()
        # The oldest logs, which give no resources, numbered SPMD 0.
        fields["mode"] = "spmd" if sgn == "0" and "shared_bytes" not in fields else _MODE_OF_SGN.get(int(sgn))
    else:
        agent, blocks, threads = found.groups()
    fields |= {"agent": int(agent), "blocks": _total(blocks), "block_size": _total(threads)}
    if not all(0 < fields[name] < 2**62 for name in ("blocks", "block_size")) or any(
        fields.get(name, 0) >= 2**63 for name in _FIGURES
    ):
        raise ValueError("has a number that no launch can have")
    # The log gives the code object's count, which has the AGPRs in it.
    if fields.get("agprs") and fields.get("registers", 0) > fields["agprs"]:
        fields["registers"] -= fields["agprs"]
    return fields


def read_openmp_log(path: FilePath) -> pd.DataFrame:
    """A row for each launch, with its `mode`, `trip_count` and `max_threads`. These logs hold no times."""
    launches: list[Fields] = []
    latest: dict[tuple[int, ...], tuple[int, int]] = {}  # by device and grid: the launch, and its last kind of line
    merged: dict[tuple[int, int], tuple[Fields, ...]] = {}  # so that a launch that repeats shares one dict
    with open(os.path.expanduser(path), encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            kind = 1 if "DEVID:" in line and "SGN:" in line else 0 if "info: Launching kernel" in line else 2
            if kind == 2 and "info: #Args:" not in line:
                continue
            try:
                fields = _parse(kind, _LAUNCH_ID.sub("", line) if "LaunchId" in line else line)
            except ValueError as error:
                raise ValueError(f"{path}, line {number}, {error}: {line.strip()[:200]!r}") from None
            grid = fields["agent"], fields["blocks"], fields["block_size"]
            index, previous = latest.get(grid, (0, 2))
            if previous < kind and fields.get("kernel") in (None, (first := launches[index])["kernel"]):
                launches[index] = merged.setdefault((id(first), id(fields)), (fields | first, first, fields))[0]
            elif kind < 2:
                index = len(launches)
                launches.append(fields)
            else:
                continue
            latest[grid] = index, kind
    if not launches:
        raise ValueError(
            f"{path} has no launch in UTF-8: keep stderr, with LIBOMPTARGET_KERNEL_TRACE=1 or LIBOMPTARGET_INFO=16"
        )
    distinct = {id(fields): fields for fields in launches}
    table = pd.DataFrame(
        distinct.values(), list(distinct), ["kernel", "blocks", "block_size", "agent", "mode", *_FIGURES], object
    )
    table = as_launches(table.astype({"kernel": "category", "agent": int} | dict.fromkeys(_FIGURES, "Int64"))).set_axis(
        list(distinct)
    )
    return table.loc[list(map(id, launches))].reset_index(drop=True)
