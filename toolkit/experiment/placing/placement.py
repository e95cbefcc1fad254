"""`placement`: a row of a watched kernel, beside one of the kernel as it is."""

import threading
import warnings
from math import prod
from typing import Any, NamedTuple

import pandas as pd

from ...geometry.device import DeviceSpec, has_wgps
from ...geometry.occupancy import Occupancy
from ...geometry.validate import whole
from ...jobs.kernel.describe import residency
from ...jobs.kernel.watched import Watched
from ...jobs.kernel.workload import Workload
from ...results.rows import Knobs, Row, origin_of
from ...worker.data.layout import Array
from ...worker.kernel.watching import BlockLog
from ..loop import run_points
from ..session import RunOptions, Session
from ..sweep import checked_knobs, good_row
from .causes import EMULATED, Facts, cause_of
from .figures import figures_of
from .hardware_ids import cu_columns
from .picture import Picture

# The most that a log takes, on the device and again on the host. A slider's is smaller, to be quick.
MOST_LOG_BYTES, QUICK_LOG_BYTES = 64 * 2**20, 2 * 2**20
# Watching changed the time if by more than this, and beyond the second share the blocks' times are no evidence.
CHANGED_SHARE, CHANGED_US, DOUBTFUL_SHARE = 0.05, 0.5, 0.25


class Placed(NamedTuple):
    """Where one launch's blocks ran."""

    columns: dict[str, Array]
    picture: Picture


def _unit(device: DeviceSpec, cu_mode: bool) -> tuple[str, int]:
    """What a block runs on, and how many of those there are."""
    is_wgp = has_wgps(device.arch) and not cu_mode
    return ("WGP", device.count() // 2) if is_wgp else ("CU", device.count())


def _changes(row: Row, watched_row: Row, fits: list[Occupancy | None], unit: str) -> tuple[str, bool]:
    """What watching changed, and whether that is enough to mislead."""
    changes, (own, watched) = [], (fit and fit.blocks_per_unit for fit in fits)
    if own != watched:
        changes.append(f"the blocks that fit on a {unit} from {own} to {watched}")
    time_us, change_us = row["time_us"], abs(watched_row["time_us"] - row["time_us"])
    if change_us > CHANGED_SHARE * time_us + CHANGED_US:
        changes.append(f"the time from {time_us:,.1f} to {watched_row['time_us']:,.1f} µs")
    misleads = own != watched or change_us > DOUBTFUL_SHARE * time_us + CHANGED_US
    return f"watching changed {', and '.join(changes)}" if changes else "", misleads


class Watcher:
    """Watches one of a workload's launches. Its `session` has no store, as a watched row is no result."""

    def __init__(
        self,
        job: Workload,
        options: RunOptions,
        launch: int = 0,
        most_bytes: int = QUICK_LOG_BYTES,
        stop: threading.Event | None = None,
    ) -> None:
        self._job, self._launch = job, launch
        options = RunOptions(options.timeout, options.cache, client=options.client)
        self.session = Session(Watched(job, launch, most_bytes), options, stop=stop)

    def place(self, knobs: Knobs, row: Row) -> Placed | None:
        """`row` is the kernel's own. None means that the session was stopped. Raises `RuntimeError`."""
        rows: dict[int, Row] = {}
        run_points(self.session, [knobs], rows.__setitem__)
        if rows and rows[0]["status"] != "ok":
            raise RuntimeError(f"when watched, {self._job.title} is {rows[0]['status']}: {rows[0]['reason']}")
        return self._placed(self.session.configs([knobs])[0], row, rows[0]) if rows else None

    def _placed(self, config: Knobs, row: Row, watched_row: Row) -> Placed:
        device, log = self.session.machine.gpu, BlockLog(*watched_row["log"])
        plan = self._job.planner.plan(config, device)
        step, is_emulated = plan.steps[self._launch], row["backend"] == "emulator"
        fits = [
            residency(plan.variant, used, prod(step.block), step.shared_bytes, device)
            for used in watched_row["resources"]
        ]
        unit, unit_count = _unit(device, plan.variant.cu_mode)
        note, misleads = ("", False) if is_emulated else _changes(row, watched_row, fits, unit)
        where = cu_columns(log.place, device, plan.variant.cu_mode)
        figures, fit = figures_of(log, where["cu"], unit_count), fits[0]
        scratch_bytes = watched_row["resources"][0].scratch_bytes or 0
        facts = Facts(prod(step.grid), unit, unit_count, fit, scratch_bytes, doubt=note if misleads else "")
        if len(plan.steps) == 1 and row.get("limit_name"):
            facts = facts._replace(limit=row["limit_name"], limit_share=row["limit_share"])
        cause = EMULATED if is_emulated else cause_of(facts, figures)
        most_waves = fit.waves_per_unit * unit_count if fit else None
        picture = Picture(
            origin=origin_of(row, starts_sentence=True),
            kernel=step.kernel,
            blocks=facts.blocks,
            every=log.every,
            unit=unit,
            span_us=round(figures.span_us, 2),
            waves=figures.waves.round(1).tolist(),
            most_waves=most_waves,
            occupancy=round(float(figures.waves.mean()) / most_waves * fit.fraction, 3) if fit and most_waves else None,
            cu_blocks=figures.blocks.tolist(),
            cu_busy=figures.busy.round(2).tolist(),
            cause=cause.name,
            explanation=cause.sentence,
            note=note,
        )
        times = {"start_us": log.start_us, "end_us": log.end_us, "wave_us": log.wave_us}
        return Placed({"block": log.block, "cu": where.pop("cu"), **times, **where}, picture)


def placement(
    job: Workload, /, launch: int = 0, *, timeout: float | None = None, cache: str = "warm", **knobs: Any
) -> pd.DataFrame:
    """A row for each block of one launch: its number, the `cu` that ran it, and its `start_us` and `end_us`.

    The table's `attrs` give the `cause` of the time with an `explanation`, the mean `occupancy`, the `origin` of the
    figures, and a `note` if watching changed the kernel, which is also a warning. A configuration that is not `ok`
    raises `RuntimeError`.

    Args:
        job: A `Workload`. Its source needs no edit.
        launch: Which of its launches to watch, counted from 0; by default the first.
        timeout: Seconds for the kernel's launches, without compiling; 10 by default.
        cache: `"warm"`, the default, or `"cold"` to flush the GPU's caches first.
        **knobs: One value for each, as for `measure`.

    Example:
        >>> blocks = tk.placement(tk.reduction(1000), blocks=6)
        >>> blocks.block.tolist()
        [0, 1, 2, 3, 4, 5]
    """
    if not isinstance(job, Workload):
        raise TypeError(f"placement adds to a kernel's source, so it needs a tk.Workload, not {type(job).__name__}")
    if whole("launch", launch) >= len(job.planner.launches):
        raise ValueError(
            f"launch={launch}, but {job.title}'s launches are numbered 0 to {len(job.planner.launches) - 1}"
        )
    options, knobs = RunOptions(timeout, cache), checked_knobs(job, knobs)
    session, watcher = Session(job, options), Watcher(job, options, launch, MOST_LOG_BYTES)
    watcher.session.compile_ahead(*session.configs([knobs]))
    placed = watcher.place(knobs, good_row(session, knobs))
    assert placed
    if placed.picture.note:
        warnings.warn(placed.picture.note, stacklevel=2)
    table = pd.DataFrame(placed.columns)
    table.attrs = placed.picture._asdict() | {"logged": len(table)}
    return table
