"""Which of an application's launches waste the GPU, and what to try. All but the times is modelled."""

import os
from math import nan

import pandas as pd

from ..geometry.catalogue import spec
from ..geometry.device import DeviceSpec
from ..paths import FilePath
from ..results.rows import Row
from .diagnosis.devices import device_for, known
from .diagnosis.figures import Halving, figures_of
from .diagnosis.findings import Case, findings_of
from .diagnosis.openmp import openmp_rules
from .launches import DEVICE_COLUMNS, RESOURCES
from .traces import read_any

SOMETHING_TO_TRY, NOTHING_FOUND, UNKNOWN = "something to try", "nothing found", "unknown"

_DETAILS = (*RESOURCES, "wave_size", "shared_bytes_are", "profiler", "mode", "trip_count", "max_threads")
_COUNTS = ("blocks", "block_size", *RESOURCES, "wave_size", "trip_count", "max_threads")
_NO_GEOMETRY = {
    **{"occupancy": nan, "occupancy_at_most": nan, "limiters": UNKNOWN, "total_registers": None},
    **{"idle_cus": None, "last_round_fill": nan, "whole_waves": None},
    **{"verdict": UNKNOWN, "findings": "", "advice": "", "unknown": "its grid and block are not recorded"},
}
_RECORD_IN_FULL = {
    "amd": "record its registers and LDS in full, with a recent rocprofv3 and --output-format rocpd or json",
    "nvidia": "record its registers and shared memory in full, with Nsight Systems and --format csv:mem=B",
}


def _as_counts(column: pd.Series) -> pd.Series:
    """A gap in a column of whole numbers makes pandas hold them as floats."""
    numbers = pd.to_numeric(column, errors="coerce")
    least = 1 if column.name in ("blocks", "block_size") else 0
    is_count = ((numbers >= least) & (numbers < 2**63) & (numbers % 1 == 0)).fillna(False)
    bad = column[column.notna() & ~is_count]
    if len(bad):
        raise ValueError(f"{column.name} must hold whole numbers from {least}, but has {bad.tolist()[0]!r}")
    return numbers.astype("Int64" if numbers.hasnans else "int64")


def _shapes(launches: pd.DataFrame) -> pd.DataFrame:
    """The launches and the time of each distinct way in which each kernel was launched."""
    shape = ["kernel", "blocks", "block_size", *(name for name in (*_DETAILS, *DEVICE_COLUMNS) if name in launches)]
    timed = launches.reindex(columns=[*shape, "time_us"])
    times = timed.groupby(shape, dropna=False, observed=True, sort=False)["time_us"]
    shapes = pd.DataFrame({"launches": times.size(), "time_us": times.sum(min_count=1)}).reset_index()
    return shapes.assign(**{name: _as_counts(shapes[name]) for name in _COUNTS if name in shapes})


def _usual_launches(shapes: pd.DataFrame) -> pd.DataFrame:
    """For each kernel on each kind of GPU its totals, and of the shapes that are known the one that took most time."""
    identity = ["kernel", *(name for name in DEVICE_COLUMNS if name in shapes)]
    ranked = shapes.assign(has_grid=shapes["blocks"].notna())
    ranked = ranked.sort_values(["has_grid", "time_us", "launches"], ascending=False, kind="stable")
    by_kernel = ranked.groupby(identity, dropna=False, observed=True, sort=False)
    totals = {
        "launches": by_kernel["launches"].transform("sum"),
        "time_us": by_kernel["time_us"].transform("sum", min_count=1),
        "shapes": by_kernel["has_grid"].transform("sum").clip(lower=1),
    }
    table = ranked.assign(**totals).drop_duplicates(identity).drop(columns="has_grid")
    table = table.sort_values(["time_us", "launches"], ascending=False, ignore_index=True, kind="stable")
    table["time_share"] = table["time_us"] / table["time_us"].sum()
    first = ["kernel", "launches", "time_us", "time_share", "shapes"]
    return table[[*first, *table.columns.drop(first)]].astype({"kernel": str})


