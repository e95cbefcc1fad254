"""The best setting, as text to paste."""

import shlex
from math import prod

import pandas as pd

from ..geometry.hipthreads import VARIABLE as VCORES_VARIABLE
from ..geometry.validate import extent, one_of
from .ranking import best
from .rows import names_in


def advice(results: pd.DataFrame | pd.Series, form: str = "launch") -> str:
    """The best setting as text to paste, then a comment on where it was measured.

    `form` is `launch` (a kernel launch, or a program's command), `openmp` (clauses for a kernel's grid),
    or, for a program, `env` or `cmake`.
    """
    row = best(results) if isinstance(results, pd.DataFrame) else results
    if row["backend"] == "emulator":
        raise ValueError("these times are emulated and say nothing about a GPU: run the sweep on one for advice")
    if row["status"] != "ok":
        raise ValueError(f"this row is {row['status']}, so it is no advice: {row['reason']}")
    program = row["backend"] == "program"
    one_of("form", form, ("launch", "env", "cmake") if program else ("launch", "openmp"))
    variables = {name: row[name] for name in names_in([row["knob_names"]])}
    if form == "launch":
        if pd.isna(setting := row["launch"]):
            raise ValueError("this row does not record its launch")
    elif form == "openmp":
        blocks, threads = (prod(extent(name, row[name])) for name in ("blocks", "block_size"))
        setting = f"num_teams({blocks}) thread_limit({threads})"
    elif form == "env":
        setting = "; ".join(
            f"unset {name}"
            if pd.isna(value)
            else f"export {name}={shlex.quote(str(+value if isinstance(value, bool) else value))}"
            for name, value in variables.items()
        )
    elif pd.isna(vcores := variables.get(VCORES_VARIABLE)):
        raise ValueError(f"only {VCORES_VARIABLE} has a CMake flag, and this row does not set it")
    else:
        setting = f"-DHIPTHREADS_DEFAULT_VCORES_PER_WGP={shlex.quote(str(vcores))}"
    remark = "; ".join(filter(None, [f"measured on {row['device']}", row.get("note")]))
    return f"{setting}\n{'#' if program else '//'} {' '.join(remark.split())}"
