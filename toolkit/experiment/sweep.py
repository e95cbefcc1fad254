"""`measure`, `sweep` and `tune`."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from ..geometry.validate import whole
from ..jobs.job import Job
from ..jobs.knobs import plain
from ..schema import Row, cost, to_table
from .session import Session, split_options
from .space import points_of

# A progress bar appears once a sweep has run this long.
PROGRESS_AFTER_S = 2


def _checked(job: Job, knobs: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in knobs.items():
        if isinstance(value, list | range):
            raise TypeError(f"{name}={value!r} is several values: use tk.sweep, or a tuple for a 2-D or 3-D shape")
        job.check_knob(name, plain(value))
    return {name: plain(value) for name, value in knobs.items()}


@contextmanager
def _collecting(job: Job, rows: dict[int, Row], total: int) -> Iterator[Callable[[int, Row], None]]:
    """Shows progress, and turns an interrupt into a warning so that the finished rows are returned."""
    with tqdm(total=total, desc=job.title, unit="row", delay=PROGRESS_AFTER_S, leave=False) as progress:

        def finished(index: int, row: Row) -> None:
            rows[index] = row
            progress.update()

        try:
            yield finished
        except KeyboardInterrupt:
            warnings.warn(f"interrupted: the table holds the {len(rows)} of {total} rows that finished", stacklevel=4)


def _start(job: Job, keywords: dict[str, Any]) -> tuple[Session, dict[str, Any], dict[int, Row]]:
    options, knobs = split_options(keywords)
    return Session(job, **options), knobs, {}


def measure(job: Job, /, **knobs: Any) -> pd.Series:
    """Check and time one configuration. Knobs left out take their defaults. It takes `sweep`'s options."""
    session, knobs, rows = _start(job, knobs)
    session.run([_checked(job, knobs)], rows.__setitem__)
    return pd.Series(rows[0], dtype=object)


def run(job: Job, /, *, timeout: float | None = None, **knobs: Any) -> tuple[pd.Series, dict[str, Any]]:
    """`measure`'s row, and as NumPy arrays what the last launch left. A row that is not `ok` raises."""
    session, rows = Session(job, timeout), dict[int, Row]()
    session.settings = replace(session.settings, fetch=True)
    session.run([_checked(job, knobs)], rows.__setitem__)
    if rows[0]["status"] != "ok":
        raise RuntimeError(f"{job.title} is {rows[0]['status']}: {rows[0]['reason']}")
    arrays = rows[0].pop("arrays", {})
    return pd.Series(rows[0], dtype=object), arrays


def sweep(job: Job, points: Iterable[Mapping[str, Any]] | None = None, /, **knobs: Any) -> pd.DataFrame:
    """A row for every combination of `knobs`, or with none given, of the job's own.

    `points` lists configurations one by one, each combined with `knobs`. These keywords are options:

    - `timeout`: seconds for a launch (default 10) or for a program's run (default 60).
    - `cache`: `"warm"`, or `"cold"` to flush the caches before each sample.
    - `precision_us`: the standard error to sample down to (default 0.05, which is 1% above 5 µs).
    - `store`: a file that each row is saved in as it finishes, and whose rows are reused.
    - `client`: a Dask client to run the rows on.
    """
    session, knobs, rows = _start(job, knobs)
    combinations = points_of(job, knobs) if knobs or points is None else [{}]
    listed = [{}] if points is None else [_checked(job, point) for point in points]
    with _collecting(job, rows, len(listed) * len(combinations)) as finished:
        session.run([point | more for point in listed for more in combinations], finished)
    return to_table(rows[index] for index in sorted(rows))


def tune(job: Job, /, budget: int = 50, *, seed: int = 0, **knobs: Any) -> pd.DataFrame:
    """Like `sweep`, but it measures only `budget` configurations, chosen by `search`, and lists them in order.

    Configurations that break a constraint cost none of the budget.
    """
    from .search import search  # SciPy is slow to import

    budget = whole("budget", budget, 1)
    session, knobs, rows = _start(job, knobs)
    points = points_of(job, knobs)
    if job.constraints:
        machine = session.machine
        points = [point for point in points if not job.unmet_constraint(job.with_defaults(point, machine), machine)]
    if not points:
        raise ValueError("no configuration meets the constraints")
    with _collecting(job, rows, min(budget, len(points))) as finished:

        def evaluate(point: dict[str, Any]) -> float:
            session.run([point], lambda _, row: finished(len(rows), row))
            return cost(rows[len(rows) - 1])

        search(pd.DataFrame(points, dtype=object), evaluate, budget=budget, seed=seed)
    return to_table(rows.values())
