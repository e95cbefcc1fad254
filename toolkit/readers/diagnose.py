"""Which of an application's launches waste the GPU, and what to try. All but the times is modelled."""

from math import ceil, nan
from typing import NamedTuple

import pandas as pd

from ..geometry.catalogue import spec
from ..geometry.device import DeviceSpec
from ..geometry.occupancy import Occupancy, occupancy, split_registers, suggest_block_size
from ..geometry.openmp import OPENMP_MODES, OPENMP_RULES, openmp_grid
from ..results.rows import Row
from .launches import RESOURCES

# Below these, a figure is worth a finding.
LOW_OCCUPANCY, POOR_ROUNDS = 0.5, 0.85
_OPENMP = ("mode", "trip_count", "max_threads")
_OCCUPANCY_INPUTS = ("registers", "agprs", "sgprs", "shared_bytes")
# A log does not say whether there is a reduction. These are the sizes to try, in bytes, the plainest first.
_REDUCTION_READINGS = {0: "", 8: " (as a scalar reduction)", 64: " (as a large reduction)"}

Grid = tuple[int, int]  # blocks, and block size


class _Finding(NamedTuple):
    """One way in which a launch wastes the GPU, and what to try."""

    problem: str
    fix: str


class _Case(NamedTuple):
    """A kernel's usual launch and its modelled occupancy, which is all that a check looks at."""

    launch: Row  # only the values that are known
    device: DeviceSpec
    found: Occupancy
    blocks: int
    threads: int  # per block
    cus: int
    held: int  # the blocks that the whole device holds at once
    exact: bool  # registers and LDS are both known; otherwise `found` and `held` are upper bounds


def _usual_launches(launches: pd.DataFrame) -> pd.DataFrame:
    """For each kernel its totals, and the shape of launch that took most of its time."""
    details = [name for name in (*RESOURCES, *_OPENMP) if name in launches]
    shape = ["kernel", "blocks", "block_size", *details]
    timed = launches.reindex(columns=[*shape, "time_us"])
    times = timed.groupby(shape, dropna=False, observed=True, sort=False)["time_us"]
    shapes = pd.DataFrame({"launches": times.size(), "time_us": times.sum(min_count=1)}).reset_index()
    by_kernel = shapes.groupby("kernel", observed=True)
    totals = pd.DataFrame(
        {
            "launches": by_kernel["launches"].sum(),
            "time_us": by_kernel["time_us"].sum(min_count=1),
            "shapes": by_kernel.size(),
        }
    )
    rank = ["time_us", "launches"]
    costliest_first = shapes.sort_values(rank, ascending=False, kind="stable")
    usual = costliest_first.drop_duplicates("kernel").drop(columns=rank)
    table = totals.reset_index().merge(usual)
    table = table.sort_values(rank, ascending=False, ignore_index=True, kind="stable")
    table.insert(3, "time_share", table["time_us"] / table["time_us"].sum())
    return table.astype({"kernel": str})


def _resources(launch: Row) -> Row:
    """Those that are known. Leaving one out can only overstate the occupancy."""
    given: Row = {name: int(launch[name]) for name in _OCCUPANCY_INPUTS if name in launch}
    if "registers" in given and not given.get("agprs"):  # the count may be a total
        given |= split_registers(given["registers"])
    return given


def _idle_cus(case: _Case) -> _Finding | None:
    if case.blocks >= case.cus:
        return None
    wave_size = case.device.wave_size
    threads_per_cu = case.blocks * case.threads // case.cus
    narrower = threads_per_cu // wave_size * wave_size
    fix = (
        f"use blocks of {narrower} threads" if narrower else "give each launch more work, or run launches side by side"
    )
    return _Finding(f"{case.cus - case.blocks} of {case.cus} CUs get no block", f"{fix}, to reach {case.cus} blocks")


