"""`measure`, `run`, `sweep` and `tune`."""

import time
from collections.abc import Iterable, Mapping
from math import inf
from typing import Any

import pandas as pd

from ..geometry.validate import amount, whole
from ..jobs.job import Job
from ..paths import FilePath
from ..results.ranking import Objective
from ..results.rows import Knobs, Row, plain, to_table
from ..worker.measuring.observers import WrittenArrays
from ..worker.sampling import PRECISION_US
from .finals import hold_finals, is_race, plan_first_pass
from .loop import run_all, run_points
from .progress import collecting
from .searching.tuning import Tuning
from .session import RunOptions, Session, refuse_as_knobs
from .space import allowed_points, by_problem, points_of

USUAL_BUDGET = 50


def checked_knobs(job: Job, knobs: Mapping[str, Any]) -> Knobs:
    """Knobs with one value each."""
    for name, value in knobs.items():
        if isinstance(value, list | range):
            raise TypeError(f"{name}={value!r} is several values: use tk.sweep, or a tuple for a 2-D or 3-D shape")
        job.check_knob(name, plain(value))
    return {name: plain(value) for name, value in knobs.items()}


def _one_row(session: Session, knobs: Mapping[str, Any]) -> Row:
    rows: dict[int, Row] = {}
    run_points(session, [checked_knobs(session.job, knobs)], rows.__setitem__)
    return rows[0]


def good_row(session: Session, knobs: Mapping[str, Any]) -> Row:
    """One configuration's, for a caller that can do nothing with a failure. Raises `RuntimeError`."""
    row = _one_row(session, knobs)
    if row["status"] != "ok":
        raise RuntimeError(f"{session.job.title} is {row['status']}: {row['reason']}")
    return row


def measure(
    job: Job,
    /,
    *,
    timeout: float | None = None,
    cache: str = "warm",
    precision_us: float = PRECISION_US,
    store: FilePath | None = None,
    client: Any = None,
    energy: bool = False,
    **knobs: Any,
) -> pd.Series:
    """Check and time one configuration, and give its row.

    Args:
        job: A `Workload`, a `Function` or a `Program`.
        timeout: Seconds for a kernel's launches, without compiling (10 by default), or for a call or a run (60).
        cache: `"warm"`, the default, or `"cold"` to flush the GPU's caches before each sample.
        precision_us: The standard error to sample down to; 0.05 by default, which above 5 µs means 1%.
        store: A file that each row is saved in as it finishes, and whose rows are reused.
        client: A Dask client to run on.
        energy: Whether to add `joules`, `watts` and the clocks, which takes 1 to 3 s a row; False by default.
        **knobs: One value for each, such as `block_size=256`. Those left out take their defaults.

    Example:
        >>> tk.measure(tk.reduction(1000), blocks_per_cu=2).status
        'ok'
    """
    session = Session(job, RunOptions(timeout, cache, precision_us, store, client, energy))
    return pd.Series(_one_row(session, knobs), dtype=object)


def run(job: Job, /, *, timeout: float | None = None, **knobs: Any) -> tuple[pd.Series, dict[str, Any]]:
    """`measure`'s row, and as NumPy arrays what the last launch left. A row that is not `ok` raises `RuntimeError`.

    Args:
        job: A `Workload`, a `Function` or a `Program`.
        timeout: Seconds for a launch (10 by default), or for a function's call or a program's run (60).
        **knobs: One value for each. Those left out take their defaults.

    Example:
        >>> row, arrays = tk.run(tk.reduction(1000))
        >>> arrays["total"].shape
        (1,)
    """
    row = good_row(Session(job, RunOptions(timeout), (WrittenArrays(),)), knobs)
    arrays = row.pop("arrays", {})
    return pd.Series(row, dtype=object), arrays


