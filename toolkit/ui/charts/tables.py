"""Charts of result tables. Each returns an Altair chart, which `show` draws with no network."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from ...geometry.validate import near_misses, one_of
from ...results.problems import each_problem, separating_columns
from ...results.ranking import DisagreementError, Objective, leading, ranked, rows_to_rank
from ...results.rows import knob_names
from ...studies.figures import three_figures
from ..style import (
    BEST,
    CURRENT,
    FAILED,
    MODELLED,
    NONE_IS_BEST,
    Layers,
    label,
    nested_widths,
    series_colour,
    title,
    value_label,
)

WIDTH, HEIGHT = 560, 240
MOST_NOTES = 5
_WIDEST = 630  # of a heat map, which with its axis and legend then fills a page of 960 pixels
_CHARACTER_PX, _LABEL_GAP_PX, _USUAL_CELL_PX = 6, 8, 40
_MOST_LEGEND_CHARACTERS = 19  # beside the chart; a legend with longer labels goes below it
_CROSS = "\N{MULTIPLICATION SIGN}"


def _field(name: str) -> str:
    """A column's name for Vega-Lite, which gives dots, brackets, colons and quotes meanings of its own."""
    if name == "count":  # Vega overwrites this one as it groups the rows of a line
        return "count_"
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
    return ".4~s" if len(column) and column.abs().max() >= 10**5 else ",~f"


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


def _longest_px(texts: Iterable[Any]) -> int:
    return _CHARACTER_PX * max((len(str(text)) for text in texts), default=0)


def _labels(texts: Collection[Any], width: int) -> dict[str, Any]:
    """For an axis with a label for each of `texts`: level if they fit side by side, and otherwise upright."""
    do_fit = len(texts) * (_longest_px(texts) + _LABEL_GAP_PX) <= width
    return {"labelAngle": 0 if do_fit else -90, "labelOverlap": "greedy"}


def _across(name: str, values: pd.Series) -> alt.X:
    if values.dtype.kind not in "iuf":
        return alt.X(f"{_field(name)}:O", title=label(name), sort=None).axis(**_labels(values.unique(), WIDTH))
    is_evenly_spaced = len(np.unique(np.diff(np.unique(values)))) == 1
    is_wide = len(values) and values.min() > 0 and values.max() >= 16 * values.min() and not is_evenly_spaced
    ticks = sorted(values.unique().tolist()) if values.nunique() <= 16 else alt.Undefined
    across = alt.X(f"{_field(name)}:Q", title=label(name), sort=None).scale(
        type="log" if is_wide else "linear", nice=False
    )
    return across.axis(
        values=ticks,
        format=_number_format(name, values),
        labelOverlap="greedy",
        labelSeparation=_LABEL_GAP_PX,
        labelFlush=False,
    )


def _failures_note(failed: pd.DataFrame) -> list[str]:
    counts = ", ".join(f"{count} {status}" for status, count in failed["status"].value_counts().items())
    return [f"{_CROSS} has no result: {counts}"] if counts else []


def _crosses(data: pd.DataFrame, failed: pd.DataFrame) -> alt.Chart:
    """`data` has the places of the `failed` rows."""
    reasons = failed.reindex(columns=["status", "reason"]).fillna("").to_numpy()
    explained = data.assign(failure=[f"{status}: {reason}".rstrip(": ") for status, reason in reasons])
    crosses = alt.Chart(explained).mark_text(text=_CROSS, color=FAILED, fontSize=18, fontWeight="bold")
    return crosses.encode(tooltip="failure:N")


def _points(
    table: pd.DataFrame, x: str, y: str, by: str | None, ranking: Objective
) -> tuple[pd.DataFrame, pd.DataFrame, str | None]:
    """The best row at each point of each line, a row for each point where all failed, and the lines' column."""
    table = table.reset_index(drop=True)
    good = _best_first(table.dropna(subset=y), ranking)
    rows, series = _with_series(good, x, by)
    # A failed row may not know its problem's data, so only the knobs can say which line it is of.
    problem = [name for name in separating_columns(good) if name in knob_names(table) and series != by]
    place = list(dict.fromkeys([x, by or x, *problem]))
    failed = table[table["status"] != "ok"]
    is_first_at_place = ~pd.concat([good, failed]).duplicated(place).to_numpy()
    return rows.drop_duplicates([x, series]).sort_index(), failed[is_first_at_place[len(good) :]], series


