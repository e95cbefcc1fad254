"""The one rule that says which row is best, for `best`, `leaders`, `advice`, `tune`, the explorer and the charts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import isnan, nan
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..geometry.validate import near_misses, one_of
from .problems import chosen, require_one_problem
from .rows import ENERGY_COLUMNS, IMITATED_WAVE_MODES, Row, knob_value, names_in, plain, require_columns

# Two runs of one configuration differ by about this much, however steady each is within itself.
LEAST_NOISE = 0.005
# A GPU reports short times in steps, of about twice this on an H100.
LEAST_SPREAD_US = 0.12
# Two readings of energy differ by more than two times do.
LEAST_ENERGY_NOISE = 0.015
_RANKED_BY = ("memory_clock_mhz", "status", "backend", "reference", "noise", "timer", "time_us", "figure", "goal")


class DisagreementError(ValueError):
    """Rows that were checked against nothing but each other give different answers."""


def _no_column(name: str, known: Iterable[Any]) -> ValueError:
    hint = " Measure with energy=True." if name in ENERGY_COLUMNS else near_misses(str(name), map(str, known))
    return ValueError(f"objective={name!r} is not a column.{hint}")


@dataclass(frozen=True)
class Objective:
    """What makes one row better than another. By default it is the time, or a program's own figure."""

    column: str | None = None
    goal: str | None = None

    def __post_init__(self) -> None:
        if self.goal is not None:
            one_of("goal", self.goal, ("min", "max"))

    def column_for(self, row: Mapping[str, Any]) -> str:
        has_figure = isinstance(row.get("goal"), str)
        return self.column or ("figure" if has_figure else "time_us")

    def raises(self, row: Mapping[str, Any]) -> bool:
        """Whether more is better."""
        column = self.column_for(row)
        if self.goal:
            return self.goal == "max"
        if column == "figure":
            return plain(row.get("goal")) == "max"
        return column in ("occupancy", "limit_share") or column.endswith("_per_s")

    def value(self, row: Mapping[str, Any]) -> float:
        """NaN unless the row is `ok`, and has one."""
        if row.get("status", "ok") != "ok":
            return nan
        column = self.column_for(row)
        if column not in row:
            raise _no_column(column, row)
        value = plain(row[column])
        if value is not None and not isinstance(value, Real):
            raise TypeError(f"objective={column!r} must be a column of numbers, but holds {value!r}")
        return nan if value is None else float(value)

    def cost(self, row: Mapping[str, Any]) -> float:
        """The value, negated if more is better."""
        return -self.value(row) if self.raises(row) else self.value(row)

    def spread(self, row: Mapping[str, Any]) -> float:
        """How far the value may be off. A whole number was counted, and any other may follow from the time."""
        column = self.column_for(row)
        if column != "time_us" and isinstance(plain(row[column]), int):
            return 0.0
        is_sensed = column in ("joules", "watts") and "memory_clock_mhz" in row  # and not a metric of that name
        least_noise = LEAST_ENERGY_NOISE if is_sensed else LEAST_NOISE
        spread = abs(self.value(row)) * max(plain(row.get("noise")) or 0, least_noise)
        is_stepped = column == "time_us" and plain(row.get("timer")) == "gated events"
        return max(spread, LEAST_SPREAD_US) if is_stepped else spread


def ranked(rows: Sequence[Row], objective: Objective) -> list[int]:
    """The places of the rows that can win, the best first. Emulated rows can only where no other is `ok`."""
    costs = [objective.cost(row) for row in rows]
    good = [place for place, cost in enumerate(costs) if not isnan(cost)]
    measured = [place for place in good if rows[place].get("backend") != "emulator"]
    return sorted(measured or good, key=costs.__getitem__)


def leading(rows: Sequence[Row], objective: Objective) -> list[int]:
    """The places of one problem's best row and of those that are tied with it within noise."""
    order = ranked(rows, objective)
    if len({plain(rows[place].get("reference")) for place in order} - {None}) > 1:
        raise DisagreementError(
            "no reference was given, and these configurations disagree with each other about the answer: "
            "give the workload expect= or check="
        )
    if not order:
        return []
    limit = objective.cost(rows[order[0]]) + objective.spread(rows[order[0]])
    return [place for place in order if objective.cost(rows[place]) - objective.spread(rows[place]) <= limit]