def sweep(
    job: Job,
    points: Iterable[Mapping[str, Any]] | None = None,
    /,
    *,
    timeout: float | None = None,
    cache: str = "warm",
    precision_us: float = PRECISION_US,
    store: FilePath | None = None,
    client: Any = None,
    energy: bool = False,
    **knobs: Any,
) -> pd.DataFrame:
    """A row for every combination of `knobs`, or with none given, of the job's own.

    An interrupt returns the rows that have finished, with a warning.

    Args:
        job: A `Workload`, a `Function` or a `Program`.
        points: Configurations listed one by one, each of which is combined with `knobs`.
        timeout: Seconds for a kernel's launches, without compiling (10 by default), or for a call or a run (60).
        cache: `"warm"`, the default, or `"cold"` to flush the GPU's caches before each sample.
        precision_us: The standard error to sample the leaders down to; 0.05 by default, which above 5 µs means 1%.
            With a smaller one, every row is sampled down to it.
        store: A file that each row is saved in as it finishes, and whose rows are reused.
        client: A Dask client to run on.
        energy: Whether to add `joules`, `watts` and the clocks, which takes 1 to 3 s a row; False by default.
        **knobs: A list of values for each, or one value, or `...` for the declared values.

    Example:
        >>> len(tk.sweep(tk.reduction(1000), blocks_per_cu=[1, 2], block_size=[64, 128]))
        4
    """
    session = Session(job, RunOptions(timeout, cache, precision_us, store, client, energy))
    if isinstance(points, Mapping):
        raise TypeError("give each knob's values by keyword, as in sweep(job, **knobs), or else a list of dicts")
    listed = [{}] if points is None else [checked_knobs(job, point) for point in points]
    has_only_points = points is not None and not knobs
    combinations = [{}] if has_only_points else points_of(job, knobs, None if points else session.machine)
    rows: dict[int, Row] = {}
    with collecting(job, rows, len(listed) * len(combinations), Objective()) as finished:
        configs = session.configs(point | more for point in listed for more in combinations)
        if is_race(session):
            plan_first_pass(session, configs)
        measured = run_all(session, configs, finished)
        if is_race(session):
            hold_finals(session, dict(enumerate(configs)), rows, measured)
    return to_table(rows[index] for index in sorted(rows))


def tune(
    job: Job,
    /,
    budget: int | None = None,
    *,
    seconds: float | None = None,
    seed: int | None = None,
    objective: str | None = None,
    goal: str | None = None,
    timeout: float | None = None,
    cache: str = "warm",
    precision_us: float = PRECISION_US,
    store: FilePath | None = None,
    client: Any = None,
    energy: bool = False,
    **knobs: Any,
) -> pd.DataFrame:
    """Like `sweep`, but it measures only some configurations, chosen by `search`, and lists them in order.

    Args:
        job: A `Workload`, a `Function` or a `Program`.
        budget: How many to measure; 50 by default, or with `seconds` no limit. Those that break a constraint cost none
            of it. Each problem is searched by itself, with an equal share, starting from its neighbours' best.
        seconds: How long to take. Each problem gets at least one row, however long that takes.
        seed: For the search's random choices; 0 by default.
        objective: The column to improve, as for `best`, which must then be given it too.
        goal: `"min"` or `"max"`, as for `best`.
        timeout: Seconds for a kernel's launches, without compiling (10 by default), or for a call or a run (60).
        cache: `"warm"`, the default, or `"cold"` to flush the GPU's caches before each sample.
        precision_us: The standard error to sample the leaders down to; 0.05 by default, which above 5 µs means 1%.
            With a smaller one, every row is sampled down to it.
        store: A file that each row is saved in as it finishes, and whose rows are reused.
        client: A Dask client to run on.
        energy: Whether to add `joules`, `watts` and the clocks, which takes 1 to 3 s a row; False by default.
        **knobs: A list of values for each, or one value, or `...` for the declared values.

    Example:
        >>> len(tk.tune(tk.reduction(1000), budget=5))
        5
    """
    start = time.monotonic()
    session = Session(job, RunOptions(timeout, cache, precision_us, store, client, energy))
    own_options = {"budget": budget, "seconds": seconds, "seed": seed, "objective": objective}
    refuse_as_knobs(job, [name for name, given in own_options.items() if given is not None])
    deadline = inf if seconds is None else start + amount("seconds", seconds, may_be_zero=False)
    most_rows = whole("budget", budget, 1) if budget is not None else inf if seconds else USUAL_BUDGET
    seed, by = whole("seed", seed or 0), Objective(objective, goal)
    points = allowed_points(job, knobs, session.machine)
    problems = by_problem(job, points, session.machine)
    if most_rows < len(problems):
        raise ValueError(
            f"budget={most_rows} cannot cover {len(problems)} problems: raise it, or name the knobs to tune"
        )
    rows: dict[int, Row] = {}
    with collecting(job, rows, None if seconds else int(min(most_rows, len(points))), by) as finished:
        Tuning(session, by, seed, rows, finished).run(problems, most_rows, deadline)
    return to_table(rows[number] for number in sorted(rows))
