"""When each worker of a traced run was in each region."""

import altair as alt
import numpy as np
import pandas as pd

from ...experiment.region_trace import RegionTrace
from ...geometry.validate import whole
from ...results.ranking import knobs_of
from ..style import (
    CURRENT,
    FAILED,
    MEASURED,
    MODELLED,
    SERIES,
    counted,
    label,
    provenance_of,
    setting_text,
    value_label,
    wrapped,
)
from .tables import WIDTH

MOST_BARS = 4000  # beyond which zooming is no longer smooth
NOT_RECORDED = "not recorded"
_LEAST_WORKERS = 8  # rather than show fewer, a timeline ends early
_LEAST_LANE_PX, _USUAL_HEIGHT_PX, _TALLEST_ROW_PX = 5, 280, 54
_BUILT_IN_COLOURS = {"task": MEASURED, "wait": MODELLED, "lock held": CURRENT, NOT_RECORDED: FAILED}
_OTHER_COLOURS = [colour for colour in SERIES if colour not in _BUILT_IN_COLOURS.values()]
_HOW_TO_READ = "Bars alternate in shade, and are at least a pixel wide. Scroll to zoom, and double-click to reset."


def _bars(trace: RegionTrace) -> pd.DataFrame:
    """A bar for each region but a worker's whole life, and one for the rest of each row that was cut short."""
    regions = trace.regions.assign(end_us=trace.regions["start_us"] + trace.regions["duration_us"])
    last_us = regions.groupby("worker")["end_us"].max()
    cut = last_us[trace.dropped_by_worker[last_us.index] > 0]
    end_us = 1.02 * last_us.max()  # so that the row which lasted longest is marked too
    gaps = cut.rename("start_us").reset_index().assign(region=NOT_RECORDED, end_us=end_us)
    bars = pd.concat([regions[regions["region"] != "worker"], gaps], ignore_index=True)
    return bars[["worker", "region", "start_us", "end_us"]]


def _busy_workers(bars: pd.DataFrame) -> np.ndarray:
    return np.unique(bars.loc[bars["region"] != "wait", "worker"])


def _workers_to_show(bars: pd.DataFrame, everyone: int, most: int) -> np.ndarray:
    """As many as can be shown whole, evenly spaced. If not all fit, those that only waited are the first to go."""
    bar_counts, busy = np.bincount(bars["worker"], minlength=everyone), _busy_workers(bars)
    pool = busy if everyone > most and len(busy) else np.arange(everyone)
    for count in range(min(most, len(pool)), 0, -1):
        chosen = pool[np.arange(count) * len(pool) // count]
        if count <= _LEAST_WORKERS or bar_counts[chosen].sum() <= MOST_BARS:
            break
    return chosen


def _launch(row: pd.Series) -> str:
    knobs = knobs_of(row) if "knob_names" in row else {}
    words = [setting_text({name: value for name, value in knobs.items() if "TRACE" not in name})]
    if pd.notna(row.get("blocks")):
        words.insert(0, f"{value_label('blocks', row['blocks'])} blocks of {row['block_size']} threads")
    return ", ".join(filter(None, words))


def _left_out(trace: RegionTrace, shown: pd.DataFrame, ends_early: bool) -> list[str]:
    notes = []
    if ends_early:
        notes.append(f"Only the first {shown['start_us'].max():,.0f} µs, as a chart holds {MOST_BARS} bars")
    if trace.dropped:
        cut = counted(int(np.count_nonzero(trace.dropped_by_worker)), "worker")
        notes.append(f"Full buffers dropped {trace.dropped:,} records of {cut}: trace with a larger capacity=")
    return notes


def _colours(names: pd.Series) -> dict[str, str]:
    """The built-in regions have the same colours in every timeline."""
    present = set(names)
    built_in = {name: colour for name, colour in _BUILT_IN_COLOURS.items() if name in present}
    return built_in | dict(zip(sorted(present - set(built_in)), _OTHER_COLOURS * 3, strict=False))


def timeline(recording: RegionTrace, workers: int = 24) -> alt.Chart:
    """A chart of when some workers were in each region. Scrolling over it zooms.

    Each kind of region has a lane of its own, so that short ones show beside long ones. It holds 4000 bars: with more,
    it shows as few as 8 workers, and then only their start. A row that a full buffer cut short ends in a red bar.

    Args:
        recording: What `tk.trace` returned.
        workers: The most workers to show, evenly spaced among those that did more than wait; 24 by default.

    Example:
        >>> chart = tk.timeline(tk.trace(tk.scheduler(n=100), vcores_per_wgp=1))
    """
    bars = _bars(recording)
    everyone = len(recording.dropped_by_worker)
    chosen = _workers_to_show(bars, everyone, whole("workers", workers, 1))
    theirs = bars[bars["worker"].isin(chosen)]
    shown = theirs.nsmallest(MOST_BARS, "start_us")
    # Two shades in turn tell neighbours apart, where a line between them would hide a short bar.
    data = shown.assign(is_pale=shown.groupby(["worker", "region"]).cumcount() % 2 == 1)
    colours = _colours(data["region"])
    row_px = max(_LEAST_LANE_PX * (len(colours) + 1), min(_USUAL_HEIGHT_PX // len(chosen), _TALLEST_ROW_PX))
    census = f"{len(chosen)} of {counted(everyone, 'worker')}"
    if idle := everyone - len(_busy_workers(bars)):
        census += f"; {idle} recorded no work"
    left_out = _left_out(recording, shown, ends_early=len(shown) < len(theirs))
    notes = wrapped(*provenance_of([recording.row]), _launch(recording.row), census, *left_out, _HOW_TO_READ)
    colour_scale = alt.Scale(domain=list(colours), range=list(colours.values()))
    opacity = alt.when(alt.datum.is_pale).then(alt.value(0.6)).otherwise(alt.value(1))
    return (
        alt.Chart(data, title=alt.Title("Timeline of samples" if recording.sampled else "Timeline", subtitle=notes))
        .transform_calculate(duration_us="datum.end_us - datum.start_us")
        .mark_rect(strokeWidth=1, clip=True, aria=False)
        .encode(
            alt.X("start_us:Q", title=label("time_us")).scale(nice=False, zero=True).axis(tickCount=8),
            alt.X2("end_us:Q"),
            alt.Y("worker:O").scale(domain=chosen.tolist(), paddingInner=0.2).axis(labelOverlap=True),
            alt.YOffset("region:N").scale(domain=list(colours), paddingInner=0.2),
            alt.Fill("region:N", scale=colour_scale),
            alt.Stroke("region:N", scale=colour_scale),  # which is what keeps the shortest bar a pixel wide
            opacity=opacity,
            tooltip=[
                "worker:O",
                "region:N",
                alt.Tooltip("start_us:Q", title="start (µs)", format=",.3f"),
                alt.Tooltip("duration_us:Q", title="duration (µs)", format=",.3f"),
            ],
        )
        .add_params(alt.selection_interval("zoom", bind="scales", encodings=["x"]))
        .properties(width=WIDTH + 80, height=row_px * len(chosen))
    )
