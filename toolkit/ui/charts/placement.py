"""Where a launch's blocks ran: the waves in flight over time, and each CU's share."""

from collections.abc import Callable
from textwrap import wrap
from typing import Any

import altair as alt
import pandas as pd

from ...experiment.placing.picture import Picture
from ..style import MEASURED, counted

Rows = list[dict[str, Any]]
LINE_LETTERS = 110
# For an axis's labels: 150k in place of 150,000.
SHORT_NUMBERS = "abs(datum.value) >= 1e4 ? format(datum.value, '~s') : datum.label"


def caption(data: Any, lines: int = 1) -> alt.Chart:
    """For rows that have a `text`."""
    text = alt.Chart(data).mark_text(align="left", fontSize=12, lineBreak="\n", baseline="top", lineHeight=15)
    return text.encode(text="text:N", x=alt.value(0), y=alt.value(0)).properties(
        height=15 * lines, view=alt.ViewBackground(stroke=None)
    )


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


def placement_parts(unit: str, table: Callable[[str], Any] = alt.NamedData) -> list[Any]:
    """The caption and the two charts, given each `table` of `placement_data` by its name."""
    size = {"width": 300, "height": 120}
    waves = alt.Y("waves:Q", title="waves in flight", axis=alt.Axis(tickCount=4))
    time = alt.X("time_us:Q", title="time from the first block's start (µs)", scale=alt.Scale(nice=False))
    most = alt.Chart(table("most_waves")).encode(y=waves)
    over_time = alt.layer(
        alt.Chart(table("waves"))
        .mark_area(color=MEASURED, interpolate="step-after")
        .encode(
            x=time.axis(tickCount=5, labelExpr=SHORT_NUMBERS, labelSeparation=6),
            y=waves,
            tooltip=["time_us:Q", "waves:Q"],
        ),
        most.mark_rule(color="currentColor", strokeDash=[2, 2]),
        most.mark_text(align="right", baseline="bottom", dy=-2, fontSize=10).encode(
            x=alt.value(size["width"]), text="text:N"
        ),
    )
    each_cu = (
        alt.Chart(table("cus"))
        .transform_calculate(left="datum.cu - 0.5", right="datum.cu + 0.5")
        .mark_rect(color=MEASURED)
        .encode(
            x=alt.X(
                "left:Q", title=unit, scale=alt.Scale(nice=False), axis=alt.Axis(grid=False, tickMinStep=1, format="d")
            ),
            x2="right:Q",
            y=alt.Y("busy:Q", title="share of the time in use", scale=alt.Scale(domain=[0, 1])).axis(
                format="%", tickCount=4
            ),
            y2=alt.datum(0),
            tooltip=[alt.Tooltip("cu:Q", title=unit), "blocks:Q", alt.Tooltip("busy:Q", format=".0%", title="in use")],
        )
    )
    return [
        caption(table("placement"), lines=3),
        alt.hconcat(over_time.properties(**size), each_cu.properties(**size)),
    ]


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
    return alt.vconcat(*placement_parts(picture.unit, lambda name: {"values": tables[name]}), spacing=8)