def _diagnosis(case: Case) -> Row:
    found, registers, blocks = case.figures.found, case.figures.registers, case.blocks
    findings = findings_of(case)
    doubts = ["its grid is not recorded"] * (blocks is None) + case.figures.doubts
    if findings:
        verdict, advice = SOMETHING_TO_TRY, "; ".join(finding.fix for finding in findings if finding.fix)
    elif doubts:
        verdict, advice = UNKNOWN, _RECORD_IN_FULL.get(case.device.vendor, "") if found else ""
    else:
        verdict, advice = NOTHING_FOUND, "its geometry looks sound: profile its memory and arithmetic"
    row = _NO_GEOMETRY | {
        "total_registers": registers.least if registers.least == registers.most else None,
        "whole_waves": case.threads % case.figures.wave_size == 0,
        "verdict": verdict,
        "findings": "; ".join(finding.problem for finding in findings),
        "advice": advice,
        "unknown": "; ".join(doubts),
    }
    if blocks:
        row["idle_cus"] = max(0, case.cus - blocks)
    if found:
        row["occupancy_at_most"] = found.fraction
    if found and case.is_exact:
        row |= {"occupancy": found.fraction, "limiters": "+".join(found.limiters)}
        if blocks and (held := case.held_by(found)):
            row["last_round_fill"] = ((blocks - 1) % held + 1) / held
    return row | openmp_rules(case.launch, case.device)


def examine(launches: pd.DataFrame, device: DeviceSpec | str | None) -> tuple[pd.DataFrame, list[Case | None]]:
    """`diagnose`'s table, and what each row was worked out from, if the kernel's block size is known."""
    given = None if device is None else spec(device)
    if given:
        given.count()  # refuses a device with no CU count, even for an empty trace
    shapes = _shapes(launches)
    halving = Halving.of(shapes)
    table = _usual_launches(shapes)
    rows, cases = [], []
    for launch in map(known, table.to_dict("records")):
        gpu = device_for(launch, given)
        case = Case(launch, gpu, figures_of(launch, gpu, halving)) if "block_size" in launch else None
        row = _diagnosis(case) if case else _NO_GEOMETRY | {"advice": _RECORD_IN_FULL.get(gpu.vendor, "")}
        wave_size = case.figures.wave_size if case else gpu.wave_size
        rows.append(row | {"modelled_for": f"{gpu.name}, waves of {wave_size}"})
        cases.append(case)
    diagnoses = pd.DataFrame(rows, columns=None if rows else [*_NO_GEOMETRY, "modelled_for"])
    return table.join(
        diagnoses.astype({"total_registers": "Int64", "idle_cus": "Int64", "whole_waves": "boolean"})
    ), cases


def diagnose(launches: pd.DataFrame | FilePath, device: DeviceSpec | str | None = None) -> pd.DataFrame:
    """A row for each kernel of an application, with `findings` on how its launch wastes the GPU and `advice` to try.

    Kernels come in order of total time, or of launches if the file has no times. One that is launched in several
    `shapes` is judged by the shape that took most time. A missing value is unknown, and `unknown` says why.
    `verdict` is `"something to try"`, `"nothing found"`, or `"unknown"` if the file records too little to tell.

    Args:
        launches: The path of any trace or tuner's results that a reader takes; or a reader's table; or any table with
            `kernel`, `blocks` and `block_size`. Occupancy is only a bound without `registers` and `shared_bytes`.
        device: The GPU that they ran on: a `DeviceSpec` with a CU count, or a product's name. By default it is the one
            that the file names, as JSON, rocpd and Nsight's files do. One that the trace contradicts is refused.

    Example:
        >>> tk.diagnose(tk.data_path("examples", "kernel_trace.csv"), "MI300X")["findings"][0]
        'occupancy is 25%, limited by registers'
    """
    if isinstance(launches, str | os.PathLike):
        launches, _ = read_any(launches)
    has_columns = isinstance(launches, pd.DataFrame) and {"kernel", "blocks", "block_size"} <= set(launches)
    if not has_columns:
        raise TypeError("launches must be a trace's path, or a table with kernel, blocks and block_size")
    return examine(launches, device)[0]
