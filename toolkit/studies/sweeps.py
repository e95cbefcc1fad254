"""Each study's full sweep: measured here if there is a GPU, and otherwise as recorded on one."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from ..experiment.placing.picture import Picture, save_pictures
from ..experiment.placing.placement import Watcher
from ..experiment.session import RunOptions
from ..experiment.sweep import sweep
from ..geometry.validate import one_of
from ..results.ranking import knobs_of
from ..results.rows import Knobs, to_table
from ..results.store import file_label, recorded_rows, save
from ..runtime.choice import wants_gpu
from .registry import EXHIBITS, STUDIES
from .study import Exhibit

_FINE_US = 0.04  # finer than usual, so that every point of a curve is sampled in full
_PLACED = ("reduction", "scheduler-uneven")  # the sweeps of the tour, whose placements are recorded too


def _whole_sweep(exhibit: Exhibit) -> pd.DataFrame:
    return sweep(exhibit.make(), precision_us=_FINE_US)


SWEEPS: dict[str, Callable[[], pd.DataFrame]] = {
    **{exhibit.name: partial(_whole_sweep, exhibit) for exhibit in EXHIBITS if exhibit.is_recorded},
    **{name: run for each in STUDIES for name, run in each.sweeps.items()},
}


def recorded(name: str, device: str = "") -> pd.DataFrame:
    """A study's sweep, as it was recorded on a GPU and shipped in `data/sweeps`.

    Args:
        name: The sweep, such as `"reduction"`, `"openmp"` or `"rccl"`. docs/studies.md lists them.
        device: Part of a GPU's name. By default, the first that has a recording.

    Example:
        >>> tk.recorded("reduction", "H100").device[0]
        'NVIDIA H100 80GB HBM3'
    """
    rows = recorded_rows(one_of("name", name, SWEEPS), device)
    if not rows:
        raise ValueError(
            f"no sweep of {name} is recorded for {device or 'any GPU'}: run `python -m toolkit record` on one"
        )
    return to_table(rows)


def study(name: str) -> pd.DataFrame:
    """A study's sweep, measured on this GPU. With no GPU it is the recorded one, with a column `recorded`.

    Args:
        name: The sweep, as for `recorded`.
    """
    one_of("name", name, SWEEPS)
    return SWEEPS[name]() if wants_gpu() else recorded(name)


def _pictures(name: str, table: pd.DataFrame) -> Iterator[tuple[Knobs, Picture]]:
    watcher = Watcher(next(exhibit for exhibit in EXHIBITS if exhibit.name == name).make(), RunOptions())
    for row in table[table["status"] == "ok"].to_dict("records"):
        knobs = knobs_of(row)
        if placed := watcher.place(knobs, row):
            yield knobs, placed.picture


def record(name: str, folder: Path) -> Path:
    """Measure a study, and save it under the GPU's name."""
    if not wants_gpu():
        raise RuntimeError("recording needs a GPU: emulated times say nothing about one")
    table = study(name)
    device = file_label(table["device"].iloc[0])
    path = folder / f"{name}.{device}.jsonl"
    folder.mkdir(parents=True, exist_ok=True)
    save(table, path)
    if name in _PLACED:
        save_pictures(_pictures(name, table), folder, name, device)
    return path
