"""What each way of sharing a total costs."""

import pandas as pd

from ...studies.overhead.findings import findings, sharing_ratios
from ..charts.tables import curve
from ..style import Layers


def sharing_chart(table: pd.DataFrame, grain: int) -> tuple[Layers, str]:
    """A chart of each way of sharing's time over that of sharing nothing, and a caption with its `conclusion`.

    `live` takes the pair as it is.

    Args:
        table: A sweep of `overhead` on one device that includes `SHARING="none"`, such as `tk.study("overhead")`.
        grain: One of the table's grains.

    Example:
        >>> chart, caption = tk.sharing_chart(tk.recorded("overhead", "H100"), grain=2)
        >>> caption.splitlines()[-1].partition(":")[0]
        'The spin lock costs at every grid'
    """
    ratios = sharing_ratios(table, grain)
    return curve(ratios, "blocks_per_cu", "times_as_long", "SHARING", log_y=True), findings(ratios)
