"""Charts of result tables. Each returns an Altair chart, which `show` draws with no network."""

import re
from collections.abc import Mapping

import altair as alt
import numpy as np
import pandas as pd

from ..geometry.validate import near_misses
from ..results.problems import each_problem, separating_columns
from ..results.ranking import DisagreementError, Objective, leading, ranked, rows_to_rank
from ..results.rows import knob_names
from .style import BEST, CURRENT, MODELLED, NONE_IS_BEST, Layers, label, series_colour, title, value_label

WIDTH, HEIGHT = 560, 240
MOST_NOTES = 5


def _field(name: str) -> str:
    """A column's name for Vega-Lite, which gives dots, brackets, colons and quotes meanings of its own."""
    return re.sub(r"\W", lambda found: f"_{ord(found[0]):x}", name)


def _plottable(table: pd.DataFrame, *names: str | None) -> pd.DataFrame:
    """Only the columns that are drawn, by their fields' names, with shapes and unset knobs as text."""
    data = {}
    for name in filter(None, names):
        if name not in table:
            raise ValueError(f"the table has no column {name}.{near_misses(name, map(str, table))}")
        column = table[name]
        is_whole = column.dtype.kind in "iu" and not column.isna().any()
        is_number = column.dtype.kind == "f" or is_whole
        data[_field(name)] = column.to_numpy() if is_number else [value_label(name, value) for value in column]
    return pd.DataFrame(data)


def _number_format(name: str, column: pd.Series) -> str:
    if name in ("loss", "occupancy", "fraction", "proportion", "limit_share"):
        return "~%"
    return "~s" if len(column) and column.abs().max() >= 10**5 else ",~f"


def _usual_column(table: pd.DataFrame, by: Objective) -> str:
    has_figure = "goal" in table and table["goal"].notna().any()
    return by.column or ("figure" if has_figure else "time_us")


def _best_first(table: pd.DataFrame, by: Objective) -> pd.DataFrame:
    return table.iloc[ranked(rows_to_rank(table, by), by)]


def _with_series(rows: pd.DataFrame, x: str, by: str | None) -> tuple[pd.DataFrame, str | None]:
    """With a column that gives each problem a line of its own, if `x` and `by` do not; and that column's name."""
    others = [name for name in separating_columns(rows) if name not in (x, by)]
    places = list(dict.fromkeys([x, by or x]))
    if not others or len(rows[[*places, *others]].drop_duplicates()) == len(rows[places].drop_duplicates()):
        return rows, by
    names = [by, *others] if by and rows[by].nunique() > 1 else others
    texts = [", ".join(map(value_label, names, values)) for values in rows[names].astype(object).to_numpy()]
    series = ", ".join(map(label, names))
    return rows.assign(**{series: texts}), series


def _across(name: str, values: pd.Series) -> alt.X:
    if values.dtype.kind not in "iuf":
        return alt.X(f"{_field(name)}:O", title=label(name), sort=None)
    is_wide = len(values) and values.min() > 0 and values.max() >= 16 * values.min()
    ticks = sorted(values.unique().tolist()) if values.nunique() <= 16 else alt.Undefined
    across = alt.X(f"{_field(name)}:Q", title=label(name), sort=None).scale(
        type="log" if is_wide else "linear", nice=False
    )
    return across.axis(values=ticks, format=_number_format(name, values))


def _marks(marks: Mapping[str, float], x: str, across: alt.X) -> list[alt.Chart]:
    places = pd.DataFrame({"mark": list(marks), _field(x): list(marks.values())})
    joined = places.groupby(_field(x), as_index=False).agg(", ".join)
    rules = alt.Chart(joined).encode(across)
    return [
        rules.mark_rule(color=MODELLED, strokeDash=[4, 3]),
        rules.mark_text(angle=270, align="right", dy=-7).encode(y=alt.value(4), text="mark:N"),
    ]


def curve(
    table: pd.DataFrame,
    x: str,
    y: str | None = None,
    by: str | None = None,
    *,
    log_y: bool = False,
    marks: Mapping[str, float] | None = None,
    heading: str = "",
    objective: str | None = None,
    goal: str | None = None,
) -> Layers:
    """One column against another. Where other knobs vary too, each point is the best of its rows.

    Args:
        table: Results, or any other table. Each problem gets a line of its own.
        x: The column along the bottom.
        y: The column up the side; by default the objective.
        by: A column with a line for each of its values. By default it tells devices apart.
        log_y: Whether `y` has a logarithmic scale; False by default.
        marks: Values of `x` to rule and label, by their labels.
        heading: The title; by default none.
        objective: The column that says which row is best, as for `best`.
        goal: `"min"` or `"max"`, as for `best`.

    Example:
        >>> chart = tk.curve(tk.recorded("reduction"), "blocks_per_cu", by="block_size")
    """
    ranking, is_measured = Objective(objective, goal), "status" in table
    y = y or _usual_column(table, ranking)
    by = by or ("device" if is_measured else None)
    _plottable(table[:0], x, y, by)  # which names any column that is missing
    rows = table.dropna(subset=y).reset_index(drop=True)
    if is_measured:
        rows, by = _with_series(_best_first(rows, ranking), x, by)
        rows = rows.drop_duplicates([x, by]).sort_index()
    data = _plottable(rows, x, y, by)
    across = _across(x, data[_field(x)])
    up = alt.Y(f"{_field(y)}:Q", title=label(y)).scale(type="log" if log_y else "linear")
    up = up.axis(format=_number_format(y, data[_field(y)]))
    line = alt.Chart(data).mark_line(point=len(data) < 200, tooltip=True).encode(across, up)
    if by:
        colour = series_colour(_field(by), data[_field(by)].sort_values().tolist()).title(label(by))
        line = line.encode(colour, alt.StrokeDash(f"{_field(by)}:N", title=label(by), legend=None))
    layers = [line, *_marks(marks, x, across)] if marks else [line]
    return alt.layer(*layers).properties(
        width=WIDTH, height=HEIGHT, title=title(heading, table) if is_measured else heading
    )


