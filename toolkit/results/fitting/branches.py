"""From what each setting loses on each problem to a rule's branches."""

from collections.abc import Mapping, Sequence
from math import inf, isfinite, nextafter, sqrt
from typing import Any, NamedTuple

import numpy as np

from ..rows import Knobs, spelled
from .cases import Cases
from .partition import Box, Costs, Cut, Places, cost_of, fewest_boxes

MOST_CELLS = 10**7
# Losses past the tolerance count in these steps, up to a loss at which any setting is as useless as another.
_LOSS_STEP, _WORST_LOSS = 0.001, 100
# In a tie, a problem just outside a branch counts this much, and where it was not measured as this loss.
_NEIGHBOUR_WEIGHT, _UNKNOWN_LOSS = 0.25, 3
# What is known of a setting just across a threshold, the safest first.
_WORKS, _UNKNOWN, _FAILS = range(3)


class Branch(NamedTuple):
    """A setting, and when it applies if no earlier branch does."""

    equal: Mapping[str, Any]
    at_most: Mapping[str, float]
    setting: Knobs

    def applies(self, problem: Mapping[str, Any]) -> bool:
        is_its_kind = all(problem[name] == value for name, value in self.equal.items())
        return is_its_kind and all(problem[name] <= limit for name, limit in self.at_most.items())

    @property
    def condition(self) -> str:
        tests = [f"{name} == {value!r}" for name, value in self.equal.items()]
        tests += [f"{name} <= {limit:,}" for name, limit in self.at_most.items()]
        return " and ".join(tests)


def is_size(values: Sequence[Any]) -> bool:
    """Whether an input has thresholds. Any other is a category, with a rule for each value."""
    return all(type(value) in (int, float) and isfinite(value) and abs(value) < 2**63 for value in values)


def values_seen(cases: Cases, name: str) -> list[Any]:
    """An input's values. Those of a size are in order, and of one type."""
    values = list(dict.fromkeys(problem[name] for problem in cases.problems))
    if not is_size(values):
        return values
    return sorted(map(float, values) if float in map(type, values) else values)


