"""What a sweep shows while it runs, and what it keeps if it is interrupted."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm

from ..jobs.job import Job
from ..results.ranking import Objective, knobs_of, ranked
from ..results.rows import Row, origin_of, spelled
from .loop import Finished

# A progress bar appears once a sweep has run this long.
PROGRESS_AFTER_S = 2


def _is_logged() -> bool:
    """Whether a bar would only litter a file. A notebook's stderr is no terminal either."""
    return "ipykernel" not in sys.modules and not sys.stderr.isatty()


def _best_so_far(row: Row, by: Objective) -> str:
    column = by.column_for(row)
    amount = f"{by.value(row):.4g} µs" if column == "time_us" else f"{column} {by.value(row):.4g}"
    return f"best so far {amount} ({origin_of(row)}) at {spelled(knobs_of(row))}"


@contextmanager
def collecting(job: Job, rows: dict[int, Row], total: int | None, by: Objective) -> Iterator[Finished]:
    """Gives what adds a row to `rows`. An interrupt becomes a warning, so that the finished rows are returned."""
    best: dict[str, Row] = {}  # for each problem
    with tqdm(
        total=total, desc=job.title, unit="row", delay=PROGRESS_AFTER_S, leave=False, disable=_is_logged()
    ) as progress:

        def finished(number: int, row: Row) -> None:
            rows[number], problem = row, row["problem_id"]
            rivals = [best.get(problem, row), row]
            if (order := ranked(rivals, by)) and rivals[order[0]] is row:
                best[problem] = row
                progress.set_postfix_str(_best_so_far(row, by), refresh=False)
            progress.update()

        try:
            yield finished
        except KeyboardInterrupt:
            out_of = f" of {total}" if total else ""
            warnings.warn(f"interrupted: the table holds the {len(rows)}{out_of} rows that finished", stacklevel=4)
