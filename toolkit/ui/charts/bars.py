"""Bars that are read by the words beside them."""

import altair as alt
import pandas as pd

from ..style import MEASURED, Layers

_BAR_PX, _ROW_PX = 300, 26


def labelled_bars(data: pd.DataFrame, amount: str, heading: alt.Title, number_format: str = ",~r") -> Layers:
    """`data` has a `name`, an `amount` and `words` for each bar, and may have its `colour`."""
    data = data if "colour" in data else data.assign(colour=MEASURED)
    rows = alt.Chart(data[["name", "amount", "words", "colour"]])
    rows = rows.encode(alt.Y("name:N", sort=None, title=None).axis(labelLimit=220))
    length = alt.X("amount:Q", title=amount).axis(format=number_format, tickCount=4, labelSeparation=8)
    bars = rows.mark_bar().encode(length, alt.Color("colour:N", scale=None))
    words = rows.mark_text(align="left", dx=8).encode(x=alt.value(_BAR_PX), text="words:N")
    return alt.layer(bars, words).properties(width=_BAR_PX, height=alt.Step(_ROW_PX), title=heading)
