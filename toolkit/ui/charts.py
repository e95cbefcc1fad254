"""Charts of result tables. Each returns an Altair chart, which `show` draws with no network."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import pandas as pd

from ..results.rows import knob_names
from .style import BEST, CURRENT, MODELLED, Layers, label, series_colour, title, value_label

WIDTH, HEIGHT = 560, 240


def _plottable(table: pd.DataFrame, *names: str | None) -> pd.DataFrame:
    """Only the columns that are drawn, with shapes and unset knobs as text."""
    data = table[list(dict.fromkeys(filter(None, names)))].copy()
    for name in data:
        if data[name].dtype.kind != "f" and (data[name].dtype.kind not in "iu" or data[name].isna().any()):
            data[name] = [value_label(name, value) for value in data[name]]
    return data


def _number_format(column: pd.Series) -> str:
    if column.name in ("loss", "occupancy", "fraction", "proportion"):
        return "~%"
    return "~s" if len(column) and column.abs().max() >= 10**5 else ",~f"


def _field(name: str) -> str:
    """A column's name as Vega-Lite must be given it, since it reads dots and brackets as a path."""
    return "".join(f"\\{letter}" if letter in ".[]" else letter for letter in name)


def curve(
    table: pd.DataFrame,
    x: str,
    y: str = "time_us",
    by: str | None = None,
    *,
    log_y: bool = False,
    marks: Mapping[str, float] | None = None,
    heading: str = "",
) -> Layers:
    """`y` against `x`, with a line for each value of `by`, which by default tells devices apart.

    Where other knobs vary too, each point is the best of its rows. `marks` are labelled values of `x`.
    """
    measured = "status" in table
    by = by or ("device" if measured else None)
    good = table.dropna(subset=y)
    if measured:
        if (on_gpu := good["backend"] != "emulator").any():
            good = good[on_gpu]
        good = good.sort_values("time_us").drop_duplicates([x, by]).sort_index()
    data = _plottable(good, x, y, by)
    numeric = data[x].dtype.kind in "iuf"
    wide = numeric and len(data) and data[x].min() > 0 and data[x].max() >= 16 * data[x].min()
    ticks = sorted(data[x].unique().tolist()) if numeric and data[x].nunique() <= 16 else alt.Undefined
    across = alt.X(field=_field(x), type="quantitative" if numeric else "ordinal", title=label(x), sort=None)
    if numeric:
        across = across.scale(type="log" if wide else "linear", nice=False).axis(
            values=ticks, format=_number_format(data[x])
        )
    up = alt.Y(field=_field(y), type="quantitative", title=label(y)).scale(type="log" if log_y else "linear")
    line = alt.Chart(data).mark_line(point=len(data) < 200, tooltip=True)
    line = line.encode(across, up.axis(format=_number_format(data[y])))
    layers = [
        line.encode(series_colour(by, data[by].sort_values().tolist()), alt.StrokeDash(f"{by}:N", legend=None))
        if by
        else line
    ]
    if marks:
        joined = pd.DataFrame({"mark": list(marks), x: list(marks.values())}).groupby(x, as_index=False).agg(", ".join)
        rules = alt.Chart(joined).encode(across)
        layers += [
            rules.mark_rule(color=MODELLED, strokeDash=[4, 3]),
            rules.mark_text(angle=270, align="right", dy=-7).encode(y=alt.value(4), text="mark:N"),
        ]
    caption = title(heading, table) if measured else heading
    return alt.layer(*layers).properties(width=WIDTH, height=HEIGHT, title=caption)


def heat_map(
    table: pd.DataFrame, x: str, y: str, value: str = "time_us", *, picks: pd.DataFrame | None = None, heading: str = ""
) -> Layers:
    """`value` over two knobs, paler where quicker, with the best cell outlined in green.

    `picks` has a row for each of some `rules`, with its `x` and `y`; those cells are outlined in orange.
    """
    if table.duplicated([x, y]).any():
        others = [name for name in knob_names(table) if name not in (x, y) and table[name].nunique() > 1]
        raise ValueError(f"several rows share a cell: select one value of {' and '.join(others) or 'device'} first")
    good = table[table["status"] == "ok"].sort_values([x, y])
    orders: dict[str, Any] = {name: _plottable(good.sort_values(name), name)[name].unique().tolist() for name in (x, y)}
    axes = (
        alt.X(f"{x}:O", title=label(x), sort=orders[x]).axis(labelAngle=0),
        alt.Y(f"{y}:O", title=label(y), sort=orders[y][::-1]),
    )
    cells = alt.Chart(_plottable(good, x, y, value)).encode(*axes)
    scale = alt.Scale(scheme="blues", type="log", reverse=value != "time_us")
    middle = (good[value].min() * good[value].max()) ** 0.5
    dark = alt.datum[value] > middle if value == "time_us" else alt.datum[value] < middle
    layers = [
        cells.mark_rect(tooltip=True).encode(alt.Color(f"{value}:Q", title=label(value), scale=scale)),
        cells.mark_text(fontSize=11).encode(
            text=alt.Text(f"{value}:Q", format=".3~r"),
            color=alt.when(dark).then(alt.value("white")).otherwise(alt.value("black")),
        ),
    ]
    notes = []
    if picks is not None:
        chosen = picks.groupby([x, y], as_index=False)["rules"].agg(", ".join)
        layers.append(
            alt.Chart(chosen).mark_rect(filled=False, stroke=CURRENT, strokeWidth=5).encode(*axes, tooltip="rules:N")
        )
        notes = [
            f"Orange, {label(x)} {a} and {label(y)} {b}: {rules}" for a, b, rules in chosen.itertuples(index=False)
        ] * (len(chosen) <= 5)
    fastest = alt.Chart(_plottable(good.nsmallest(1, "time_us"), x, y)).encode(*axes)
    layers.append(fastest.mark_rect(filled=False, stroke=BEST, strokeWidth=3))
    return alt.layer(*layers).properties(
        width=WIDTH, height=HEIGHT, title=title(heading, table, "Green: the best", *notes)
    )
