"""Rules' scores as a chart."""

import altair as alt
import numpy as np
import pandas as pd

from ..style import MEASURED, MODELLED, Layers, counted, title
from .bars import labelled_bars

_ASSUMED = "Grey: a choice that has no time counts as the worst that has one, and as at least 100%"


def score_chart(scores: pd.DataFrame, table: pd.DataFrame) -> Layers:
    """A bar for each rule's mean loss, with the number of cases that it covers.

    Args:
        scores: As from `openmp_scores` or `rccl_scores`.
        table: The sweep that was scored, which says where the times come from.

    Example:
        >>> table = tk.recorded("rccl").query("wave_mode == 'native'")
        >>> chart = tk.score_chart(tk.rccl_scores(table), table)
    """
    is_whole = scores["measured"] == scores["cases"]
    data = pd.DataFrame(
        {
            "name": scores["rules"],
            "amount": scores["loss"].replace(np.inf, np.nan),
            "words": [
                f"{loss:,.1%}, with {measured} of {cases} measured" if np.isfinite(loss) else "a launch failed"
                for loss, measured, cases in scores[["loss", "measured", "cases"]].itertuples(index=False)
            ],
            "colour": np.where(is_whole, MEASURED, MODELLED),
        }
    )
    notes = [] if is_whole.all() else [_ASSUMED]
    heading: alt.Title = title(f"Mean loss over the same {counted(scores['cases'].max(), 'case')}", table, *notes)
    return labelled_bars(data, "slower than the best by", heading, ",~%")
