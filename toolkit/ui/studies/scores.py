"""Rules' scores as a chart."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...studies.findings import rule_scores
from ...studies.own_waves import in_own_waves
from ..charts.bars import labelled_bars
from ..style import MEASURED, MODELLED, Layers, counted, title

_ASSUMED = "Grey: a choice that has no time counts as the worst that has one, and as at least 100%"


def score_chart(table: pd.DataFrame, rules: Mapping[str, Any] | None = None, reading: str = "native") -> Layers:
    """A bar for each rule's mean loss, with the number of cases that it covers.

    Args:
        table: As for `rule_scores`.
        rules: As for `rule_scores`.
        reading: As for `rule_scores`.

    Example:
        >>> chart = tk.score_chart(tk.recorded("rccl"))
    """
    scores = rule_scores(table, rules, reading)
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
    heading = title(f"Mean loss over the same {counted(scores['cases'].max(), 'case')}", in_own_waves(table), *notes)
    return labelled_bars(data, "slower than the best by", heading, ",~%")