def _spills(case: _Case) -> _Finding | None:
    if case.launch.get("spills"):
        problem = f"{case.launch['spills']} registers spill"
    elif case.launch.get("scratch_bytes"):
        problem = f"{case.launch['scratch_bytes']} bytes of scratch a lane, perhaps spills"
    else:
        return None
    bounds = f"__launch_bounds__({case.threads}) or thread_limit({case.threads})"
    return _Finding(problem, f"compile with {bounds}, and keep fewer values live")


def _partial_wave(case: _Case) -> _Finding | None:
    wave_size = case.device.wave_size
    if case.threads % wave_size == 0:
        return None
    wider = ceil(case.threads / wave_size) * wave_size
    return _Finding(f"{case.threads} threads are not whole waves of {wave_size}", f"use blocks of {wider} threads")


def _low_occupancy(case: _Case) -> _Finding | None:
    found = case.found
    halved_by_barriers = found.fraction == LOW_OCCUPANCY and "barriers" in found.limiters
    if found.fraction >= LOW_OCCUPANCY and not halved_by_barriers:
        return None
    resources = _resources(case.launch)
    size = suggest_block_size(case.device, **resources)
    better = occupancy(case.device, size, **resources).fraction
    # A kernel's LDS may well grow with its block, so another size promises nothing there.
    resizing_helps = better > found.fraction and not case.launch.get("shared_bytes")
    fix = f"use blocks of {size} threads, for {better:.0%}" if resizing_helps else found.next_step
    bound = "" if case.exact else "at most "
    return _Finding(f"occupancy is {bound}{found.fraction:.0%}, limited by {' and '.join(found.limiters)}", fix)


def _thin_last_round(case: _Case) -> _Finding | None:
    blocks, held = case.blocks, case.held
    if not case.exact or blocks <= held:
        return None
    rounds = ceil(blocks / held)
    if blocks / (rounds * held) >= POOR_ROUNDS:
        return None
    full_rounds, left_over = divmod(blocks, held)
    return _Finding(
        f"the last round has {left_over} of {held} blocks",
        f"launch {full_rounds * held} blocks, with a grid-stride loop",
    )


def _small_grid(case: _Case) -> _Finding | None:
    reaches_every_cu = case.blocks >= case.cus
    leaves_room = case.blocks < LOW_OCCUPANCY * case.held
    small_for_any_kernel = case.blocks * case.threads < 256 * case.cus
    room_is_certain = case.exact or small_for_any_kernel
    if not (reaches_every_cu and leaves_room and room_is_certain):
        return None
    return _Finding(
        f"the grid has only {case.blocks / case.cus:.2g} blocks per CU",
        f"launch up to {case.held} blocks, if there is work for them",
    )


# The likeliest gain first.
_CHECKS = (_idle_cus, _spills, _partial_wave, _low_occupancy, _thin_last_round, _small_grid)


def _findings(case: _Case) -> list[_Finding]:
    if not case.held:
        problem = f"it cannot launch on {case.device.name}, for its {' and '.join(case.found.limiters)}"
        return [_Finding(problem, "check that the trace is from this device")]
    outcomes = (check(case) for check in _CHECKS)
    return [finding for finding in outcomes if finding]


def _openmp_grids(launch: Row, device: DeviceSpec, reduction_bytes: int) -> dict[str, Grid]:
    """What each rule set would launch with no clause or variable set."""
    grids = {}
    for rules in OPENMP_RULES:
        try:
            grid = openmp_grid(
                device,
                rules,
                launch["mode"],
                launch["trip_count"],
                reduction_bytes=reduction_bytes,
                max_threads=launch.get("max_threads"),
                env={},
            )
        except ValueError:  # this rule set has no such launch
            continue
        grids[rules] = grid.blocks, grid.block_size
    return grids


def _plainest_reading(launch: Row, device: DeviceSpec, seen: Grid) -> tuple[str, dict[str, Grid]]:
    """The first reading under which some rule set gives the grid that was seen, or failing that no reduction."""
    can_reduce = launch["mode"] not in ("no-loop", "big-jump-loop")
    for reduction_bytes in _REDUCTION_READINGS if can_reduce else [0]:
        grids = _openmp_grids(launch, device, reduction_bytes)
        if seen in grids.values():
            return _REDUCTION_READINGS[reduction_bytes], grids
    return "", _openmp_grids(launch, device, 0)


