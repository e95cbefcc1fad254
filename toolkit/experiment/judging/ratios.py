"""The ratio of two versions that were measured in turn, and how sure it is. It sees only numbers and rows."""

from collections.abc import Sequence
from math import exp, inf, log, nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ...results.ranking import LEAST_SPREAD_US
from ...results.rows import Row
from ...worker.function.measurement import HOST_COST_TIMER

# On simulated normal noise the formula misses up to half again as often as it says, so 99% needs this.
CONFIDENCE = 0.994
TRIMMED_SHARE = 0.2  # of the rounds at each end, so that a stall of the host counts for little
# Where arrays lie in memory changes a time by the same amount in every round. One worker gives data of one shape the
# same place. Otherwise the places differ.
SAME_PLACE_SHARE, OTHER_PLACE_SHARE = 0.002, 0.01
OFFSET_US = 0.2  # by which two workers' calibrations of the timer may differ
ENERGY_SHARE = 0.01  # for what is taken out of a figure, such as the energy of restoring


class Estimate(NamedTuple):
    """Of the logarithm of a ratio."""

    centre: float
    half_width: float


class Interval(NamedTuple):
    """A ratio, and what it lies between."""

    ratio: float = nan
    low: float = nan
    high: float = nan


def estimate(firsts: Sequence[float], others: Sequence[float]) -> Estimate:
    """The trimmed mean over rounds, with Tukey and McLaughlin's interval. A drift cancels within each round."""
    logs = np.sort(np.log(np.divide(others, firsts)))
    cut = int(TRIMMED_SHARE * len(logs))
    kept = logs[cut : len(logs) - cut]
    squares = len(logs) * np.clip(logs, kept[0], kept[-1]).var()
    error = sqrt(squares / (len(kept) * (len(kept) - 1)))
    return Estimate(float(kept.mean()), float(stdtrit(len(kept) - 1, (1 + CONFIDENCE) / 2) * error))


def lasting_bias(first: Row, other: Row, column: str, share_a_worker: bool, have_like_arrays: bool) -> float:
    """How far the ratio's logarithm may be off in every round alike, which no number of rounds would show."""
    if first["backend"] == "program":
        return 0.0
    placement = SAME_PLACE_SHARE if share_a_worker and have_like_arrays else OTHER_PLACE_SHARE
    if column in ("joules", "watts"):
        return placement + ENERGY_SHARE
    each_us = LEAST_SPREAD_US + (0 if share_a_worker else OFFSET_US / 2)
    return placement + sum(log(1 + each_us / row["time_us"]) for row in (first, other))


def interval(found: Estimate, bias: float) -> Interval:
    margin = found.half_width + bias
    return Interval(exp(found.centre), exp(found.centre - margin), exp(found.centre + margin))


def across_timers(found: Interval, first: Row, other: Row, column: str) -> Interval:
    """What is left of an interval where two timers differ. The host's cost only adds, so one end of a time's holds."""
    if column != "time_us" or HOST_COST_TIMER not in (first["timer"], other["timer"]):
        return Interval(found.ratio)
    return found._replace(high=inf) if first["timer"] == HOST_COST_TIMER else found._replace(low=0.0)