def _between(low: float, high: float) -> float:
    """A round number from `low` up to but not `high`, near their middle on the scale that sizes are swept on."""
    middle = sqrt(low * high) if low > 0 else (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 17))
    found = next((each for each in rounded if low <= each < high), low)
    return max(int(found // 1), low) if isinstance(low, int) else found


class _Group(NamedTuple):
    """The problems of one category, in boxes."""

    equal: dict[str, Any]
    boxes: list[Box]


class Fitter:
    """Fits branches to a table's cases. A setting that failed is worst, and then one that was not measured."""

    def __init__(self, cases: Cases, inputs: Mapping[str, list[Any]], tolerance: float) -> None:
        self._cases = cases
        self._sizes = {name: values for name, values in inputs.items() if is_size(values)}
        self._categories = [name for name in inputs if name not in self._sizes]
        self._positions = np.zeros((len(cases.problems), len(self._sizes)), np.int64)
        for axis, (name, values) in enumerate(self._sizes.items()):
            self._positions[:, axis] = np.searchsorted(values, [problem[name] for problem in cases.problems])
        self._settings = self._candidates()
        self._losses = self._grid("loss")
        self._failed, self._worked = np.isinf(self._losses), np.isfinite(self._losses)
        self._costs = self._priced(self._losses, self._grid("loss_beyond_noise"), tolerance)
        self.doubts: list[str] = []

    def _candidates(self) -> Places:
        """A setting that worked on one problem only, and lost there, can serve no branch better than the winner."""
        cells = self._cases.cells
        uses = cells.loc[cells["status"] == "ok", "setting"].value_counts()
        settings = np.union1d(uses.index[uses > 1], self._cases.best["setting"]).astype(np.int64)
        if len(settings) * len(self._positions) > MOST_CELLS:
            raise ValueError(
                f"{len(self._positions):,} problems by {len(settings):,} settings is more than the {MOST_CELLS:,} "
                "pairs that a rule is fitted on: select fewer of either"
            )
        return settings

    def _grid(self, column: str) -> Costs:
        cells = self._cases.cells[self._cases.cells["setting"].isin(self._settings)]
        grid = np.full((len(self._positions), len(self._settings)), np.nan)
        grid[cells["problem"], np.searchsorted(self._settings, cells["setting"])] = cells[column]
        return grid

    def _priced(self, losses: Costs, beyond_noise: Costs, tolerance: float) -> Costs:
        """Each kind of fault costs more than all the lesser ones together."""
        losses, beyond_noise = (
            np.where(self._worked, each, 0).clip(max=_WORST_LOSS) for each in (losses, beyond_noise)
        )
        tie_break = losses / (losses.max(1).sum() + 1)
        costs = np.ceil((beyond_noise - tolerance).clip(min=0) / _LOSS_STEP) + tie_break
        for is_at_fault in (~self._worked & ~self._failed, self._failed):
            costs[is_at_fault] = np.ceil(costs.max(1).sum()) + 1
        return costs

    def _groups(self, categories: Sequence[str], most: int) -> list[_Group]:
        members: dict[tuple[Any, ...], list[int]] = {}
        for number, problem in enumerate(self._cases.problems):
            members.setdefault(tuple(problem[name] for name in categories), []).append(number)
        groups = []
        for values, numbers in members.items():
            problems = np.array(numbers)
            boxes = fewest_boxes(self._costs[problems], self._positions[problems], most)
            boxes = [box._replace(problems=problems[box.problems]) for box in boxes]
            groups.append(_Group(dict(zip(categories, values, strict=True)), boxes))
        return groups

    def _fewest_groups(self, most: int) -> list[_Group]:
        """The rule does not ask for a category that makes no difference."""

        def merit(groups: list[_Group]) -> tuple[int, int]:
            return sum(int(cost_of(group.boxes)) for group in groups), sum(len(group.boxes) for group in groups)

        categories, groups = self._categories, self._groups(self._categories, most)
        for name in self._categories:
            fewer = [other for other in categories if other != name]
            pooled = self._groups(fewer, most)
            if merit(pooled) <= merit(groups):
                categories, groups = fewer, pooled
        return groups

    def _across(self, box: Box, cut: Cut, group: Places) -> tuple[Places, Places]:
        """The problems that a box faces across one of its cuts, and how many positions past the cut each lies."""
        for cuts, is_within in ((box.below, np.less_equal), (box.above, np.greater)):
            for side in (each for each in cuts if each.axis != cut.axis):
                group = group[is_within(self._positions[group, side.axis], side.low)]
        along = self._positions[group, cut.axis]
        distance = along - cut.high if cut in box.below else cut.low - along
        return group[distance >= 0], distance[distance >= 0]

    def _steadied(self, box: Box, group: Places) -> Box:
        """With the setting, of those that are as near the best, that also holds up best just outside the box.

        Many tie at a small size, and most of them are far behind before the next size that was measured.
        """
        faced = (self._across(box, cut, group) for cut in (*box.below, *box.above))
        neighbours = [problems[distance == 0] for problems, distance in faced]
        if not neighbours:
            return box
        outside = np.nan_to_num(self._losses[np.concatenate(neighbours)], nan=_UNKNOWN_LOSS, posinf=_WORST_LOSS)
        inside = np.where(self._worked[box.problems], self._losses[box.problems], 0)
        regret = np.log1p(inside).sum(0) + _NEIGHBOUR_WEIGHT * np.log1p(outside).sum(0)
        is_as_near = np.floor(self._costs[box.problems].sum(0)) <= box.cost
        return box._replace(setting=int(np.where(is_as_near, regret, inf).argmin()))

    def _risk(self, box: Box, cut: Cut, group: Places) -> int:
        problems, distance = self._across(box, cut, group)
        failure = min(distance[self._failed[problems, box.setting]], default=inf)
        success = min(distance[self._worked[problems, box.setting]], default=inf)
        if failure < inf and failure <= success:
            return _FAILS
        return _WORKS if success == min(distance, default=inf) else _UNKNOWN

    def _threshold(self, cut: Cut, boxes: list[Box], group: Places) -> float:
        """Nobody knows where in a gap a setting stops working, so the whole gap goes to the safer side."""
        name, values = list(self._sizes.items())[cut.axis]
        low, high = values[cut.low], values[cut.high]
        lower = max(self._risk(box, cut, group) for box in boxes if cut in box.below)
        upper = max(self._risk(box, cut, group) for box in boxes if cut in box.above)
        just_below = high - 1 if isinstance(high, int) else nextafter(high, -inf)
        if lower == upper == _FAILS and low < just_below:
            self.doubts.append(f"between {name}={low} and {high}, each side's setting failed on the other side")
        if lower == upper:
            return _between(low, high)
        return low if lower > upper else just_below

    def _first_failure(self, box: Box) -> int | None:
        return next(iter(box.problems[self._failed[box.problems, box.setting]]), None)

    def _setting(self, box: Box) -> Knobs:
        return self._cases.setting(int(self._settings[box.setting]))

    def branches(self, most: int) -> list[Branch]:
        """At most so many for each category."""
        names, branches = list(self._sizes), []
        for equal, found in self._fewest_groups(most):
            group = np.concatenate([box.problems for box in found])
            boxes = [self._steadied(box, group) for box in found]
            cuts = dict.fromkeys(cut for box in boxes for cut in box.below)
            thresholds = {cut: self._threshold(cut, boxes, group) for cut in cuts}
            for box in boxes:
                if (problem := self._first_failure(box)) is not None:
                    raise ValueError(
                        f"with max_branches={most}, no rule was found that avoids every failure, such as that of "
                        f"{spelled(self._setting(box))} at {spelled(self._cases.problems[problem])}: raise "
                        "max_branches, or sweep a setting that works at more sizes"
                    )
                at_most = {names[cut.axis]: thresholds[cut] for cut in box.below}  # a later cut is the tighter
                branches.append(Branch(equal, at_most, self._setting(box)))
        return branches

    def single(self) -> Knobs | None:
        """The setting with the least mean loss, of those that worked on every problem."""
        totals = np.where(self._worked, self._losses, inf).sum(0)
        return self._cases.setting(int(self._settings[totals.argmin()])) if np.isfinite(totals).any() else None
