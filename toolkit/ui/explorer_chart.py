"""The explorer's chart: a curve through the current point for each knob, and the grid laid on the CUs.

The specification is made once. Each move only makes new rows for it, which is what keeps a slider quick.
"""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from math import isnan, prod
from typing import Any

import altair as alt

from ..geometry.validate import ceil_div, extent
from ..results.ranking import Objective
from ..results.rows import Row
from .style import BEST, CURRENT, FAILED, MEASURED, MODELLED, Layers, counted, label, value_label

Rows = list[dict[str, Any]]
# A CU's pile of blocks is drawn in at most this many layers.
MOST_LAYERS = 32
_ROLES = {"tried": MEASURED, "current": CURRENT, "best so far": BEST, "failed": FAILED}
_STATES = {"resident": MEASURED, "waiting for a slot": MODELLED}


def _curve(number: int, name: str, labels: list[str], y_title: str, width: int) -> Layers:
    wordy = sum(map(len, labels)) * 6 > width and not labels[0].isdigit() and not labels[-1].isdigit()
    base = alt.Chart(alt.NamedData(f"knob{number}")).encode(
        x=alt.X(
            "x:O",
            title=label(name),
            scale=alt.Scale(domain=labels),
            axis=alt.Axis(labelAngle=-30 if wordy else 0, labelOverlap=not wordy),
        )
    )
    y = alt.Y("y:Q", title=y_title)
    role = alt.Color("role:N", title=None, scale=alt.Scale(domain=list(_ROLES), range=list(_ROLES.values())))
    good = base.transform_filter("datum.y != null")
    size = alt.when(alt.datum.role == "current").then(alt.value(150)).otherwise(alt.value(45))
    return alt.layer(
        alt.Chart(alt.NamedData("best")).mark_rule(color=BEST, strokeDash=[5, 3]).encode(y=y),
        good.mark_line(color=MEASURED).encode(y=y),
        good.mark_circle(opacity=1).encode(y=y, color=role.legend(orient="bottom"), size=size, tooltip="text:N"),
        good.mark_rule(color="currentColor").encode(y=alt.Y("low:Q", title=y_title), y2="high:Q"),
        base.transform_filter("datum.y == null")
        .mark_point(shape="cross", angle=45, filled=True, size=80, color=FAILED)
        .encode(y=alt.value(8), tooltip="text:N"),
    ).properties(width=width, height=170)


def _placement() -> Layers:
    x = alt.X("first:Q", title="CU", scale=alt.Scale(nice=False), axis=alt.Axis(grid=False, tickMinStep=1))
    state = alt.Color("state:N", title=None, scale=alt.Scale(domain=list(_STATES), range=list(_STATES.values())))
    blocks = alt.Chart(alt.NamedData("blocks")).mark_rect(stroke="white", strokeWidth=0.7)
    y = alt.Y("low:Q", title="waves on the CU", axis=alt.Axis(tickMinStep=1))
    return alt.layer(
        blocks.encode(x=x, x2="last:Q", y=y, y2="high:Q", color=state.legend(orient="bottom")),
        alt.Chart(alt.NamedData("edges")).mark_rule(color="white", strokeWidth=0.7).encode(x=x, y=y, y2="high:Q"),
        alt.Chart(alt.NamedData("capacity")).mark_rule(color="currentColor", strokeDash=[2, 2]).encode(y=y),
    ).properties(width=690, height=110)


def _caption(name: str) -> alt.Chart:
    text = alt.Chart(alt.NamedData(name)).mark_text(align="left", fontSize=12, lineBreak="\n", baseline="top")
    return text.encode(text="text:N", x=alt.value(0), y=alt.value(0)).properties(
        height=14, view=alt.ViewBackground(stroke=None)
    )


def explorer_chart(labels: Mapping[str, list[str]], y_title: str, with_placement: bool) -> alt.VConcatChart:
    columns = len(labels) if len(labels) <= 4 else 3
    width = 780 // columns - 65
    curves = [_curve(number, name, values, y_title, width) for number, (name, values) in enumerate(labels.items())]
    parts: list[Any] = [_caption("origin"), alt.concat(*curves, columns=columns)]
    placement: list[Any] = [_caption("placement"), _placement()] if with_placement else []
    return alt.vconcat(*parts, *placement, spacing=8).resolve_scale(color="independent")


def _height(row: Row) -> float | None:
    value = Objective().value(row)
    return None if isnan(value) else value


def curve_data(
    names: list[str], rows: Iterable[tuple[tuple[Any, ...], Row]], current: tuple[Any, ...], best: Row | None
) -> dict[str, Rows]:
    """For each knob, the rows whose other knobs are as they are now."""
    data: dict[str, Rows] = {f"knob{number}": [] for number in range(len(names))}
    for point, row in rows:
        differing = [number for number, (a, b) in enumerate(zip(point, current, strict=True)) if a != b]
        if len(differing) > 1:
            continue
        y = _height(row)
        spread = 0 if y is None or isnan(row["noise"]) else abs(y) * row["noise"]
        role = "best so far" if row is best else "tried"
        mark = {
            "y": y,
            "low": y and y - spread,
            "high": y and y + spread,
            "role": role if differing else "current",
            "text": f"{row['status']}: {row['reason'][:200]}" if y is None else f"{y:.4g} ± {spread:.2g}",
        }
        for number in differing or range(len(names)):
            data[f"knob{number}"].append({"x": value_label(names[number], point[number]), **mark})
    return data | {"best": [{"y": _height(best)}] if best else []}


def placement_data(row: Row | None, hardware_wave_size: int) -> dict[str, Rows]:
    """The blocks dealt out to the CUs in turn, as a pile on each."""
    if row is None or row["blocks"] is None:
        return {"blocks": [], "edges": [], "capacity": [], "placement": []}
    blocks, threads = (prod(extent(name, row[name])) for name in ("blocks", "block_size"))
    cus, held = row["compute_units"], row["resident_blocks_per_cu"]
    waves = ceil_div(threads, hardware_wave_size)
    full, extra = divmod(blocks, cus)
    step = max(ceil_div(full, MOST_LAYERS), 1)
    cuts = sorted({*range(0, full, step), full, *([held] if 0 < held < full else [])})
    layers = [(low, high, cus) for low, high in pairwise(cuts)]
    if extra:
        layers.append((full, full + 1, extra))
    text = f"Modelled: {counted(blocks, 'block')} of {counted(waves, 'wave')} dealt in turn to {cus} CUs"
    if not isnan(held):
        text += f"; {held:g} fit on each (dotted), for {row['occupancy']:.0%} occupancy, limited by {row['limiters']}"
    return {
        "blocks": [
            {"first": 0, "last": last, "low": low * waves, "high": high * waves, "state": list(_STATES)[low >= held]}
            for low, high, last in layers
        ],
        "edges": [{"first": cu, "low": 0, "high": (full + (cu < extra)) * waves} for cu in range(cus + 1)],
        "capacity": [] if isnan(held) else [{"low": held * waves}],
        "placement": [{"text": text}],
    }