def _told_apart(line: alt.Chart, data: pd.DataFrame, x: str, y: str, by: str) -> alt.Chart:
    """By colour, and by dashes; or where lines lie on each other, by width."""
    field = _field(by)
    colour = series_colour(field, data[field].sort_values().tolist()).title(label(by))
    colour = colour.legend(orient="right")  # unless it is asked for, it goes the way of the widths' hidden legend
    if data[field].astype(str).str.len().max() > _MOST_LEGEND_CHARACTERS:
        colour = colour.legend(orient="bottom", direction="vertical", labelLimit=WIDTH)
    shared_points = data.duplicated(list({_field(x), _field(y)})).groupby(data[field]).sum()
    if shared_points.max() > 1:
        return line.encode(colour, nested_widths(field, data[field].tolist()))
    return line.encode(colour, alt.StrokeDash(f"{field}:N", title=label(by), legend=None))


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

    A point whose rows all failed is a red cross above the chart.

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
    rows, failed = table.dropna(subset=y), table[:0]
    if is_measured:
        rows, failed, by = _points(table, x, y, by, ranking)
    # Made together, so that the places are all numbers or all text.
    places = _plottable(pd.concat([rows[[x]], failed[[x]]]), x)
    data = _plottable(rows, x, y, by).assign(**{_field(x): places[_field(x)][: len(rows)]})
    across = _across(x, places[_field(x)])
    up = alt.Y(f"{_field(y)}:Q", title=label(y)).scale(type="log" if log_y else "linear")
    up = up.axis(format=_number_format(y, data[_field(y)]))
    line = alt.Chart().mark_line(point=len(data) < 200, tooltip=True, strokeJoin="round").encode(across, up)
    layers = [_told_apart(line, data, x, y, by) if by and len(data) else line]
    if marks:
        layers += _marks(marks, x, across)
    if len(failed):
        layers.append(_crosses(places[len(rows) :], failed).encode(across, y=alt.value(-10)))
    caption = title(heading, table, *_failures_note(failed)) if is_measured else heading
    return alt.layer(*layers, data=data).properties(width=WIDTH, height=HEIGHT, title=caption)


def _winners(rows: pd.DataFrame, by: Objective, best_for: str | None) -> tuple[pd.DataFrame, str]:
    """The best row of each problem, and a note that says so."""
    if rows.empty:
        return rows, "No row is ok"
    problems = each_problem(rows)
    note = "Green: the best" if len(problems) == 1 else "Green: the best for each problem"
    if best_for:
        problems = [part for problem in problems for _, part in problem.groupby(best_for, dropna=False)]
        note = f"Green: the best for each value of {label(best_for)}"
    try:
        winners = [part.iloc[leading(rows_to_rank(part, by), by)[:1]] for part in problems]
    except DisagreementError:
        return rows[:0], NONE_IS_BEST
    return pd.concat(winners), note


def _cells(data: pd.DataFrame, name: str, is_best_high: bool, cell_px: float) -> list[alt.Chart]:
    """Coloured, the better the paler, and labelled if there is room."""
    field = _field(name)
    low, high = data[field].min(), data[field].max()
    scale = alt.Scale(scheme="blues", type="log" if low > 0 else "linear", reverse=is_best_high)
    middle = np.nan_to_num((low * high) ** 0.5 if low > 0 else (low + high) / 2)
    is_dark = alt.datum[field] < middle if is_best_high else alt.datum[field] > middle
    colour = alt.Color(
        f"{field}:Q", title=label(name), scale=scale, legend=alt.Legend(format=",.3~r", titleOrient="right")
    )
    ink = alt.when(is_dark).then(alt.value("white")).otherwise(alt.value("black"))
    cells = alt.Chart(data).mark_rect(tooltip=True).encode(colour)
    if _longest_px(map(three_figures, data[field].astype(float))) > cell_px:
        return [cells]
    return [
        cells,
        alt.Chart(data).mark_text(fontSize=11).encode(text=alt.Text(f"{field}:Q", format=",.3~r"), color=ink),
    ]


