"""Where a launch's blocks ran: the waves in flight over time, and each CU's share.

The explorer shows this too, so it is plain Vega-Lite, as that chart is.
"""

import json
from textwrap import wrap
from typing import Any

import altair as alt
import pandas as pd

from ...experiment.placing.picture import Picture
from ..style import MEASURED, counted

Rows = list[dict[str, Any]]
Spec = dict[str, Any]  # of Vega-Lite, or a part of one
LINE_LETTERS = 110
# For an axis's labels: 150k in place of 150,000.
SHORT_NUMBERS = "abs(datum.value) >= 1e4 ? format(datum.value, '~s') : datum.label"
_TEXT = {"field": "text", "type": "nominal"}
_SIZE = {"width": 300, "height": 120}


def quantity(field: str, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", **more}


def layer(table: str, mark: Spec, **encoding: Any) -> Spec:
    """One kind of mark, for the rows of the table of this name."""
    return {"data": {"name": table}, "mark": mark, "encoding": encoding}


def caption(table: str, lines: int = 1) -> Spec:
    """For rows that have a `text`."""
    mark = {"type": "text", "align": "left", "fontSize": 12, "lineBreak": "\n", "baseline": "top", "lineHeight": 15}
    text = layer(table, mark, text=_TEXT, x={"value": 0}, y={"value": 0})
    return text | {"height": 15 * lines, "view": {"stroke": None}}


def _summary(picture: Picture) -> str:
    fewest, most = min(picture.cu_blocks), max(picture.cu_blocks)
    each = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
    sampled = f" (by one block in {picture.every:,})" if picture.every > 1 else ""
    shares = f"each of the {len(picture.cu_blocks)} {picture.unit}s got {each}{sampled}"
    text = f"{picture.origin}: {counted(picture.blocks, 'block')} ran, and {shares}"
    occupancy = "" if picture.occupancy is None else f", for a mean occupancy of {picture.occupancy:.0%}"
    is_said = not picture.note or picture.note in picture.explanation
    return f"{text}{occupancy}." + ("" if is_said else f" {picture.note[0].upper()}{picture.note[1:]}.")


def placement_data(picture: Picture | None, instead: str = "") -> dict[str, Rows]:
    """The chart's tables. With no picture, it shows the text `instead`."""
    paragraphs = [picture.explanation, _summary(picture)] if picture else [instead]
    text = "\n".join(line for paragraph in paragraphs for line in wrap(paragraph, LINE_LETTERS, max_lines=3))
    if picture is None:
        return {"placement": [{"text": text}], "waves": [], "most_waves": [], "cus": []}
    step_us, cus = picture.span_us / len(picture.waves), zip(picture.cu_blocks, picture.cu_busy, strict=True)
    waves = [*picture.waves, picture.waves[-1]]
    return {
        "placement": [{"text": text}],
        "waves": [{"time_us": round(step * step_us, 4), "waves": count} for step, count in enumerate(waves)],
        "most_waves": [{"waves": picture.most_waves, "text": "all that fit"}] if picture.most_waves else [],
        "cus": [{"cu": cu, "blocks": blocks, "busy": busy} for cu, (blocks, busy) in enumerate(cus)],
    }


def _over_time() -> Spec:
    waves = quantity("waves", title="waves in flight", axis={"tickCount": 4})
    time = quantity(
        "time_us",
        title="time from the first block's start (µs)",
        scale={"nice": False},
        axis={"tickCount": 5, "labelExpr": SHORT_NUMBERS, "labelSeparation": 6},
    )
    area = {"type": "area", "color": MEASURED, "interpolate": "step-after"}
    limit = {"type": "rule", "color": "currentColor", "strokeDash": [2, 2]}
    limit_label = {"type": "text", "align": "right", "baseline": "bottom", "dy": -2, "fontSize": 10}
    layers = [
        layer("waves", area, x=time, y=waves, tooltip=[quantity("time_us"), quantity("waves")]),
        layer("most_waves", limit, y=waves),
        layer("most_waves", limit_label, x={"value": _SIZE["width"]}, y=waves, text=_TEXT),
    ]
    return {"layer": layers, **_SIZE}


def _each_cu(unit: str) -> Spec:
    percent = {"format": "%", "tickCount": 4}
    bars = layer(
        "cus",
        {"type": "rect", "color": MEASURED},
        x=quantity("left", title=unit, scale={"nice": False}, axis={"grid": False, "tickMinStep": 1, "format": "d"}),
        x2={"field": "right"},
        y=quantity("busy", title="share of the time in use", scale={"domain": [0, 1]}, axis=percent),
        y2={"datum": 0},
        tooltip=[quantity("cu", title=unit), quantity("blocks"), quantity("busy", format=".0%", title="in use")],
    )
    edges = [{"calculate": "datum.cu - 0.5", "as": "left"}, {"calculate": "datum.cu + 0.5", "as": "right"}]
    return {**bars, "transform": edges, **_SIZE}


def placement_parts(unit: str) -> list[Spec]:
    """The caption and the two charts, which name the tables of `placement_data`."""
    return [caption("placement", lines=3), {"hconcat": [_over_time(), _each_cu(unit)]}]


def placement_chart(blocks: pd.DataFrame) -> alt.VConcatChart:
    """The waves in flight over time and each CU's share, under the cause that they support.

    Args:
        blocks: The whole table that `placement` gave.

    Example:
        >>> chart = tk.placement_chart(tk.placement(tk.reduction(1000), blocks=6))
        >>> "6 blocks ran" in chart.to_json()
        True
    """
    if not isinstance(blocks, pd.DataFrame) or blocks.attrs.get("logged") != len(blocks):
        raise ValueError("placement_chart takes the whole table that tk.placement gave")
    picture = Picture(*(blocks.attrs[name] for name in Picture._fields))
    tables = placement_data(picture)

    def with_rows(part: Spec) -> Spec:
        """In place of a table's name, so that the chart can be joined to others."""
        return {"values": tables[part["name"]]} if part.keys() == {"name"} else part

    parts = json.loads(json.dumps(placement_parts(picture.unit)), object_hook=with_rows)
    return alt.VConcatChart.from_dict({"vconcat": parts, "spacing": 8})
