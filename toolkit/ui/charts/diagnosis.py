"""Where a trace's time goes."""

import altair as alt
import pandas as pd

from ...readers.diagnose import NOTHING_FOUND, SOMETHING_TO_TRY, UNKNOWN
from ..style import BEST, FAILED, MODELLED, Layers, label
from .kernel_names import short_names

MOST_KERNELS = 20
VERDICT_COLOURS = {SOMETHING_TO_TRY: FAILED, NOTHING_FOUND: BEST, UNKNOWN: MODELLED}


def diagnosis_chart(diagnosis: pd.DataFrame) -> Layers:
    """A chart of the 20 kernels that took longest, each with its first finding. With no times, it counts launches.

    A kernel with no finding is green, or grey if the file records too little to tell.

    Args:
        diagnosis: A table from `diagnose`, in the order in which that gives it.
    """
    top = diagnosis.head(MOST_KERNELS)[["kernel", "time_us", "launches", "verdict", "findings", "advice", "unknown"]]
    amount = "time_us" if top["time_us"].notna().any() else "launches"
    data = top.assign(
        name=[f"{rank}. {name}" for rank, name in enumerate(short_names(top["kernel"]), 1)],
        finding=[str(text).partition(";")[0] for text in top["findings"]],
    )
    details = ["kernel:N", "findings:N", "advice:N", "unknown:N"]
    base = alt.Chart(data).encode(alt.Y("name:N", sort=None, title=None).axis(labelLimit=420), tooltip=details)
    colour = alt.Color("verdict:N", title=None).scale(
        domain=list(VERDICT_COLOURS), range=list(VERDICT_COLOURS.values())
    )
    bars = base.mark_bar().encode(alt.X(f"{amount}:Q", title=f"total {label(amount)}"), colour.legend(orient="bottom"))
    words = base.mark_text(align="left").encode(x=alt.value(306), text="finding:N")
    devices = ", ".join(diagnosis["modelled_for"].unique())
    heading = alt.Title("Where the time goes", subtitle=f"Recorded in the file; findings modelled for {devices}")
    return alt.layer(bars, words).properties(width=300, height=alt.Step(24), title=heading)
