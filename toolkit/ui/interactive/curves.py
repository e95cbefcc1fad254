"""The explorer's chart: a curve through the current point for each knob, and where the blocks ran.

Each move only makes new rows for it, which is what keeps a slider quick. A typed number changes the specification too,
so that is plain Vega-Lite: Altair takes a third of a second to build it.
"""

from collections.abc import Iterator, Mapping
from math import ceil, isnan
from typing import Any

from ...results.ranking import Objective
from ...results.rows import Row
from ..charts.placement import SHORT_NUMBERS, Rows, Spec, caption, layer, placement_parts, quantity
from ..style import BEST, CURRENT, FAILED, MEASURED, MODELLED, label, value_label

# A value for each of an explorer's knobs, in their order.
Point = tuple[Any, ...]

_CROSS = "M-1,-0.7L-0.7,-1L0,-0.3L0.7,-1L1,-0.7L0.3,0L1,0.7L0.7,1L0,0.3L-0.7,1L-1,0.7L-0.3,0Z"
_EMULATED_RUN, _FAILED_RUN = "your run (emulated, so no time)", "failed (no time)"
# Each kind of mark's colour and shape.
_OWN_ROLES = {
    "tried": (MEASURED, "circle"),
    "current": (CURRENT, "circle"),
    "best so far": (BEST, "circle"),
    _FAILED_RUN: (FAILED, _CROSS),
}
_RECORDED_ROLES = {
    "recorded": (MODELLED, "diamond"),
    "recorded at this setting": (CURRENT, "diamond"),
    "best recorded": (BEST, "diamond"),
    _EMULATED_RUN: (MEASURED, "circle"),
    _FAILED_RUN: (FAILED, _CROSS),
}
_WIDTH_PX, _Y_AXIS_PX, _LETTER_PX, _SLANTED_LABEL_PX = 750, 70, 6, 12
_LANE_PX = -11  # above the frame, where no mark can be read as a time


def _x_axis(labels: list[str], width_px: int) -> Spec:
    """Labels slant if they would touch, and are thinned if they still would."""
    step_px = width_px / len(labels)
    if (max(map(len, labels)) + 1) * _LETTER_PX <= step_px:
        return {"labelAngle": 0}
    every = ceil(_SLANTED_LABEL_PX / step_px)
    return {"labelAngle": -60, "labelLimit": 110, "labelOverlap": False, "values": labels[::every]}


def _only(condition: str, marks: Spec) -> Spec:
    return marks | {"transform": [{"filter": condition}]}


def _curve(
    number: int, name: str, labels: list[str], y_title: str, width_px: int, is_recorded: bool, has_best: bool
) -> Spec:
    x = {"field": "x", "type": "ordinal", "title": label(name), "scale": {"domain": labels}}
    x["axis"] = _x_axis(labels, width_px)
    y = quantity("y", title=y_title, axis={"labelExpr": SHORT_NUMBERS})
    roles = _RECORDED_ROLES if is_recorded else _OWN_ROLES
    colours, shapes = zip(*roles.values(), strict=True)
    role = {"field": "role", "type": "nominal", "legend": {"orient": "bottom", "title": None}}
    by_role = {
        "color": role | {"scale": {"domain": list(roles), "range": colours}},
        "shape": role | {"scale": {"domain": list(roles), "range": shapes}},
        "size": {"condition": {"test": "datum.is_current", "value": 150}, "value": 55},
        "tooltip": {"field": "text", "type": "nominal"},
    }
    rows, point = f"knob{number}", {"type": "point", "filled": True, "opacity": 1}
    current = layer("current", {"type": "rule", "color": CURRENT, "opacity": 0.25, "strokeWidth": 8}, x=x)
    best = layer("best", {"type": "rule", "color": BEST, "strokeDash": [5, 3]}, y=y)
    line = layer(rows, {"type": "line", "color": colours[0]}, x=x, y=y)
    points = layer(rows, point, x=x, y=y, **by_role)
    ends = {"y": quantity("low", title=y_title), "y2": {"field": "high"}}
    spreads = layer(rows, {"type": "rule", "color": "currentColor"}, x=x, **ends)
    lane = layer(f"runs{number}" if is_recorded else rows, point, x=x, y={"value": _LANE_PX}, **by_role)
    layers = [
        _only(f"datum.knob == {number}", current),
        _only("true" if has_best else "false", best),  # not left out, as the page updates only tables that are used
        *(_only("datum.y != null", timed) for timed in (line, points, spreads)),
        _only("datum.y == null", lane),
    ]
    return {"layer": layers, "width": width_px, "height": 160}


def explorer_chart(
    labels: Mapping[str, list[str]], problem: list[str], y_title: str, is_recorded: bool, unit: str | None
) -> Spec:
    """The best time is not ruled along the knobs of `problem`, whose other values are no rivals of it.

    `unit` is what the blocks run on, for the lower picture. With None there is none.
    """
    columns = 2 if len(labels) == 4 else min(len(labels), 3)
    width_px = _WIDTH_PX // columns - _Y_AXIS_PX
    curves = [
        _curve(number, name, values, y_title, width_px, is_recorded, has_best=name not in problem)
        for number, (name, values) in enumerate(labels.items())
    ]
    placement = placement_parts(unit) if unit else []
    return {
        "vconcat": [caption("origin"), {"concat": curves, "columns": columns}, *placement],
        "spacing": 8,
        "resolve": {"scale": {"color": "independent", "shape": "independent"}},
    }


def _on_curves(names: list[str], rows: Mapping[Point, Row], current: Point) -> Iterator[tuple[int, Row, Row]]:
    """The rows whose other knobs are as they are now, each with a curve's number and the start of its mark."""
    for point, row in rows.items():
        differing = [number for number, (a, b) in enumerate(zip(point, current, strict=True)) if a != b]
        if len(differing) <= 1:
            for number in differing or range(len(names)):
                yield number, row, {"x": value_label(names[number], point[number]), "is_current": not differing}


def _failed(row: Row) -> Row:
    return {"y": None, "role": _FAILED_RUN, "text": f"{row['status']}: {row['reason'][:200]}"}


def curve_data(names: list[str], rows: Mapping[Point, Row], current: Point, best: Row | None) -> dict[str, Rows]:
    data: dict[str, Rows] = {f"knob{number}": [] for number in range(len(names))}
    for number, row, mark in _on_curves(names, rows, current):
        y = Objective().value(row)
        if isnan(y):
            mark |= _failed(row)
        else:
            usual_role, current_role, best_role, *_ = _RECORDED_ROLES if row.get("recorded") else _OWN_ROLES
            other_role = best_role if row is best else usual_role
            spread = 0 if isnan(row["noise"]) else abs(y) * row["noise"]
            low = max(y - spread, 0) if y > 0 else y - spread
            mark |= {"y": y, "low": low, "high": y + spread, "text": f"{y:.4g} ± {spread:.2g}"}
            mark["role"] = current_role if mark["is_current"] else other_role
        data[f"knob{number}"].append(mark)
    return data | {"best": [{"y": Objective().value(best)}] if best else []}


def lane_data(names: list[str], rows: Mapping[Point, Row], current: Point) -> dict[str, Rows]:
    """The user's runs, for above curves that are recorded."""
    data: dict[str, Rows] = {f"runs{number}": [] for number in range(len(names))}
    for number, row, mark in _on_curves(names, rows, current):
        passed = {"role": _EMULATED_RUN, "text": row["compared"] or "nothing was compared"}
        data[f"runs{number}"].append(mark | (passed if row["status"] == "ok" else _failed(row)))
    return data
