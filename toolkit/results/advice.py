"""The best setting or a fitted rule, as text to paste."""

import shlex
from math import prod
from typing import Any

import pandas as pd

from ..geometry.hipthreads import VARIABLE as VCORES_VARIABLE
from ..geometry.validate import extent, one_of
from .fitting.cpp import cpp_function
from .fitting.remarks import is_emulated
from .fitting.rule import Rule
from .problems import problem_knobs
from .ranking import best, knobs_of
from .rows import origin_of, plain, variable_text

_EMULATED = "these times are emulated and say nothing about a GPU: run the sweep on one for advice"


def _launch(row: pd.Series) -> str:
    if plain(row["launch"]) is None:
        raise ValueError("this row does not record its launch")
    return row["launch"]


def _openmp(row: pd.Series) -> str:
    blocks, threads = (prod(extent(name, row[name])) for name in ("blocks", "block_size"))
    return f"num_teams({blocks}) thread_limit({threads})"


def _export(name: str, value: Any) -> str:
    return f"unset {name}" if value is None else f"export {name}={shlex.quote(variable_text(value))}"


def _env(row: pd.Series) -> str:
    return "; ".join(_export(name, value) for name, value in knobs_of(row).items())


def _cmake(row: pd.Series) -> str:
    vcores = knobs_of(row).get(VCORES_VARIABLE)
    if vcores is None:
        raise ValueError(f"only {VCORES_VARIABLE} has a CMake flag, and this row does not set it")
    return f"-DHIPTHREADS_DEFAULT_VCORES_PER_WGP={shlex.quote(str(vcores))}"


_KERNEL_FORMS = {"launch": _launch, "openmp": _openmp}
_PROGRAM_FORMS = {"launch": _launch, "env": _env, "cmake": _cmake}


def _is_kernel(row: pd.Series) -> bool:
    return row["backend"] != "program" and "<<<" in _launch(row)


def _grid_remark(row: pd.Series) -> str:
    """A count of blocks holds for one device and one size, so this says what to work it out from."""
    if not _is_kernel(row):
        return ""
    knobs = knobs_of(row)
    if per_cu := knobs.get("blocks_per_cu"):
        return f"the grid is {per_cu} for each CU"
    if per_wgp := knobs.get("vcores_per_wgp"):
        return f"the grid is {per_wgp} for each multiprocessor"
    return "" if knobs.get("blocks") else "the grid is the one for this problem"


def _remark(row: pd.Series) -> str:
    where = origin_of(row)
    problem = [f"{name}={row[name]}" for name in problem_knobs(row.to_frame().T)]
    if problem:
        where += f" with {', '.join(problem)}"
    return "; ".join(filter(None, [where, _grid_remark(row), row.get("note")]))


def _function(rule: Rule, form: str) -> str:
    if form != "launch":
        raise ValueError(f"form={form!r} is for one setting, and a rule's only form is C++: leave it out")
    if is_emulated(rule.table):
        raise ValueError(_EMULATED)
    return cpp_function(rule)


def advice(
    results: pd.DataFrame | pd.Series | Rule,
    form: str = "launch",
    *,
    objective: str | None = None,
    goal: str | None = None,
    **choice: Any,
) -> str:
    """The best setting as text to paste, and then a comment on where it was measured. Emulated times are refused.

    Args:
        results: A table, or the row to describe. For a `Rule`, the text is a C++17 function.
        form: `"launch"`, the default, for a kernel's launch or a program's command; `"openmp"` for a kernel's grid as
            clauses; or for a program, `"env"` or `"cmake"`.
        objective: The column to rank by, as for `best`.
        goal: `"min"` or `"max"`, as for `best`.
        **choice: Values that columns must have, such as `N=4096`. A table of several problems needs one chosen.

    Example:
        >>> tk.advice(tk.recorded("reduction"), "openmp").startswith("num_teams(")
        True
    """
    if isinstance(results, Rule):
        if choice or objective or goal:
            raise TypeError("a rule leaves nothing to choose or rank: give those to fit_rule")
        return _function(results, form)
    if isinstance(results, pd.DataFrame):
        row = best(results, objective=objective, goal=goal, **choice)
    elif choice or objective or goal:
        raise TypeError("one row leaves nothing to choose or rank: pass the table")
    else:
        row = results
    if row["backend"] == "emulator":
        raise ValueError(_EMULATED)
    if row["status"] != "ok":
        raise ValueError(f"this row is {row['status']}, so it is no advice: {row['reason']}")
    forms = _PROGRAM_FORMS if row["backend"] == "program" else _KERNEL_FORMS
    comment = "//" if _is_kernel(row) else "#"
    setting = forms[one_of("form", form, forms)](row)
    return f"{setting}\n{comment} {' '.join(_remark(row).split())}"
