"""What a sweep of the scheduler shows, in words that are computed from it."""

from math import inf

import pandas as pd

from ...results.ranking import best
from .study import native_rows, vcore_limits, why_no_best

_CLOSE = 1.05  # a time within this multiple of the best is as good
_CLEAR_GAIN = 1.15  # what stealing must gain before the queue is blamed


def _why(table: pd.DataFrame, fastest: pd.Series, enough: int) -> str:
    stealing = native_rows(table, "stealing")
    if stealing.empty:
        return "To see whether the queue is the limit, sweep QUEUE='stealing' too."
    rival = best(stealing)
    gain = fastest["time_us"] / rival["time_us"]
    if gain >= _CLEAR_GAIN:
        cause = "The one queue is the limit"
    elif enough >= vcore_limits(table).get("residency limit", inf):
        cause = "It gains until no more vcores fit"
    elif enough == native_rows(table, "shared")["vcores_per_wgp"].max():
        cause = "It still gains at the most tried"
    else:
        cause = "The tasks' own work is the limit"
    return f"{cause}: stealing's best, at {rival['vcores_per_wgp']}, is {gain:.2f} times that rate."


def vcore_conclusion(table: pd.DataFrame) -> str:
    """The best vcoresPerWgp for hipThreads' own queue, how few would do, what the default loses, and why: a line each.

    Args:
        table: A sweep of `scheduler` or `task_scheduler` over `vcores_per_wgp` and `QUEUE`, on one device.

    Example:
        >>> "The one queue is the limit" in tk.vcore_conclusion(tk.recorded("scheduler-empty", "H100"))
        True
    """
    if reason := why_no_best(table):
        return reason
    shared = native_rows(table, "shared")
    fastest = best(shared)
    slowdowns = shared.groupby("vcores_per_wgp")["time_us"].min() / fastest["time_us"]
    enough = int(slowdowns[slowdowns <= _CLOSE].index.min())
    sentences = [
        f"The shared queue is best at vcoresPerWgp {fastest['vcores_per_wgp']} ({fastest['blocks']:,} blocks): "
        f"{fastest['items_per_s'] / 1e6:,.4g} million tasks a second."
    ]
    limits = vcore_limits(table)
    if fastest["vcores_per_wgp"] > limits.get("residency limit", inf):
        sentences.append(f"Only {limits['residency limit']} fit at once, and with more the real library can hang.")
    if enough < fastest["vcores_per_wgp"]:
        sentences.append(f"The fewest within {_CLOSE - 1:.0%} of the best is {enough}.")
    default = limits["default"]
    if default in slowdowns and default != fastest["vcores_per_wgp"]:
        sentences.append(f"The default of {default} takes {slowdowns[default]:.2f} times as long.")
    return "\n".join([*sentences, _why(table, fastest, enough)])
