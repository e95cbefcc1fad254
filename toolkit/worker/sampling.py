"""How many samples to take, and what they add up to. It sees only numbers."""

from collections.abc import Callable, Sequence
from math import nan
from statistics import quantiles
from typing import NamedTuple

MOST_SAMPLES, MOST_PER_BATCH = 2000, 32
# Sampling stops once the median's standard error is PRECISION_US, or for a long kernel the same share of its
# time as that is of LONG_US, or when the budget is spent. A finer precision stretches the budget to match.
PRECISION_US, LONG_US, BUDGET_US = 0.05, 5, 10_000
# A configuration this much slower than the best is not worth repeating, unless it is quick anyway.
DROP_FACTOR, DROP_ABOVE_US = 20, 5_000
# In a brief first pass, this many samples will do if they agree to a share of their time and a timer step.
BRIEF_SAMPLES, AGREE_SHARE, AGREE_US = 2, 0.03, 0.3
# One will do if it is this long, and agrees with the checked launch, which also holds the host's cost.
ONE_SAMPLE_ABOVE_US, HOST_COST_US = 250, 60

Take = Callable[[int], list[float]]  # this many more samples


class Summary(NamedTuple):
    """What some samples come to."""

    median: float
    noise: float  # the relative standard deviation that the quartiles imply; NaN for one sample
    samples: int


def summarise(values: Sequence[float]) -> Summary:
    ordered = sorted(values)
    low, median, high = quantiles(ordered, method="inclusive") if len(ordered) > 1 else ordered * 3
    noise = (high - low) / 1.349 / abs(median) if len(ordered) > 1 and median else nan
    return Summary(float(median), float(noise), len(ordered))


def is_hopeless(time_us: float, best_us: float) -> bool:
    return time_us > max(DROP_FACTOR * best_us, DROP_ABOVE_US)


def are_enough(times_us: list[float], first_us: float) -> bool:
    """Whether these samples are enough to place a configuration. `first_us` is its checked launch's time."""
    least_us = min(times_us)
    allowed_us = AGREE_SHARE * least_us + AGREE_US
    if len(times_us) == 1:
        return least_us > ONE_SAMPLE_ABOVE_US and -allowed_us <= first_us - least_us <= allowed_us + HOST_COST_US
    return max(times_us) - least_us <= allowed_us


def briefly(take: Take, first_us: float, taken_us: Sequence[float] = ()) -> list[float]:
    """A few samples, of which some may be taken already."""
    times_us = list(taken_us) or take(1 if first_us > ONE_SAMPLE_ABOVE_US else BRIEF_SAMPLES)
    return times_us if are_enough(times_us, first_us) else times_us + take(BRIEF_SAMPLES - len(times_us))


def collect(
    take: Take, estimate_us: float, precision_us: float = PRECISION_US, taken_us: Sequence[float] = ()
) -> list[float]:
    """Add to the samples that are taken until their median is settled."""
    times_us = list(taken_us)
    if estimate_us > BUDGET_US:
        return times_us + [time_us for _ in range(3 - len(times_us)) for time_us in take(1)]
    times_us += take((5 if estimate_us > 100 else 7) - len(times_us))
    while len(times_us) < MOST_SAMPLES and (left_us := BUDGET_US * PRECISION_US / precision_us - sum(times_us)) > 0:
        median, noise, count = summarise(times_us)
        needed = (1.253 * noise * median / (precision_us * max(1, median / LONG_US))) ** 2
        if count >= needed:
            break
        times_us += take(int(min(max(needed - count, 4), MOST_PER_BATCH, MOST_SAMPLES - count, 1 + left_us / median)))
    return times_us
