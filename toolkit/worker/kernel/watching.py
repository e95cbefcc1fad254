"""Measure a watched kernel, and read where and when the blocks of one of its samples ran."""

from statistics import median
from typing import NamedTuple

import numpy as np

from ...runtime.watching import SETTING_NAME, unwatched
from ..data.layout import Array
from ..measuring.warming import Preparation
from .measurement import KernelMeasurement
from .trial import KernelTrial

# The words of a block's record, as in watch.h.
START, PLACE, BLOCK, ENDS = range(4)
# A log that spans this much more than the median sample is of one that something disturbed.
LONGEST_SHARE, SLACK_US, MOST_TRIES = 1.15, 1.0, 5


class BlockLog(NamedTuple):
    """An element for each block that was logged. Times are from the first one's start."""

    block: Array
    place: Array  # as the hardware gives it
    start_us: Array
    end_us: Array
    wave_us: Array  # the sum of its waves' lives
    every: int  # one block in this many was logged


def _block_log(records: Array, ticks_per_us: float, every: int) -> BlockLog:
    records = records[records[:, START] != 0].view(np.int64)  # the last group may lack the block that was chosen
    starts = records[:, START]
    lives_us = np.maximum(records[:, ENDS:] - starts[:, None], 0) / ticks_per_us
    start_us = (starts - starts.min()) / ticks_per_us
    end_us = start_us + lives_us.max(1)
    return BlockLog(records[:, BLOCK], records[:, PLACE], start_us, end_us, lives_us.sum(1), every)


class WatchedMeasurement(KernelMeasurement):
    """Its row gets the columns `log`, and `resources`: the kernel's as it is, and as it is when watched."""

    def _load(self) -> None:
        variant, backend = self._setup.variant, self._runner.backend
        assert variant.watched is not None
        kernels = (backend.compile(each)[variant.watched] for each in (unwatched(variant), variant))
        self._columns["resources"] = [kernel.resources for kernel in kernels]
        super()._load()

    def _latest_log(self, trial: KernelTrial) -> BlockLog:
        every = 2 ** self._setup.arguments[SETTING_NAME]["shift"]
        return _block_log(trial[f"{SETTING_NAME}.records"], self._runner.timer.ticks_per_us, every)

    def _sample(self, trial: KernelTrial, preparation: Preparation, first_us: float) -> list[float]:
        times_us = super()._sample(trial, preparation, first_us)
        logs = [self._latest_log(trial)]
        while len(logs) < MOST_TRIES and logs[-1].end_us.max() > LONGEST_SHARE * median(times_us) + SLACK_US:
            self._time(trial, 1, preparation)
            logs.append(self._latest_log(trial))
        self._columns["log"] = min(logs, key=lambda log: log.end_us.max())
        return times_us
