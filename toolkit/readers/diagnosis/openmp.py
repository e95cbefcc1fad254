"""Which of OpenMP's rule sets explain a logged launch."""

from ...geometry.device import DeviceSpec
from ...geometry.openmp import OPENMP_MODES, OPENMP_RULES, openmp_grid
from ...results.rows import Row

# A log does not say whether there is a reduction. These are the sizes to try, in bytes, the plainest first.
_REDUCTION_READINGS = {0: "", 8: " (as a scalar reduction)", 64: " (as a large reduction)"}

Grid = tuple[int, int]  # blocks, and block size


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


def openmp_rules(launch: Row, device: DeviceSpec) -> Row:
    """Which rule sets give this grid, and what the others would launch."""
    runtime_chose_grid = launch.get("mode") in OPENMP_MODES and launch["mode"] != "bare"
    if not runtime_chose_grid or not {"trip_count", "blocks"} <= set(launch):
        return {}
    seen = launch["blocks"], launch["block_size"]
    reading, grids = _plainest_reading(launch, device, seen)
    agreeing = ", ".join(rules for rules, grid in grids.items() if grid == seen)
    others = [f"{rules}: {grid[0]} x {grid[1]}" for rules, grid in grids.items() if grid != seen]
    return {
        "explained_by": agreeing + reading if agreeing else "no rule set, without a clause or variable",
        "others_would_launch": "; ".join(others),
    }
