"""Which rows may be compared: those of one problem, and of one version of each kernel."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ..geometry.validate import near_misses
from .rows import knob_names, names_in, plain

_MOST_LISTED = 6


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(map(plain, values)))


def listed(values: list[Any]) -> str:
    more = ", ..." if len(values) > _MOST_LISTED else ""
    return ", ".join(map(repr, values[:_MOST_LISTED])) + more


def problem_knobs(table: pd.DataFrame) -> list[str]:
    """The knobs that change what is computed, and not only how."""
    return [name for name in names_in(table.get("problem_knobs", ())) if name in table]


def _has_several_versions(table: pd.DataFrame) -> bool:
    """Other kernels may compete with a kernel, and its own past may not."""
    if "version_id" not in table:
        return False
    versions = table.filter(["workload", "device", "version_id"]).drop_duplicates()
    return len(versions) > len(versions.assign(version_id=0).drop_duplicates())


def separating_columns(table: pd.DataFrame) -> list[str]:
    """The columns that tell a table's problems and versions apart, the most readable first. None if there is one."""
    names = [name for name in problem_knobs(table) if table[name].nunique(dropna=False) > 1]
    if "cache" in table and table["cache"].nunique() > 1:
        names.append("cache")
    if {"problem_id", "status"} <= set(table):
        is_known = table["problem_id"].notna() | (table["status"] == "ok")  # a row may fail before that is found
        problems = table.loc[is_known, [*names, "problem_id"]].drop_duplicates()
        if problems.assign(problem_id=0).duplicated().any():
            names.append("problem_id")
    if _has_several_versions(table):
        names.append("version_id")
    return names


def each_problem(table: pd.DataFrame) -> list[pd.DataFrame]:
    """The table in parts, each of whose rows compete."""
    names = separating_columns(table)
    return [part for _, part in table.groupby(names, sort=False, dropna=False)] if names else [table]


def chosen(table: pd.DataFrame, choice: Mapping[str, Any]) -> pd.DataFrame:
    """The rows whose columns have these values."""
    for name, value in choice.items():
        if name not in table:
            raise ValueError(f"the table has no column {name} to choose by.{near_misses(name, map(str, table))}")
        values = [plain(each) for each in table[name]]
        if plain(value) not in values:
            raise ValueError(f"no row has {name}={value!r}: there are {listed(_distinct(values))}")
        table = table[[each == plain(value) for each in values]]
    return table


def require_one_problem(table: pd.DataFrame) -> None:
    """Raise, naming the keyword that chooses, if the rows do not all compete."""
    names = separating_columns(table)
    if not names:
        return
    name = names[0]
    values = _distinct(table[name])
    what = "versions of one kernel or its check" if name == "version_id" else "problems"
    message = f"these rows are of several {what}, so their times do not compete: choose one, as in "
    message += f"{name}={values[-1]!r}. In the table's order there are {listed(values)}"
    if len(names) > 1:
        message += f". They differ in {' and '.join(names[1:])} too"
    if name in knob_names(table):
        message += f". If {name} is only another way to the same answer, declare it as tk.Knob(values, problem=False)"
    raise ValueError(message)
