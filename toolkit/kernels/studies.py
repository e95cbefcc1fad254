"""Each study's full sweep: measured here if there is a GPU, and otherwise as recorded on one."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from ..experiment.store import recorded_rows, save
from ..experiment.sweep import sweep
from ..geometry.validate import one_of
from ..runtime.choice import wants_gpu
from ..schema import to_table
from .hash_study import hash_lookups, random_reads
from .openmp import openmp_loop, openmp_reduction, openmp_sweep
from .overhead import overhead
from .reduce_copy import rccl_reduce_copy
from .reduction import reduction
from .scheduler import scheduler
from .scheduler_work import WORK

STUDIES: dict[str, Callable[[], pd.DataFrame]] = {
    "reduction": lambda: sweep(reduction()),
    "openmp": openmp_sweep,
    "openmp-loop": lambda: sweep(openmp_loop()),
    "openmp-reduction": lambda: sweep(openmp_reduction()),
    "rccl": lambda: sweep(rccl_reduce_copy()),
    **{f"scheduler-{work}": partial(lambda work: sweep(scheduler(work)), work) for work in WORK},
    "overhead": lambda: sweep(overhead()),
    "hash": lambda: sweep(hash_lookups()),
    "random-reads": lambda: sweep(random_reads()),
}


def recorded(name: str, device: str = "") -> pd.DataFrame:
    """A study's sweep from `data/sweeps`, for the first GPU whose name contains `device`."""
    rows = recorded_rows(one_of("name", name, STUDIES), device)
    if not rows:
        raise ValueError(
            f"no sweep of {name} is recorded for {device or 'any GPU'}: run `python -m toolkit record` on one"
        )
    return to_table(rows)


def study(name: str) -> pd.DataFrame:
    """A study's sweep, measured on this GPU. With no GPU it is the recorded one, with a column `recorded`."""
    return STUDIES[one_of("name", name, STUDIES)]() if wants_gpu() else recorded(name)


def record(name: str, folder: Path) -> Path:
    """Measure a study, and save it under the GPU's name."""
    if not wants_gpu():
        raise RuntimeError("recording needs a GPU: emulated times say nothing about one")
    table = study(name)
    path = folder / f"{name}.{re.sub(r'[^a-z0-9]+', '-', table['device'].iloc[0].lower())}.jsonl"
    folder.mkdir(parents=True, exist_ok=True)
    save(table, path)
    return path
