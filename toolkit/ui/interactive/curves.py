"""The explorer's chart: a curve through the current point for each knob, and where the blocks ran.

The specification is made once. Each move only makes new rows for it, which is what keeps a slider quick.
"""

from collections.abc import Iterable, Mapping
from math import isnan
from typing import Any

import altair as alt

from ...results.ranking import Objective
from ...results.rows import Row
from ..placement_chart import Rows, caption, placement_parts
from ..style import BEST, CURRENT, FAILED, MEASURED, Layers, label, value_label

_ROLES = {"tried": MEASURED, "current": CURRENT, "best so far": BEST, "failed": FAILED}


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


def explorer_chart(labels: Mapping[str, list[str]], y_title: str, with_placement: bool) -> alt.VConcatChart:
    columns = len(labels) if len(labels) <= 4 else 3
    width = 780 // columns - 65
    curves = [_curve(number, name, values, y_title, width) for number, (name, values) in enumerate(labels.items())]
    parts: list[Any] = [caption(alt.NamedData("origin")), alt.concat(*curves, columns=columns)]
    placement = placement_parts() if with_placement else []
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
