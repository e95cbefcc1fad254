"""The chart of a comparison."""

import altair as alt
import numpy as np
import pandas as pd

from ..style import BEST, FAILED, MEASURED, MODELLED, Layers, label, title

_COLOURS = {"faster": BEST, "better": BEST, "slower": FAILED, "worse": FAILED, "no clear difference": MEASURED}
_WIDTH, _ROW_HEIGHT = 380, 44  # which leaves room for the names and the captions on a page of 960 pixels
_HOW_TO_READ = "Bars: 99% intervals. Ratios are taken round by round, so with noise they are not those of the figures"
_LEAST_REACH = 0.02  # of the axis to either side of 1, so that a hair's difference does not look large


def _caption(row: pd.Series) -> str:
    if not row["ratio"] > 0:
        return row["verdict"]
    figure = row[row["objective"]]
    digits = f"{figure:,.0f}" if 1e3 <= figure < 1e7 else f"{figure:.4g}"
    value = digits + (" µs" if row["objective"] == "time_us" else "")
    if row["verdict"] == "baseline":
        return f"baseline: {value}"
    return f"{row['verdict']}: {value}, {row['ratio']:.3f} times"


def comparison_chart(table: pd.DataFrame, heading: str = "") -> Layers:
    """Each version's ratio to the first, with its 99% interval and its verdict.

    Args:
        table: As from `compare`.
        heading: The title; by default none.

    Example:
        >>> job = tk.reduction(1000)
        >>> chart = tk.comparison_chart(tk.compare({"old": job, "new": (job, {"block_size": 256})}))
    """
    if not isinstance(table, pd.DataFrame) or "verdict" not in table or table.empty:
        raise TypeError("comparison_chart takes the table that tk.compare gives")
    ends = table[["ratio", "low", "high"]].to_numpy(float)
    known = ends[np.isfinite(ends) & (ends > 0)]
    least, most = known.min(initial=1 - _LEAST_REACH), known.max(initial=1 + _LEAST_REACH)
    margin = (most - least) / 20
    domain = [max(least - margin, 0), most + margin]
    data = pd.DataFrame(ends.clip(*domain), columns=["ratio", "low", "high"]).assign(
        version=list(map(str, table.index)),
        caption=[_caption(row) for _, row in table.iterrows()],
        colour=[_COLOURS.get(verdict, MODELLED) for verdict in table["verdict"]],
        reason=table["reason"].tolist(),
    )
    scale = alt.Scale(domain=domain, nice=False, zero=False)
    name = f"{label(table['objective'].iloc[0]).removesuffix(' (µs)')}, as a multiple of the baseline's"
    rows = alt.Chart(data).encode(
        alt.Y("version:N", sort=data["version"].tolist(), title=None),
        alt.Color("colour:N", scale=None),
        tooltip=["version:N", "caption:N", "reason:N"],
    )
    layers = [
        alt.Chart(pd.DataFrame({"ratio": [1.0]}))
        .mark_rule(color=MODELLED, strokeDash=[4, 3])
        .encode(alt.X("ratio:Q", scale=scale, title=name)),
        rows.mark_rule(strokeWidth=3).encode(alt.X("low:Q", scale=scale, title=name), x2="high:Q"),
        rows.mark_point(filled=True, size=80, opacity=1).encode(alt.X("ratio:Q", scale=scale, title=name)),
        rows.mark_text(align="left", dx=8).encode(x=alt.value(_WIDTH), text="caption:N"),
    ]
    notes = [_HOW_TO_READ] if known.size else []
    caption = title(heading, table, *notes)
    return alt.layer(*layers).properties(width=_WIDTH, height=_ROW_HEIGHT * len(table), title=caption)
