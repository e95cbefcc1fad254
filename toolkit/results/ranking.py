"""The best row of a table, and the setting to paste from it."""

import numpy as np
import pandas as pd

from .rows import cost

# Two runs of one configuration differ by about this much, however steady each is within itself.
LEAST_NOISE = 0.005
# A GPU reports short times in steps, of about twice this on an H100.
LEAST_SPREAD_US = 0.12


def leaders(table: pd.DataFrame) -> pd.DataFrame:
    """The best `ok` row, then those that are tied with it within noise."""
    good = table[table["status"] == "ok"]
    if good.empty:
        reasons = "; ".join(f"{status}: {rows['reason'].iloc[0]}" for status, rows in table.groupby("status"))
        raise ValueError(f"no configuration is ok. {reasons}".strip())
    if (measured := good["backend"] != "emulator").any():
        good = good[measured]
    if good["reference"].nunique() > 1:
        raise ValueError(
            "no reference was given, and these configurations disagree with each other about the answer: "
            "give the workload expect= or check="
        )
    costs = np.array([cost(row) for row in good.to_dict("records")])
    spreads = np.abs(costs) * np.fmax(good["noise"].to_numpy(float), LEAST_NOISE)
    spreads = np.where(good["timer"] == "gated events", np.maximum(spreads, LEAST_SPREAD_US), spreads)
    order = np.argsort(costs, kind="stable")
    return good.iloc[order[costs[order] - costs[order[0]] <= spreads[order] + spreads[order[0]]]]


def best(table: pd.DataFrame) -> pd.Series:
    """The best `ok` row. `tied` counts the others within noise of it, and `note` says what to bear in mind."""
    top = leaders(table)
    row = top.astype(object).iloc[0].copy()
    notes = {
        "emulated: this time says nothing about a GPU": row["backend"] == "emulator",
        row["reason"]: bool(row["reason"]),
        "no reference was given": not row["checked"],
        f"tied within noise with {len(top) - 1} more": len(top) > 1,
        f"{row['wave_mode']} waves: the time includes the imitation": row["wave_mode"] in ("split", "paired"),
    }
    row["tied"], row["note"] = len(top) - 1, "; ".join(note for note, applies in notes.items() if applies)
    return row
