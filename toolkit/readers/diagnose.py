"""Which of an application's launches waste the GPU, and what to try. All but the times is modelled."""

from math import ceil, nan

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


def _usual_launches(launches: pd.DataFrame) -> pd.DataFrame:
    """For each kernel its totals, and the shape of launch that took most of its time."""
    shape = ["kernel", "blocks", "block_size", *(name for name in (*RESOURCES, *_OPENMP) if name in launches)]
    times = launches.reindex(columns=[*shape, "time_us"]).groupby(shape, dropna=False, observed=True, sort=False)[
        "time_us"
    ]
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
    usual = shapes.sort_values(rank, ascending=False, kind="stable").drop_duplicates("kernel").drop(columns=rank)
    table = totals.reset_index().merge(usual).sort_values(rank, ascending=False, ignore_index=True, kind="stable")
    table.insert(3, "time_share", table["time_us"] / table["time_us"].sum())
    return table.astype({"kernel": str})


def _resources(launch: Row) -> Row:
    """Those that are known. Leaving one out can only overstate the occupancy."""
    given: Row = {name: int(launch[name]) for name in ("registers", "agprs", "sgprs", "shared_bytes") if name in launch}
    if "registers" in given and not given.get("agprs"):  # the count may be a total
        given |= split_registers(given["registers"])
    return given


def _findings(launch: Row, device: DeviceSpec, found: Occupancy, exact: bool) -> list[tuple[str, str]]:
    """What is wrong and what to try, the likeliest gain first."""
    blocks, threads, cus, wave = launch["blocks"], launch["block_size"], device.count(), device.wave_size
    held = int(found.blocks_per_cu * cus)
    if not held:
        return [
            (
                f"it cannot launch on {device.name}, for its {' and '.join(found.limiters)}",
                "check that the trace is from this device",
            )
        ]
    findings = []
    if blocks < cus:
        narrower = blocks * threads // cus // wave * wave
        fix = (
            f"use blocks of {narrower} threads"
            if narrower
            else "give each launch more work, or run launches side by side"
        )
        findings.append((f"{cus - blocks} of {cus} CUs get no block", f"{fix}, to reach {cus} blocks"))
    if launch.get("spills") or launch.get("scratch_bytes"):
        what = (
            f"{launch['spills']} registers spill"
            if launch.get("spills")
            else f"{launch['scratch_bytes']} bytes of scratch a lane, perhaps spills"
        )
        findings.append(
            (what, f"compile with __launch_bounds__({threads}) or thread_limit({threads}), and keep fewer values live")
        )
    if threads % wave:
        findings.append(
            (f"{threads} threads are not whole waves of {wave}", f"use blocks of {ceil(threads / wave) * wave} threads")
        )
    if found.fraction < LOW_OCCUPANCY or (found.fraction == LOW_OCCUPANCY and "barriers" in found.limiters):
        size = suggest_block_size(device, **_resources(launch))
        better = occupancy(device, size, **_resources(launch)).fraction
        fix = (
            f"use blocks of {size} threads, for {better:.0%}"
            if better > found.fraction and not launch.get("shared_bytes")
            else found.next_step
        )
        findings.append(
            (
                (
                    f"occupancy is {'' if exact else 'at most '}{found.fraction:.0%}, limited by "
                    f"{' and '.join(found.limiters)}"
                ),
                fix,
            )
        )
    if exact and blocks > held and blocks / (ceil(blocks / held) * held) < POOR_ROUNDS:
        findings.append(
            (
                f"the last round has {blocks % held} of {held} blocks",
                f"launch {blocks // held * held} blocks, with a grid-stride loop",
            )
        )
    if cus <= blocks < LOW_OCCUPANCY * held and (exact or blocks * threads < 256 * cus):
        findings.append(
            (
                f"the grid has only {blocks / cus:.2g} blocks per CU",
                f"launch up to {held} blocks, if there is work for them",
            )
        )
    return findings


def _openmp_rules(launch: Row, device: DeviceSpec) -> Row:
    """Which rule sets give this grid with no clause or variable set, and what the others would launch."""
    if launch.get("mode") not in OPENMP_MODES or launch["mode"] == "bare" or "trip_count" not in launch:
        return {}
    mode, seen = launch["mode"], (launch["blocks"], launch["block_size"])
    # A log does not say whether there is a reduction, so take the plainest reading that explains the grid.
    readings = {0: "", 8: " (as a scalar reduction)", 64: " (as a large reduction)"}
    options = []
    for reduction_bytes in readings if "loop" not in mode else [0]:
        grids = {}
        for rules in OPENMP_RULES:
            try:
                given: Row = {
                    "reduction_bytes": reduction_bytes,
                    "max_threads": launch.get("max_threads"),
                    "env": {},
                }
                grids[rules] = openmp_grid(device, rules, mode, launch["trip_count"], **given)[:2]
            except ValueError:  # this rule set has no such launch
                continue
        options.append((readings[reduction_bytes], grids))
    reading, grids = next((option for option in options if seen in option[1].values()), options[0])
    explained = ", ".join(rules for rules, grid in grids.items() if grid == seen)
    return {
        "explained_by": explained + reading if explained else "no rule set, without a clause or variable",
        "others_would_launch": "; ".join(
            f"{rules}: {grid[0]} x {grid[1]}" for rules, grid in grids.items() if grid != seen
        ),
    }


def _diagnosis(launch: Row, device: DeviceSpec) -> Row:
    blocks, threads, cus = launch["blocks"], launch["block_size"], device.count()
    found = occupancy(device, threads, **_resources(launch))
    exact, held = "registers" in launch and "shared_bytes" in launch, int(found.blocks_per_cu * cus)
    findings = _findings(launch, device, found, exact)
    nothing = (
        "its geometry looks sound: profile its memory and arithmetic"
        if exact
        else "record its registers and LDS, with a recent rocprofv3"
    )
    return {
        "occupancy": found.fraction if exact else nan,
        "occupancy_at_most": found.fraction,
        "limiters": "+".join(found.limiters) if exact else "unknown",
        "idle_cus": max(0, cus - blocks),
        "last_round_fill": ((blocks - 1) % held + 1) / held if exact and held else nan,
        "whole_waves": threads % device.wave_size == 0,
        "findings": "; ".join(what for what, _ in findings),
        "advice": "; ".join(fix for _, fix in findings) or nothing,
        **_openmp_rules(launch, device),
    }


def diagnose(launches: pd.DataFrame, device: DeviceSpec | str) -> pd.DataFrame:
    """A row for each kernel, by total time, or by launches if the file has no times.

    A kernel launched in several `shapes` is judged by the one that took most time. Traces do not record the
    wave size or CU mode, so `modelled_for` states the device's defaults. A missing value is unknown.
    """
    device = spec(device)
    occupancy(device, device.count())  # refuses a device with no rules or no CU count, even for an empty trace
    if not isinstance(launches, pd.DataFrame) or not {"kernel", "blocks", "block_size"} <= set(launches):
        raise TypeError("launches must be a table with kernel, blocks and block_size, as tk.read_rocprof gives")
    table = _usual_launches(launches)
    known = ({name: value for name, value in row.items() if not pd.isna(value)} for row in table.to_dict("records"))
    table = table.join(pd.DataFrame([_diagnosis(launch, device) for launch in known]))
    return table.assign(modelled_for=f"{device.name}, waves of {device.wave_size}")
