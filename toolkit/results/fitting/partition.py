"""Cut a space of problems into a few boxes, with one setting for each, at the least cost. It sees only numbers."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Places = NDArray[np.int64]
Costs = NDArray[np.float64]

# With several axes, the search starts afresh from about this many first cuts.
_FIRST_CUTS = 24


class Cut(NamedTuple):
    """The gap between two neighbouring positions on an axis."""

    axis: int
    low: int
    high: int


class Box(NamedTuple):
    """Some problems, the setting that costs least over them, and the cuts that they lie below and above."""

    problems: Places
    setting: int
    cost: float
    below: tuple[Cut, ...] = ()
    above: tuple[Cut, ...] = ()


def cost_of(boxes: list[Box]) -> float:
    return sum(box.cost for box in boxes)


def _best_starts(costs: Costs, most: int) -> Iterator[list[int]]:
    """For 2, 3 and up to `most` runs of rows, each paying for one column: the rows at which the later runs start."""
    totals = np.vstack([np.zeros(costs.shape[1]), costs.cumsum(0)])
    least = totals.min(1)  # of the first n rows, in as many runs as there are so far
    earlier: list[tuple[Costs, Places]] = []
    for runs in range(1, min(most, len(costs))):
        least[:runs] = np.inf  # no run is empty
        ending = totals[1:] + np.minimum.accumulate(least[:-1, None] - totals[:-1])
        earlier.append((least, ending.argmin(1)))
        least = np.append(np.inf, ending.min(1))
        starts = [len(costs)]
        for before, columns in reversed(earlier):
            end = starts[0]
            starts.insert(0, int(np.argmin(before[:end] - totals[:end, columns[end - 1]])))
        yield starts[:-1]


class _Search:
    """Along one axis it finds the best cuts there are. Across several, it cuts one box at a time."""

    def __init__(self, costs: Costs, positions: Places, most: int) -> None:
        self._costs, self._positions, self._most = costs, positions, most

    def box(self, problems: Places, below: tuple[Cut, ...] = (), above: tuple[Cut, ...] = ()) -> Box:
        totals = self._costs[problems].sum(0)
        return Box(problems, int(totals.argmin()), float(totals.min()), below, above)

    def divided(self, box: Box, cuts: list[Cut]) -> list[Box]:
        along = self._positions[box.problems, cuts[0].axis]
        part = np.searchsorted([cut.low for cut in cuts], along)
        return [
            self.box(box.problems[part == i], (*box.below, *cuts[i : i + 1]), (*box.above, *cuts[:i][-1:]))
            for i in range(len(cuts) + 1)
        ]

    def _divisions(self, box: Box, most: int) -> Iterator[list[Box]]:
        """The best way to cut a box along each axis, into each number of parts."""
        for axis, along in enumerate(self._positions[box.problems].T):
            order = np.argsort(along, kind="stable")
            values, firsts = np.unique(along[order], return_index=True)
            costs = np.add.reduceat(self._costs[box.problems[order]], firsts)
            for starts in _best_starts(costs, most):
                yield self.divided(box, [Cut(axis, int(values[i - 1]), int(values[i])) for i in starts])

    def grown(self, start: list[Box]) -> list[list[Box]]:
        """The cheapest partition of each size that comes of cutting these boxes further."""
        found = {len(start): start}
        divisions: dict[object, list[list[Box]]] = {}
        for count in range(len(start), self._most):
            boxes, room = found.get(count, []), self._most - count + 1
            for i, box in enumerate(boxes):
                key = box.below, box.above
                if key not in divisions:
                    divisions[key] = list(self._divisions(box, room))
                for parts in divisions[key]:
                    trial = [*boxes[:i], *parts, *boxes[i + 1 :]]
                    if len(parts) <= room and cost_of(trial) <= cost_of(found.get(len(trial), trial)):
                        found[len(trial)] = trial
        return list(found.values())

    def first_cuts(self) -> Iterator[Cut]:
        """Some on each axis, since a cut that gains nothing itself may let the next ones gain."""
        axes = self._positions.shape[1]
        for axis, along in enumerate(self._positions.T):
            cuts = [Cut(axis, low, high) for low, high in pairwise(np.unique(along).tolist())]
            stride = -(-len(cuts) * axes // _FIRST_CUTS) or 1
            yield from cuts[stride // 2 :: stride]


def fewest_boxes(costs: Costs, positions: Places, most: int) -> list[Box]:
    """The partition with the least whole cost, then the fewest boxes, then the least cost.

    A problem is in the first box whose `below` cuts it is below.

    Args:
        costs: For each problem and setting. Fractions only break ties, so over all problems they must total under 1.
        positions: For each problem and axis.
        most: The most boxes.
    """
    search = _Search(costs, positions, most)
    whole = search.box(np.arange(len(costs)))
    if whole.cost < 1:
        return [whole]
    found = search.grown([whole])
    if positions.shape[1] > 1 and most > 2:
        for cut in search.first_cuts():
            found += search.grown(search.divided(whole, [cut]))
    return min(found, key=lambda boxes: (int(cost_of(boxes)), len(boxes), cost_of(boxes)))
