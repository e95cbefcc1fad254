"""Versions that are measured in turn, round after round, until their ratios are settled."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import count
from math import prod

from ...results.ranking import Objective
from ...results.rows import Knobs, Row
from ...worker.data.snapshots import Snapshot
from ...worker.data.values import Buffer
from ...worker.measuring.warming import SMALL_BYTES
from ..loop import Loop
from ..session import Session
from .ratios import Estimate, estimate, lasting_bias

LEAST_ROUNDS, MOST_ROUNDS = 8, 400
# More rounds are of no use once chance widens an interval by under this, or by under this share of its lasting bias.
FINE_ENOUGH, BIAS_SHARE = 0.001, 1 / 3
SPARE_ROUNDS = 2  # a version may be disturbed in these, and in a quarter of the rest


class Version:
    """One configuration of a job, and its rows so far."""

    def __init__(self, name: str, session: Session, config: Knobs, by: Objective) -> None:
        self.name, self.session, self._config, self._by = name, session, config, by
        self.failure: Row | None = None  # the row that put it out
        self._rows: dict[int, Row] = {}  # by round
        self._disturbed: list[Row] = []

    @cached_property
    def _arrays(self) -> list[Buffer]:
        return self.session.job.arrays(self._config, self.session.machine)

    @property
    def _large_arrays(self) -> list[int]:
        return [each.layout.size_bytes for each in self._arrays if each.layout.size_bytes > SMALL_BYTES]

    @property
    def longest_array(self) -> int:
        """In elements, and of the data alone, since work space follows the method."""
        return max((prod(each.layout.shape) for each in self._arrays if isinstance(each, Snapshot)), default=0)

    def _note(self, number: int, row: Row) -> None:
        if row["status"] == "ok":
            self._rows[number] = row
            return
        if row["status"] == "disturbed":
            self._disturbed.append(row)
        if row["status"] != "disturbed" or len(self._disturbed) > SPARE_ROUNDS + number // 4:
            self.failure = row

    def measure(self, number: int) -> None:
        """It ends before the next begins, as they may be in different workers."""
        loop = Loop(self.session, self._note, most_devices=1, repeat=True)
        loop.add(number, self._config)
        loop.finish()

    def rows(self) -> dict[int, Row]:
        """Those with its usual timer, since a stall of the host can make a function's gate fail once."""
        timers = Counter(row["timer"] for row in self._rows.values())
        usual = max(timers, key=timers.__getitem__, default=None)
        return {number: row for number, row in self._rows.items() if row["timer"] == usual}

    def typical(self) -> Row:
        """The row of its median round, or else of its failure."""
        if self.failure or not self._rows:
            return self.failure or self._disturbed[-1]
        in_order = sorted(self.rows().values(), key=self._by.value)
        return in_order[len(in_order) // 2]

    def values(self) -> dict[int, float]:
        """By round. Round 0 uploads and compiles, and does not count."""
        values = {number: self._by.value(row) for number, row in self.rows().items() if number}
        return {number: value for number, value in values.items() if value > 0}

    def can_go_on(self) -> bool:
        if self.failure or self.session.machine.backend == "emulator":
            return False
        return not self._rows or any(self._by.value(row) > 0 for row in self._rows.values())

    def against(self, first: "Version") -> tuple[Estimate, float] | None:
        """Its ratio to `first` and that ratio's lasting bias, if they have enough rounds in common."""
        firsts, others = first.values(), self.values()
        shared = sorted(firsts.keys() & others.keys())
        if len(shared) < LEAST_ROUNDS:
            return None
        row, share_a_worker = self.typical(), first.session.job.runner is self.session.job.runner
        have_like_arrays = self._large_arrays == first._large_arrays
        bias = lasting_bias(first.typical(), row, self._by.column_for(row), share_a_worker, have_like_arrays)
        return estimate([firsts[number] for number in shared], [others[number] for number in shared]), bias


def _is_settled(version: Version, first: Version, is_late: bool) -> bool:
    """By the interval's width and never by its verdict, or chance would get many tries at a difference."""
    if (found := version.against(first)) is None:
        return False
    (_, half_width), bias = found
    return is_late or half_width <= max(FINE_ENOUGH, BIAS_SHARE * bias)


def play(versions: Sequence[Version], seconds: float) -> None:
    """Rounds come in pairs, a shuffled order and its reverse, so that neither a drift nor a place favours a version."""
    first, *others = versions
    for version in versions:
        version.measure(0)
    shuffler, deadline = random.Random(0), time.monotonic() + seconds
    for number in count(1, 2):
        others = [version for version in others if version.can_go_on()]
        is_late = time.monotonic() > deadline
        if number > MOST_ROUNDS or not first.can_go_on() or all(_is_settled(each, first, is_late) for each in others):
            return
        order = shuffler.sample([first, *others], 1 + len(others))
        for own_number, own_order in ((number, order), (number + 1, order[::-1])):
            for version in own_order:
                if not version.failure:
                    version.measure(own_number)