def rows_to_rank(table: pd.DataFrame, objective: Objective) -> list[Row]:
    """A table's rows, with only the columns that the rule reads."""
    if objective.column is not None and objective.column not in table:
        raise _no_column(objective.column, table)
    return table[[name for name in table if name in (*_RANKED_BY, objective.column)]].to_dict("records")


def leaders(
    table: pd.DataFrame, /, *, objective: str | None = None, goal: str | None = None, **choice: Any
) -> pd.DataFrame:
    """The best `ok` row, and then those that are tied with it within noise.

    Args:
        table: Results, as from `sweep`, `tune` or `load`.
        objective: The column to rank by. By default it is `time_us`, or a program's `figure`.
        goal: `"min"` or `"max"`. By default `"max"` for `occupancy`, `limit_share` and names that end in `_per_s`, a
            program's own goal for its `figure`, and otherwise `"min"`.
        **choice: Values that columns must have, such as `N=4096`. A table of several problems needs one chosen.
    """
    require_columns(table, ("status", "backend", "reason"))
    table, by = chosen(table, choice), Objective(objective, goal)
    good = table[table["status"] == "ok"]
    if good.empty:
        reasons = "; ".join(f"{status}: {rows['reason'].iloc[0]}" for status, rows in table.groupby("status"))
        raise ValueError(f"no configuration is ok. {reasons}".strip())
    # An edited kernel whose rows all failed must not leave its old version to win in silence.
    is_measured = (good["backend"] != "emulator").any()
    rivals = table[table["backend"] != "emulator"] if is_measured else table
    require_one_problem(rivals[rivals["status"] != "infeasible"])
    places = leading(rows_to_rank(good, by), by)
    if not places:
        raise ValueError(f"no configuration that is ok has a value of {objective or 'time_us'}")
    return good.iloc[places]


def _note(row: pd.Series, tied: int, disturbed: int) -> str:
    is_ours = row["backend"] != "kernel_tuner"
    notes = {
        "emulated: this time says nothing about a GPU": row["backend"] == "emulator",
        row["reason"]: bool(plain(row["reason"])),  # a CSV gives an empty one back as NaN
        "no reference was given": not row["checked"],
        f"tied within noise with {tied} more": tied > 0,
        f"{row['wave_mode']} waves: the time includes the imitation": row["wave_mode"] in IMITATED_WAVE_MODES,
        f"{disturbed} more could not compete, as their times were disturbed": disturbed > 0,
        "these rows name no problem or version, so all were taken to compete": (
            is_ours and plain(row.get("problem_id")) is None
        ),
    }
    return "; ".join(note for note, applies in notes.items() if applies)


def best(table: pd.DataFrame, /, *, objective: str | None = None, goal: str | None = None, **choice: Any) -> pd.Series:
    """The best `ok` row. Its `tied` counts the others within noise of it, and its `note` says what to bear in mind.

    Args:
        table: Results, as from `sweep`, `tune` or `load`.
        objective: The column to rank by. By default it is `time_us`, or a program's `figure`.
        goal: `"min"` or `"max"`. By default `"max"` for `occupancy`, `limit_share` and names that end in `_per_s`, a
            program's own goal for its `figure`, and otherwise `"min"`.
        **choice: Values that columns must have, such as `N=4096`. A table of several problems needs one chosen.

    Example:
        >>> tk.best(tk.recorded("rccl"), message_kib=65536).message_kib
        65536
    """
    top = leaders(table, objective=objective, goal=goal, **choice)
    disturbed = np.count_nonzero(chosen(table, choice)["status"] == "disturbed")
    row = top.astype(object).iloc[0].copy()
    row["tied"] = len(top) - 1
    row["note"] = _note(row, len(top) - 1, int(disturbed))
    return row


def knobs_of(row: pd.Series | Mapping[str, Any]) -> dict[str, Any]:
    """A row's knobs, ready for `tk.measure(job, **knobs)`.

    Args:
        row: One result, as from `best` or `measure`.

    Example:
        >>> job = tk.reduction(1000)
        >>> knobs = tk.knobs_of(tk.measure(job, blocks_per_cu=2))
        >>> tk.measure(job, **knobs).blocks_per_cu
        2
    """
    if isinstance(row, pd.DataFrame) or "knob_names" not in row:
        raise TypeError("knobs_of takes one row with all its columns, such as tk.best(table) or table.iloc[0]")
    return {name: knob_value(name, row[name]) for name in names_in([row["knob_names"]])}
