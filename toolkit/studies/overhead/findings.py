"""What a GPU's sweep says that each way of sharing costs."""

import pandas as pd

from ...results.problems import chosen

_FREE = 1.05  # a cost within this multiple counts as none
_NOUNS = {
    "atomic_per_worker": "An atomic for each worker",
    "atomic_per_wave": "An atomic for each wave",
    "atomic_per_iteration": "An atomic for each iteration",
    "queue_lock": "The queue lock",
    "spin_lock": "The spin lock",
}


def sharing_ratios(table: pd.DataFrame, grain: int) -> pd.DataFrame:
    """The rows of one grain in native waves, with `times_as_long` as the same launch takes sharing nothing."""
    rows = chosen(table, {"wave_mode": "native", "grain": grain})
    times_us = rows["time_us"].where(rows["status"] == "ok")
    unshared = chosen(rows.assign(time_us=times_us), {"SHARING": "none"})
    baselines_us = unshared.groupby("blocks")["time_us"].median()
    return rows.assign(times_as_long=times_us / rows["blocks"].map(baselines_us))


def _multiple(ratio: float) -> str:
    return f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2f}"


def _cost(rows: pd.DataFrame) -> str:
    """Of one way of sharing, with the launches at both ends of its range."""
    ordered = rows.sort_values("times_as_long")
    ends = ordered.iloc[[0, -1]].to_dict("records")
    least, most = (f"{_multiple(row['times_as_long'])} (blocks/CU {row['blocks_per_cu']})" for row in ends)
    is_free = ordered["times_as_long"] <= _FREE
    verdict = "is free" if is_free.all() else "costs at some grids" if is_free.any() else "costs at every grid"
    return f"{verdict}: {least} to {most}."


def _at_grain(table: pd.DataFrame, grain: int) -> str:
    """A line for each way of sharing: whether it is free, and its least and most cost over the grids."""
    rows = sharing_ratios(table, grain).dropna(subset="times_as_long")
    each = rows["iterations_per_worker"]
    lines = [
        f"Grain {grain}, with {each.min():,.0f} to {each.max():,.0f} iterations for each worker.",
        f"Times as long as sharing nothing, where free is within {_FREE - 1:.0%}:",
    ]
    for sharing, noun in _NOUNS.items():
        own = rows[rows["SHARING"] == sharing]
        lines.append(f"{noun} {_cost(own)}" if len(own) else f"{noun} has no time.")
    return "\n".join(lines)


def findings(table: pd.DataFrame) -> str:
    """A paragraph for each grain."""
    if (table["backend"] == "emulator").all():
        return "No time here is a GPU's, so they say nothing of what sharing costs on one."
    return "\n\n".join(_at_grain(table, grain) for grain in sorted(table["grain"].unique()))
