"""How many samples to take, and what they add up to. It sees only numbers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

MOST_SAMPLES, MOST_PER_BATCH = 2000, 32
# Sampling stops once the median's standard error is PRECISION_US, or for a long kernel the same share of its
# time as that is of LONG_US, or when the budget is spent. A finer precision stretches the budget to match.
PRECISION_US, LONG_US, BUDGET_US = 0.05, 5, 10_000
# A configuration this much slower than the best is not worth repeating, unless it is quick anyway.
DROP_FACTOR, DROP_ABOVE_US = 20, 5_000


class Summary(NamedTuple):
    """What some samples come to."""

    median: float
    noise: float  # the relative standard deviation that the quartiles imply; NaN for one sample
    samples: int


def summarise(values: Sequence[float]) -> Summary:
    ordered = sorted(values)
    low, median, high = np.interp(np.array([0.25, 0.5, 0.75]) * (len(ordered) - 1), range(len(ordered)), ordered)
    noise = (high - low) / 1.349 / abs(median) if len(ordered) > 1 and median else np.nan
    return Summary(float(median), float(noise), len(ordered))


def is_hopeless(time_us: float, best_us: float) -> bool:
    return time_us > max(DROP_FACTOR * best_us, DROP_ABOVE_US)


def collect(take: Callable[[int], list[float]], estimate_us: float, precision_us: float = PRECISION_US) -> list[float]:
    """Call `take(count)` for more times, until their median is settled."""
    if estimate_us > BUDGET_US:
        return [time_us for _ in range(3) for time_us in take(1)]
    times_us = take(5 if estimate_us > 100 else 7)
    while len(times_us) < MOST_SAMPLES and (left_us := BUDGET_US * PRECISION_US / precision_us - sum(times_us)) > 0:
        median, noise, count = summarise(times_us)
        needed = (1.253 * noise * median / (precision_us * max(1, median / LONG_US))) ** 2
        if count >= needed:
            break
        times_us += take(int(min(max(needed - count, 4), MOST_PER_BATCH, MOST_SAMPLES - count, 1 + left_us / median)))
    return times_us