def _picked(picks: pd.DataFrame, x: str, y: str) -> tuple[alt.Chart, list[str]]:
    """Their outlines, and if there are few, a note on each."""
    chosen = _plottable(picks, x, y, "rules").groupby([_field(x), _field(y)], as_index=False).agg(", ".join)
    notes = [
        f"Orange, {label(x)} {value_label(x, across)} and {label(y)} {value_label(y, up)}: {rules}"
        for across, up, rules in chosen.itertuples(index=False)
    ]
    outlines = alt.Chart(chosen).mark_rect(filled=False, stroke=CURRENT, strokeWidth=7).encode(tooltip="rules:N")
    return outlines, notes if len(notes) <= MOST_NOTES else []


def heat_map(
    table: pd.DataFrame,
    x: str,
    y: str,
    value: str | None = None,
    *,
    picks: pd.DataFrame | None = None,
    best_for: str | None = None,
    heading: str = "",
    objective: str | None = None,
    goal: str | None = None,
) -> Layers:
    """One column over two others, paler where better. Of results, each problem's best cell is outlined in green.

    A cell whose row failed has a red cross and no colour.

    Args:
        table: Results, or any other table, with at most one row for each cell.
        x: The column along the bottom.
        y: The column up the side.
        value: The column to colour by; by default the objective.
        picks: A row for each of some `rules`, with its `x` and `y`. Those cells are outlined in orange.
        best_for: `x` or `y`, to outline the best cell for each of its values; by default neither.
        heading: The title; by default none.
        objective: The column that says which row is best, as for `best`.
        goal: `"min"` or `"max"`, as for `best`.

    Example:
        >>> chart = tk.heat_map(tk.recorded("reduction").query("wave_size == 32"), "blocks_per_cu", "block_size")
    """
    ranking, is_measured = Objective(objective, goal), "status" in table
    value = value or _usual_column(table, ranking)
    one_of("best_for", best_for, (None, x, y))
    if table.empty:
        raise ValueError("the table has no rows to draw: check the values that they were selected by")
    if _plottable(table, x, y).duplicated().any():
        others = [name for name in knob_names(table) if name not in (x, y) and table[name].nunique() > 1]
        others = others or separating_columns(table) or ["device" if is_measured else "each other input"]
        raise ValueError(f"several rows share a cell: select one value of {' and '.join(others)} first")
    # Made before any row is dropped, so that a column's cells are all numbers or all text.
    data = _plottable(table, x, y, value)
    table = table.reset_index(drop=True)
    rows = table[table["status"] == "ok"] if is_measured else table
    across, up = (data[_field(name)][table.sort_values(name).index].unique().tolist() for name in (x, y))
    width = int(np.clip(_USUAL_CELL_PX * len(across), WIDTH, _WIDEST))
    is_best_high = value != "time_us"
    if value == _usual_column(table, ranking) and len(rows):
        is_best_high = ranking.raises(rows.iloc[0])
    layers, notes = _cells(data.loc[rows.index], value, is_best_high, width / len(across)), list[str]()
    if picks is not None:
        outlines, notes = _picked(picks, x, y)
        layers.append(outlines)
    caption: alt.Title | str = heading
    if is_measured:
        winners, note = _winners(rows, ranking, best_for)
        places, failed = data[[_field(x), _field(y)]], table.drop(rows.index)
        layers.append(alt.Chart(places.loc[winners.index]).mark_rect(filled=False, stroke=BEST, strokeWidth=3))
        if len(failed):
            layers.append(_crosses(places.loc[failed.index], failed))
        if len(table) < len(across) * len(up):
            notes.append("Blank: not run")
        caption = title(heading, table, note, *notes, *_failures_note(failed))
    axes = (
        alt.X(f"{_field(x)}:O", title=label(x), sort=across).axis(**_labels(across, width)),
        alt.Y(f"{_field(y)}:O", title=label(y), sort=up[::-1]).axis(labelOverlap="greedy"),
    )
    return alt.layer(*(layer.encode(*axes) for layer in layers)).properties(width=width, height=HEIGHT, title=caption)
