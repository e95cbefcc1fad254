"""A table as a rule sees it: its problems, its settings, and what each setting loses on each problem."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...geometry.validate import near_misses
from ..problems import chosen, problem_knobs, require_one_problem, separating_columns
from ..ranking import Objective, leading, rows_to_rank
from ..rows import Knobs, knob_names, knob_value, names_in, plain, require_columns, spelled

# A disturbed row says nothing about its setting, and every other status says that it does not work.
_NO_VERDICT = ("ok", "disturbed")
_NEEDED_COLUMNS = ("status", "backend", "device", "workload", "knob_names", "problem_id")
# Where a pick was not measured, it counts as the worst that was, and as at least this.
_LEAST_UNMEASURED_LOSS = 1.0


def _numbered(rows: pd.DataFrame, names: Sequence[str]) -> NDArray[np.int64]:
    """For each row, which combination of these columns' values it has, counted in order of appearance."""
    if not names:
        return np.zeros(len(rows), np.int64)
    return rows.groupby(list(names), sort=False, dropna=False, observed=True).ngroup().to_numpy()


def _count(rows: pd.DataFrame, names: Sequence[str]) -> int:
    return int(_numbered(rows, names).max(initial=-1)) + 1


def _firsts(rows: pd.DataFrame, numbers: NDArray[np.int64]) -> pd.DataFrame:
    return rows.iloc[np.unique(numbers, return_index=True)[1]]


def _as_set(rows: pd.DataFrame, name: str) -> pd.Series:
    """A knob's column, empty in rows that did not set it: `blocks` is filled in whatever chose the grid."""
    setters = [text for text in rows["knob_names"].dropna().unique() if name in text.split()]
    column, was_set = rows[name], rows["knob_names"].isin(setters)
    if was_set.all():
        return column
    # `concat` turns integers into floats where one of the tables lacks the column.
    were_integers = column.dtype.kind == "f" and (column.dropna() % 1 == 0).all()
    return (column.astype("Int64") if were_integers else column).astype(object).where(was_set, None)


def _require_results(table: pd.DataFrame) -> None:
    require_columns(table, _NEEDED_COLUMNS)
    if table.empty:
        raise ValueError("the table has no rows: a rule needs a sweep over two or more sizes")