def _winners(rows: pd.DataFrame, by: Objective) -> tuple[pd.DataFrame, str]:
    """The best row of each problem, and a note that says so."""
    problems = each_problem(rows)
    try:
        winners = [part.iloc[leading(rows_to_rank(part, by), by)[:1]] for part in problems]
    except DisagreementError:
        return rows[:0], NONE_IS_BEST
    return pd.concat(winners), "Green: the best" if len(problems) == 1 else "Green: the best for each problem"


def _cells(data: pd.DataFrame, name: str, is_best_high: bool) -> list[alt.Chart]:
    """Coloured and labelled, the better the paler."""
    field = _field(name)
    low, high = data[field].min(), data[field].max()
    scale = alt.Scale(scheme="blues", type="log" if low > 0 else "linear", reverse=is_best_high)
    middle = np.nan_to_num((low * high) ** 0.5 if low > 0 else (low + high) / 2)
    is_dark = alt.datum[field] < middle if is_best_high else alt.datum[field] > middle
    colour = alt.Color(f"{field}:Q", title=label(name), scale=scale, legend=alt.Legend(format=".3~r"))
    ink = alt.when(is_dark).then(alt.value("white")).otherwise(alt.value("black"))
    return [
        alt.Chart(data).mark_rect(tooltip=True).encode(colour),
        alt.Chart(data).mark_text(fontSize=11).encode(text=alt.Text(f"{field}:Q", format=".3~r"), color=ink),
    ]


def _picked(picks: pd.DataFrame, x: str, y: str) -> tuple[alt.Chart, list[str]]:
    """Their outlines, and if there are few, a note on each."""
    chosen = _plottable(picks, x, y, "rules").groupby([_field(x), _field(y)], as_index=False).agg(", ".join)
    notes = [f"Orange, {label(x)} {a} and {label(y)} {b}: {rules}" for a, b, rules in chosen.itertuples(index=False)]
    outlines = alt.Chart(chosen).mark_rect(filled=False, stroke=CURRENT, strokeWidth=5).encode(tooltip="rules:N")
    return outlines, notes if len(notes) <= MOST_NOTES else []


def heat_map(
    table: pd.DataFrame,
    x: str,
    y: str,
    value: str | None = None,
    *,
    picks: pd.DataFrame | None = None,
    heading: str = "",
    objective: str | None = None,
    goal: str | None = None,
) -> Layers:
    """One column over two others, paler where better. Of results, each problem's best cell is outlined in green.

    Args:
        table: Results, or any other table, with at most one row for each cell.
        x: The column along the bottom.
        y: The column up the side.
        value: The column to colour by; by default the objective.
        picks: A row for each of some `rules`, with its `x` and `y`. Those cells are outlined in orange.
        heading: The title; by default none.
        objective: The column that says which row is best, as for `best`.
        goal: `"min"` or `"max"`, as for `best`.

    Example:
        >>> chart = tk.heat_map(tk.recorded("reduction").query("wave_size == 32"), "blocks_per_cu", "block_size")
    """
    ranking, is_measured = Objective(objective, goal), "status" in table
    value = value or _usual_column(table, ranking)
    if _plottable(table, x, y).duplicated().any():
        others = [name for name in knob_names(table) if name not in (x, y) and table[name].nunique() > 1]
        others = others or separating_columns(table) or ["device" if is_measured else "each other input"]
        raise ValueError(f"several rows share a cell: select one value of {' and '.join(others)} first")
    # Made before any row is dropped, so that a column's cells are all numbers or all text.
    data = _plottable(table, x, y, value)
    rows = table.reset_index(drop=True)
    rows = rows[rows["status"] == "ok"] if is_measured else rows
    is_best_high = value != "time_us"
    if value == _usual_column(table, ranking) and len(rows):
        is_best_high = ranking.raises(rows.iloc[0])
    layers, notes = _cells(data.loc[rows.index], value, is_best_high), list[str]()
    if picks is not None:
        outlines, notes = _picked(picks, x, y)
        layers.append(outlines)
    caption: alt.Title | str = heading
    if is_measured:
        winners, note = _winners(rows, ranking)
        layers.append(
            alt.Chart(data.loc[winners.index, [_field(x), _field(y)]]).mark_rect(
                filled=False, stroke=BEST, strokeWidth=3
            )
        )
        caption = title(heading, table, note, *notes)
    across, up = (data[_field(name)][rows.sort_values(name).index].unique().tolist() for name in (x, y))
    axes = (
        alt.X(f"{_field(x)}:O", title=label(x), sort=across).axis(labelAngle=0),
        alt.Y(f"{_field(y)}:O", title=label(y), sort=up[::-1]),
    )
    return alt.layer(*(layer.encode(*axes) for layer in layers)).properties(width=WIDTH, height=HEIGHT, title=caption)