def _openmp_rules(launch: Row, device: DeviceSpec) -> Row:
    """Which rule sets give this grid, and what the others would launch."""
    runtime_chose_grid = launch.get("mode") in OPENMP_MODES and launch["mode"] != "bare"
    if not runtime_chose_grid or "trip_count" not in launch:
        return {}
    seen = launch["blocks"], launch["block_size"]
    reading, grids = _plainest_reading(launch, device, seen)
    agreeing = ", ".join(rules for rules, grid in grids.items() if grid == seen)
    others = [f"{rules}: {grid[0]} x {grid[1]}" for rules, grid in grids.items() if grid != seen]
    return {
        "explained_by": agreeing + reading if agreeing else "no rule set, without a clause or variable",
        "others_would_launch": "; ".join(others),
    }


def _diagnosis(row: Row, device: DeviceSpec) -> Row:
    launch = {name: value for name, value in row.items() if not pd.isna(value)}
    blocks, threads, cus = launch["blocks"], launch["block_size"], device.count()
    found = occupancy(device, threads, **_resources(launch))
    held = int(found.blocks_per_cu * cus)
    exact = "registers" in launch and "shared_bytes" in launch
    findings = _findings(_Case(launch, device, found, blocks, threads, cus, held, exact))
    if findings:
        advice = "; ".join(finding.fix for finding in findings)
    elif exact:
        advice = "its geometry looks sound: profile its memory and arithmetic"
    else:
        advice = "record its registers and LDS, with a recent rocprofv3"
    last_round_fill = nan
    if exact and held:
        in_last_round = (blocks - 1) % held + 1
        last_round_fill = in_last_round / held
    return {
        "occupancy": found.fraction if exact else nan,
        "occupancy_at_most": found.fraction,
        "limiters": "+".join(found.limiters) if exact else "unknown",
        "idle_cus": max(0, cus - blocks),
        "last_round_fill": last_round_fill,
        "whole_waves": threads % device.wave_size == 0,
        "findings": "; ".join(finding.problem for finding in findings),
        "advice": advice,
        **_openmp_rules(launch, device),
    }


def diagnose(launches: pd.DataFrame, device: DeviceSpec | str) -> pd.DataFrame:
    """A row for each kernel of an application, with `findings` on how its launch wastes the GPU and `advice` to try.

    Kernels come in order of total time, or of launches if the file has no times. One that is launched in several
    `shapes` is judged by the shape that took most time. Traces do not record the wave size or CU mode, so
    `modelled_for` states the device's defaults. A missing value is unknown.

    Args:
        launches: A table from `read_rocprof` or `read_openmp_log`, or any with `kernel`, `blocks` and `block_size`.
            Occupancy is only an upper bound unless it has `registers` and `shared_bytes` too.
        device: The GPU that they ran on: a `DeviceSpec` with a CU count, or a product's name.

    Example:
        >>> launches = tk.read_rocprof(tk.data_path("examples", "kernel_trace.csv"))
        >>> tk.diagnose(launches, "MI300X")["findings"][0]
        'occupancy is 25%, limited by registers'
    """
    device = spec(device)
    occupancy(device, device.count())  # refuses a device with no rules or no CU count, even for an empty trace
    has_columns = isinstance(launches, pd.DataFrame) and {"kernel", "blocks", "block_size"} <= set(launches)
    if not has_columns:
        raise TypeError("launches must be a table with kernel, blocks and block_size, as tk.read_rocprof gives")
    table = _usual_launches(launches)
    diagnoses = [_diagnosis(row, device) for row in table.to_dict("records")]
    table = table.join(pd.DataFrame(diagnoses))
    return table.assign(modelled_for=f"{device.name}, waves of {device.wave_size}")
