"""What each profiler calls its columns, and what they mean there. Sources: docs/diagnosing.md."""

import re
import unicodedata
from collections.abc import Container, Iterable
from typing import NamedTuple

from ..launches import EARLY_ROCPROF, NSYS, ROCPROF, STATIC, TOTAL

# Our name, then theirs in lower case, in order of preference: rocprofv3 and rocpd, rocprofv2 and rocprof-compute,
# rocprof v1, and Nsight Systems.
NAMES = {
    "kernel": ("kernel_name", "kernelname", "name"),
    "agent": ("agent_abs_index", "agent_absolute_index", "agent_id", "gpu_id", "gpu-id", "device"),
    "guid": ("guid",),
    "process": ("process_id", "pid"),
    "dispatch": ("dispatch_id", "correlation_id"),
    "counter": ("counter_name",),
    "start": ("start_timestamp", "beginns", "start"),
    "end": ("end_timestamp", "endns", "end"),
    "duration": ("duration",),
    "registers": ("vgpr_count", "arch_vgpr_count", "arch_vgpr", "vgpr", "reg/trd"),
    "agprs": ("accum_vgpr_count", "accum_vgpr"),
    "sgprs": ("sgpr_count", "sgpr"),
    "shared_bytes": ("lds_size", "group_segment_size", "lds_block_size", "lds_per_workgroup", "lds", "stcsmem"),
    "dynamic_bytes": ("dymsmem",),
    "scratch_bytes": ("scratch_size", "private_segment_size", "scratch_per_workitem", "scr"),
    "wave_size": ("wave_size",),
    # Version 4 of rocpd has both of the first two, and there only `grid_x` counts threads.
    **{f"grid_{axis}": (f"grid_{axis}", f"grid_size_{axis}", f"grd{axis}") for axis in "xyz"},
    **{f"block_{axis}": (f"workgroup_{axis}", f"workgroup_size_{axis}", f"blk{axis}") for axis in "xyz"},
    "grid_all": ("grid_size", "grd"),
    "block_all": ("workgroup_size", "wgr"),
}


class Dialect(NamedTuple):
    """A kind of CSV, known by columns that it has."""

    marks: tuple[str, ...]
    profiler: str
    shared_bytes_are: str


# The first that fits applies.
DIALECTS = (
    Dialect(("grdx",), NSYS, TOTAL),
    Dialect(("guid",), ROCPROF, TOTAL),  # converted from rocpd
    Dialect(("lds_block_size",), ROCPROF, STATIC),  # rocprofv3, which takes it from the kernel and not the launch
    Dialect(("lds_per_workgroup", "kernel_id", "correlation_id"), ROCPROF, STATIC),  # rocprof-compute, through that
    Dialect(("vgpr",), EARLY_ROCPROF, TOTAL),
    Dialect((), ROCPROF, TOTAL),
)

# Nsight Systems puts a unit in the header. These are in nanoseconds or bytes.
UNITS = {
    **dict.fromkeys(["", "ns", "nsec", "ts_ns", "dur_ns", "b", "mem_b"], 1),
    **dict.fromkeys(["us", "usec", "\N{GREEK SMALL LETTER MU}s", "kb"], 10**3),
    **dict.fromkeys(["ms", "msec", "mb"], 10**6),
    **dict.fromkeys(["s", "sec", "gb"], 10**9),
    **{"kib": 2**10, "mib": 2**20, "gib": 2**30},
}
_SIDES = ("grid", "block")
_NAME_AND_UNIT = re.compile(r"(.*?)\s*(?:\((\w+)\)|:(\w+))?", re.DOTALL)


def name_and_unit(heading: str) -> tuple[str, str]:
    """`Duration (ns)` gives `duration` and `ns`. The name loses its case, and whatever parts its words."""
    found = _NAME_AND_UNIT.fullmatch(unicodedata.normalize("NFKC", heading).strip().lower())
    assert found
    return _folded(found[1]), found[2] or found[3] or ""


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name)


def recognised(header: Iterable[str]) -> dict[str, int]:
    """Where each of our columns is."""
    folded = [name_and_unit(heading)[0] for heading in header]
    places = {}
    for ours, theirs in NAMES.items():
        present = [name for name in map(_folded, theirs) if name in folded]
        if present:
            places[ours] = folded.index(present[0])
    # Where two sets of columns say the same, one is enough.
    spare = ["grid_all", "block_all"] if _has_sides(places, "xyz") else [f"{s}_{a}" for s in _SIDES for a in "xyz"]
    if "start" in places and "end" in places:
        spare.append("duration")
    return {name: place for name, place in places.items() if name not in spare}


def _has_sides(columns: Container[str], axes: Iterable[str]) -> bool:
    return all(f"{side}_{axis}" in columns for side in _SIDES for axis in axes)


def has_geometry(columns: Container[str]) -> bool:
    """Counter traces give only each launch's totals."""
    return _has_sides(columns, "xyz") or _has_sides(columns, ["all"])


def dialect_of(header: Iterable[str]) -> Dialect:
    names = {name_and_unit(heading)[0] for heading in header}
    return next(dialect for dialect in DIALECTS if names.issuperset(map(_folded, dialect.marks)))