def _rivals(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that count, with their knobs as they were set. Emulated rows count only if no other is `ok`."""
    is_measured = table["backend"] != "emulator"
    rows = table[is_measured] if (is_measured & (table["status"] == "ok")).any() else table
    rows = rows.reset_index(drop=True)
    return rows.assign(**{name: _as_set(rows, name) for name in knob_names(rows)})


def _with_size(rows: pd.DataFrame) -> pd.DataFrame:
    """With the items in each workload's `size`, which its `problem_id` begins with, if they all have one."""
    known = rows[rows["problem_id"].notna()]
    sides = {text: str(text).rpartition(":")[0].split("x") for text in known["problem_id"].unique()}
    if "size" in rows or not sides or not all(side.isdecimal() for each in sides.values() for side in each):
        return rows
    sizes = {text: int(np.prod(list(map(int, each)))) for text, each in sides.items()}
    return known.assign(size=known["problem_id"].map(sizes)).reset_index(drop=True)


def _has_hidden_problems(rows: pd.DataFrame, keys: Sequence[str]) -> bool:
    """Whether rows that agree in these columns may be of different data."""
    known = rows[rows["problem_id"].notna()]
    return _count(known, [*keys, "problem_id"]) > _count(known, keys)


def _has_kernels_apart(rows: pd.DataFrame, keys: Sequence[str]) -> bool:
    """Whether there are different kernels that never met on one problem, so that one's sizes say nothing of another."""
    if "version_id" not in rows or rows["version_id"].nunique() < 2:
        return False
    never_met = _count(rows, [*keys, "workload"]) == _count(rows, keys)
    categories = [name for name in keys if rows[name].dtype.kind not in "iuf"]
    share_a_category = _count(rows, [*categories, "workload"]) > _count(rows, categories)
    return never_met and share_a_category


def _require_shared_inputs(rows: pd.DataFrame) -> None:
    """A store may hold unrelated jobs, and one rule cannot ask each about sizes of its own."""
    knobs = rows[["workload", "knob_names"]].drop_duplicates().dropna()
    for title, own in knobs.groupby("workload", sort=False, observed=True)["knob_names"]:
        lacking = [name for name in problem_knobs(rows) if name not in names_in(own) and rows[name].nunique() > 1]
        if lacking:
            raise ValueError(
                f"these rows are of unrelated workloads, and {title} has no {lacking[0]}: choose one, as in "
                f"workload={title!r}, or name what they share in by="
            )


def _with_keys(rows: pd.DataFrame, by: Sequence[str] | None) -> tuple[pd.DataFrame, list[str]]:
    """The rows, and the columns that tell their problems apart."""
    if by is None:
        _require_shared_inputs(rows)
    keys = list(dict.fromkeys([*problem_knobs(rows), *(by or ())]))
    sweeps_a_size = any(rows[name].dtype.kind in "iuf" and rows[name].nunique() > 1 for name in problem_knobs(rows))
    needs_size = by is None and not sweeps_a_size and _has_hidden_problems(rows, keys)
    if needs_size or "size" in keys:
        rows = _with_size(rows)
    if needs_size and "size" in rows:
        keys.append("size")
    for name in keys:
        if name not in rows:
            raise ValueError(f"by={name!r} is not a column.{near_misses(str(name), map(str, rows))}")
    if "workload" not in keys and (_has_hidden_problems(rows, keys) or _has_kernels_apart(rows, keys)):
        keys.append("workload")
    return rows, keys


def _require_one_gpu(rows: pd.DataFrame, keys: Sequence[str]) -> None:
    """A rule cannot choose the GPU, so one's times are no measure of another's."""
    on_gpus = rows[(rows["backend"] != "program") & (rows["status"] == "ok")]
    devices = on_gpus["device"].unique().tolist()
    if len(devices) > _count(on_gpus, [name for name in keys if name in ("device", "arch", "compute_units")]):
        raise ValueError(
            f"these rows are of {len(devices)} devices: choose one, as in device={devices[-1]!r}, "
            f"or let the rule ask which it is, with by={[*keys, 'device']}"
        )


def _require_fair_contests(rows: pd.DataFrame, problem: NDArray[np.int64]) -> None:
    """Raise if the rows of some problem do not all compete."""
    columns = rows.filter(["status", "workload", "device", "cache", "problem_id", "version_id"])
    kinds = columns.assign(problem=problem)[rows["status"] != "infeasible"].drop_duplicates()
    # One look at all problems together, since a look at each is slow.
    together = kinds.assign(problem_knobs="problem", workload=_numbered(kinds, ["problem", "workload"]))
    if set(separating_columns(together)) <= {"problem"}:
        return
    for _, part in kinds.groupby("problem"):
        try:
            require_one_problem(part)
        except ValueError as error:
            raise ValueError(f"{error}. If a column of yours tells them apart, name it in by=") from None


def _with_covering_twins(rows: pd.DataFrame) -> pd.DataFrame:
    """A count of blocks that just covers the size is also the launch of `blocks=None`, which carries to other sizes."""
    if "blocks" not in knob_names(rows) or not {"items_per_s", "time_us", "launch"} <= set(rows):
        return rows
    items = (rows["items_per_s"] * rows["time_us"] / 1e6).round()
    items = items.fillna(items.groupby(rows["_problem"]).transform("max"))  # a failed row has no rate
    blocks, threads = (pd.to_numeric(rows[name], errors="coerce").astype(float) for name in ("blocks", "block_size"))
    twins = rows[blocks == np.ceil(items / threads)]
    twins = twins[[str(launch).count("<<<") <= 1 for launch in twins["launch"]]] if len(twins) else twins
    return pd.concat([twins.assign(blocks=None), rows.astype({"blocks": object})], ignore_index=True)


class Cases:
    """Each setting's outcome on each problem.

    Attributes:
        rows: The rows that count.
        keys: The columns that tell problems apart.
        problems: For each problem, its values of those.
        cells: A row for each `problem` and `setting` that met, with its `status`, `value`, `loss` and
            `loss_beyond_noise`. One failure outweighs any number of `ok` rows.
        best: Each problem's best cell.
        column: The objective's.
    """

    def __init__(
        self, table: pd.DataFrame, by: Sequence[str] | None, objective: Objective, choice: Mapping[str, Any]
    ) -> None:
        _require_results(table)
        self.objective, self.choice = objective, choice
        self.rows, self.keys = _with_keys(_rivals(chosen(table, choice)), by)
        _require_one_gpu(self.rows, self.keys)
        problem = _numbered(self.rows, self.keys)
        _require_fair_contests(self.rows, problem)
        firsts = _firsts(self.rows, problem)[self.keys].astype(object).to_numpy()
        self.problems = [dict(zip(self.keys, map(plain, values), strict=True)) for values in firsts]

        rows = _with_covering_twins(self.rows.assign(_problem=problem))
        self._setting_names = [name for name in knob_names(rows) if name not in self.keys]
        if _count(rows, ["_problem", "workload"]) > len(self.problems):  # several kernels compete
            self._setting_names.insert(0, "workload")
        setting = _numbered(rows, self._setting_names)
        self._examples = _firsts(rows, setting)
        self._score(rows.assign(_setting=setting), objective)

    def _score(self, rows: pd.DataFrame, objective: Objective) -> None:
        place = ["_problem", "_setting"]
        cell, has_failed = _numbered(rows, place), ~rows["status"].isin(_NO_VERDICT)
        failed = rows[has_failed].drop_duplicates(place)
        good = rows[(rows["status"] == "ok") & ~np.isin(cell, cell[has_failed])]
        ranked = rows_to_rank(good, objective)
        good = good.assign(_cost=np.array(list(map(objective.cost, ranked)), float), _row=range(len(good)))
        good = good[np.isfinite(good["_cost"])].sort_values("_cost", kind="stable")
        self._require_a_winner_each(rows, good)
        self._require_agreement(good, objective)

        good = good.drop_duplicates(place)
        winners = good.drop_duplicates("_problem").sort_values("_problem")
        self.column = objective.column_for(ranked[winners["_row"].iloc[0]])
        best = winners["_cost"].to_numpy()
        if not best.all():
            where = spelled(self.problems[int(np.argmin(np.abs(best)))])
            raise ValueError(f"a loss is a fraction of the best {self.column}, which is 0 at {where}: add a constant")
        of_row = good["_problem"].to_numpy()
        spreads = pd.Series([objective.spread(ranked[row]) for row in good["_row"]], good.index)
        winners_spread = spreads[winners.index].to_numpy()[of_row]
        # As for a tie, but a row's own spread counts only up to the winner's, so that being erratic is no advantage.
        noise = winners_spread + np.minimum(spreads, winners_spread)
        gap, scale = good["_cost"] - best[of_row], np.abs(best[of_row])
        sign = -1 if objective.raises(ranked[0]) else 1
        scored = good[[*place, "status"]].assign(
            value=sign * good["_cost"], loss=gap / scale, loss_beyond_noise=(gap - noise).clip(lower=0) / scale
        )
        never = failed[[*place, "status"]].assign(value=np.nan, loss=np.inf, loss_beyond_noise=np.inf)
        self.cells = pd.concat([scored, never]).rename(columns={"_problem": "problem", "_setting": "setting"})
        self.best = self.cells.loc[winners.index]

    def _require_a_winner_each(self, rows: pd.DataFrame, good: pd.DataFrame) -> None:
        hopeless = rows[~rows["_problem"].isin(good["_problem"])]
        if len(hopeless):
            row = hopeless.iloc[0]
            where = spelled(self.problems[row["_problem"]]) or "this problem"
            why = "no value to rank by" if row["status"] == "ok" else f"{row['status']}: {row.get('reason')}"
            raise ValueError(f"no setting works at {where} ({why}). Measure it again, or leave it out with query")

    @staticmethod
    def _require_agreement(good: pd.DataFrame, objective: Objective) -> None:
        if "reference" in good:
            answers = good.dropna(subset="reference").drop_duplicates(["_problem", "reference"])
            for _, disputed in answers[answers.duplicated("_problem", keep=False)].groupby("_problem"):
                leading(rows_to_rank(disputed, objective), objective)  # which raises

    def setting(self, number: int) -> Knobs:
        """A setting's knobs, without those that only another kernel has."""
        row = self._examples.iloc[number]
        own = ["workload", *row["knob_names"].split()]
        return {name: knob_value(name, row[name]) for name in self._setting_names if name in own}

    @cached_property
    def _numbers(self) -> dict[tuple[Any, ...], int]:
        settings = self._examples[self._setting_names].astype(object).to_numpy()
        return {tuple(map(plain, values)): number for number, values in enumerate(settings)}

    def _number_of(self, setting: Knobs) -> int:
        """Which of this table's settings it is, or -1."""
        for name, value in setting.items():
            is_foreign = name not in self._setting_names and value is not None
            if is_foreign and not (name == "workload" and (self._examples[name] == value).all()):
                return -1
        return self._numbers.get(tuple(map(setting.get, self._setting_names)), -1)

    def outcomes(self, settings: Iterable[Knobs]) -> pd.DataFrame:
        """How one setting for each problem did."""
        picks = pd.DataFrame({"problem": range(len(self.problems)), "setting": list(map(self._number_of, settings))})
        worst = self.cells.query("status == 'ok'").groupby("problem")["loss"].max().clip(lower=_LEAST_UNMEASURED_LOSS)
        found = picks.merge(self.cells, how="left").assign(best=self.best["value"].to_numpy())
        found = found.fillna({"status": "not measured", "loss": worst, "loss_beyond_noise": worst})
        return found[["status", "value", "best", "loss", "loss_beyond_noise"]]
