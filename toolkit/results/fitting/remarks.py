"""What is said of a fitted rule: its settings in words, where its times came from, and what to bear in mind."""

import numpy as np
import pandas as pd

from ..problems import separating_columns
from ..rows import GRID_KNOBS, IMITATED_WAVE_MODES, Knobs, origin_of, spelled
from .branches import Branch
from .cases import Cases


def covers(setting: Knobs) -> bool:
    """Whether it leaves the grid to cover the problem."""
    grids = [setting[name] for name in GRID_KNOBS if name in setting]
    return bool(grids) and all(grid is None for grid in grids)


def setting_text(setting: Knobs) -> str:
    given = spelled({name: value for name, value in setting.items() if value is not None})
    grid = "a covering grid" if covers(setting) else ""
    return ", ".join(filter(None, [given, grid])) or "nothing set"


def is_emulated(rows: pd.DataFrame) -> bool:
    return bool((rows["backend"] == "emulator").any())


def origin(rows: pd.DataFrame) -> str:
    kinds = rows.filter(["backend", "device", "recorded"]).drop_duplicates().to_dict("records")
    origins = dict.fromkeys(origin_of(kind, starts_sentence=True) for kind in kinds)
    return ". ".join(origins) + (", which says nothing about a GPU" if is_emulated(rows) else "")


def shortfalls(cases: Cases, losses: pd.DataFrame, tolerance: float) -> list[str]:
    """Where a rule is not known to be near the best, and what would help."""
    notes = []
    is_measured = losses["status"] == "ok"
    if unmeasured := np.count_nonzero(~is_measured):
        notes.append(f"its pick was not measured on {unmeasured} of the problems, each counted as losing 100% or more")
    if far := np.count_nonzero(losses.loc[is_measured, "loss_beyond_noise"] > tolerance):
        notes.append(f"on {far} of the problems it is more than {tolerance * 100:g}% from the best, beyond noise")
    winners = cases.best["setting"].unique()
    has_gaps = cases.cells["setting"].isin(winners).sum() < len(winners) * len(losses)
    if notes and has_gaps:
        notes.append("some winners were not tried on every problem: add tk.sweep(job, rule.untried()) and fit again")
    return notes


def cautions(rows: pd.DataFrame, branches: list[Branch]) -> list[str]:
    good = rows[rows["status"] == "ok"]
    waves = good.reindex(columns=["wave_size", "wave_mode"])
    imitated_sizes = set(waves.loc[waves["wave_mode"].isin(IMITATED_WAVE_MODES), "wave_size"].unique())
    picks_imitation = any(branch.setting.get("wave_size") in imitated_sizes for branch in branches)
    versions = good.filter(["workload", "device", "version_id"])
    notes = {
        "no reference was given": "checked" in good and not good["checked"].fillna(False).all(),
        "it picks imitated waves, whose times include the imitation": picks_imitation,
        "the source or its check differs between problems": "version_id" in separating_columns(versions),
    }
    return [note for note, applies in notes.items() if applies]
