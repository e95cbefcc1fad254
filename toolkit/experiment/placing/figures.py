"""What the times of a launch's blocks add up to. It sees only numbers."""

from typing import NamedTuple

import numpy as np

from ...worker.data.layout import Array
from ...worker.kernel.watching import BlockLog

STEPS = 100  # of the launch's time, for the waves in flight
LEAST_US = 0.001  # a block's life, where it was shorter than the clock's step
STRAGGLER_SHARE = 0.95  # a block that ends after this much of the launch is among its last


class Figures(NamedTuple):
    """Where only some blocks were logged, each counts for those that it stands for."""

    span_us: float  # from the first start to the last end
    waves: Array  # in flight, over each step
    blocks: Array  # that each CU ran
    busy: Array  # each CU's share of the span, from its first start to its last end
    block_us: float  # the median life
    straggler_us: float  # that of the last to end
    straggler_blocks: float  # how many their CUs ran, at the median
    lost: float  # the share of the span that an even load would save


def _waves_in_flight(log: BlockLog, lives_us: Array, span_us: float) -> Array:
    """Each block's waves are spread over its life."""
    waves = log.wave_us / lives_us * log.every
    times_us, changes = np.r_[log.start_us, log.start_us + lives_us], np.r_[waves, -waves]
    order = np.argsort(times_us)
    times_us, in_flight = times_us[order], np.cumsum(changes[order])
    wave_us = np.r_[0, np.cumsum(in_flight[:-1] * np.diff(times_us))]
    return np.diff(np.interp(np.linspace(0, span_us, STEPS + 1), times_us, wave_us)).clip(0) / (span_us / STEPS)


def _lost_share(waves: Array, ends_us: Array) -> float:
    """Time is lost only if both the waves in flight and the rate at which blocks end fall off.

    A busy CU favours its oldest waves, so its blocks end one by one while it still works at its full rate. And uneven
    blocks may end at any rate while every CU is full.
    """
    ends_us = np.sort(ends_us)
    rates = (np.arange(1, len(ends_us) + 1) / ends_us)[ends_us >= ends_us[-1] / 10]
    by_waves = 1 - waves.mean() / waves.max() if waves.any() else 0
    return float(min(by_waves, 1 - rates[-1] / rates.max()))


def figures_of(log: BlockLog, cus: Array, cu_count: int) -> Figures:
    """`cus` has each block's."""
    lives_us = np.maximum(log.end_us - log.start_us, LEAST_US)
    ends_us = log.start_us + lives_us
    span_us = float(ends_us.max())
    blocks = np.bincount(cus, minlength=cu_count) * log.every
    first_us, last_us = np.full(len(blocks), span_us), np.zeros(len(blocks))
    np.minimum.at(first_us, cus, log.start_us)
    np.maximum.at(last_us, cus, ends_us)
    waves = _waves_in_flight(log, lives_us, span_us)
    is_straggler = ends_us >= STRAGGLER_SHARE * span_us
    return Figures(
        span_us=span_us,
        waves=waves,
        blocks=blocks,
        busy=(last_us - first_us).clip(0) / span_us,
        block_us=float(np.median(lives_us)),
        straggler_us=float(np.median(lives_us[is_straggler])),
        straggler_blocks=float(np.median(blocks[cus[is_straggler]])),
        lost=_lost_share(waves, ends_us),
    )
