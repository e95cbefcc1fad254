"""The points that meet some constraints, found by python-constraint without visiting every combination."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from math import prod, sqrt
from random import Random
from typing import Any

import numpy as np
from constraint import OptimizedBacktrackingSolver, Problem

from ...jobs.constraints import Condition
from ...results.rows import Knobs
from ...worker.data.layout import Array
from .checks import MOST_TESTS, Check, ScopeWidened, checks_of, getter_of
from .points import Axes, Points, code_type
from .readings import Chosen, Readings

# Work that may pass a limit is first estimated from this many samples, and refused if it is this many times over.
SAMPLES, MARGIN = 300, 1.5
_BATCH = 500  # solutions


class _TooMany(Exception):
    """More points meet the constraints than may."""


class _InOrder(OptimizedBacktrackingSolver):
    """Chooses the variables in the order in which they were added."""

    def getSortedVariables(self, domains: Mapping[str, Any], _: Any) -> list[str]:
        return list(domains)


def _least_share(passed: int, tried: int) -> float:
    """The share that passes is very likely more than this, which is three standard errors below the sample's."""
    standard_error = sqrt(passed * (1 - passed / tried))
    return max(0, passed - 3 * standard_error) / tried


def _codes_of(ids: Array, values: list[Any]) -> Array:
    """The place in `values` of each object. It goes by identity, since 1 equals True."""
    known = np.fromiter(map(id, values), np.uintp, len(values))
    order = known.argsort()
    return order[known[order].searchsorted(ids)]


class _Group:
    """Variables that constraints tie to each other and to no others, so that they are solved by themselves."""

    def __init__(self, domains: Axes, checks: list[Check]) -> None:
        self.combinations = prod(map(len, domains.values()))
        self._given, self._checks = domains, checks
        self._joint_checks = [check for check in checks if len(check.scope) > 1]
        self._domains = {variable: self._allowed_alone(variable) for variable in domains}
        self.order = self._order()

    def _allowed_alone(self, variable: str) -> list[Any]:
        values = self._given[variable]
        for check in self._checks:
            if check.scope == [variable]:
                values = [value for value in values if check.allows({variable: value})]
        return values

    def _order(self) -> list[str]:
        """Whichever check needs the fewest more combinations has its variables next, in the order that it reads."""
        order: list[str] = []
        while True:
            lacking = ([variable for variable in check.scope if variable not in order] for check in self._joint_checks)
            nearest = min(filter(None, lacking), key=self._count, default=None)
            if nearest is None:
                return order or list(self._domains)
            order += nearest

    def _count(self, variables: Iterable[str]) -> int:
        return prod(len(self._domains[variable]) for variable in variables)

    def _refuse_if_hopeless(self, most: int) -> None:
        """Follow random choices through the variables, to estimate from below how many there are after each."""
        rng, count = Random(0), 1.0
        survivors: list[Chosen] = [{}]
        overworked = None
        for variable in self.order:
            values = self._domains[variable]
            count *= len(values)
            survivors = [parent | {variable: rng.choice(values)} for parent in rng.choices(survivors, k=SAMPLES)]
            for check in self._joint_checks:
                if survivors and variable in check.tested_at(self.order):
                    overworked = overworked or (check if count > MARGIN * MOST_TESTS else None)
                    tried, survivors = len(survivors), list(filter(check.allows, survivors))
                    count *= _least_share(len(survivors), tried)
            if not survivors:
                break
        self._raise_errors(survivors)
        if count > MARGIN * most:
            raise _TooMany
        if overworked:
            raise overworked.cannot_prune()

    def _raise_errors(self, solutions: list[Chosen]) -> None:
        for check in self._checks:
            for solution in solutions if check.has_raised else ():
                check.raise_its_error(solution)

    def _batches(self) -> Iterator[list[Chosen]]:
        problem = Problem(_InOrder(forwardcheck=False))
        for variable in self.order:
            problem.addVariable(variable, self._domains[variable])
        for check in self._joint_checks:
            problem.addConstraint(check, check.tested_at(self.order))
        solutions = problem.getSolutionIter()
        while batch := list(islice(solutions, _BATCH)):
            self._raise_errors(batch)
            yield batch

    def _ids(self, most: int) -> Array:
        """A row for each solution, of the identities of its values, which take far less room than it does."""
        count, ids = 0, [np.empty(0, np.uintp)]
        for batch in self._batches():
            count += len(batch)
            if count > most:
                raise _TooMany
            values = chain.from_iterable(map(getter_of(self.order), batch))
            ids.append(np.fromiter(map(id, values), np.uintp))
        return np.concatenate(ids).reshape(count, len(self.order))

    def solve(self, most: int) -> dict[str, Array]:
        """For each variable, the place among its values of each solution's. There may be `most` solutions."""
        if not self._count(self.order):
            return {variable: np.empty(0, int) for variable in self.order}
        if self._count(self.order) > min(most, MOST_TESTS):
            self._refuse_if_hopeless(most)
        columns = zip(self.order, self._ids(most).T, strict=True)
        return {variable: _codes_of(ids, self._given[variable]) for variable, ids in columns}


def _groups(domains: Axes, checks: list[Check]) -> list[_Group]:
    """The smallest first."""
    tied = [[variable] for variable in domains]
    for check in checks:
        joined = [variables for variables in tied if set(variables) & set(check.scope)]
        tied = [variables for variables in tied if variables not in joined] + [[*chain.from_iterable(joined)]]
    groups = []
    for variables in filter(None, tied):
        own_checks = [check for check in checks if set(variables) & set(check.scope)]
        groups.append(_Group({variable: domains[variable] for variable in variables}, own_checks))
    return sorted(groups, key=lambda group: group.combinations)


def _solved_groups(domains: Axes, checks: list[Check], most: int) -> list[dict[str, Array]] | None:
    """Each group's solutions, or None if there are no points."""
    for check in checks:
        check.tests_left = MOST_TESTS
        if not check.scope:
            if not check.allows({}):
                return None
            check.raise_its_error({})
    solved = []
    errors: list[Exception] = []
    for group in _groups(domains, checks):
        try:
            solved.append(group.solve(most))
        except Exception as error:  # a later group may be empty, or turn out to be tied to this one
            errors.append(error)
            continue
        count = len(solved[-1][group.order[0]])
        if not count:
            return None
        most //= count
    if errors:
        raise min(errors, key=lambda error: isinstance(error, _TooMany))  # a constraint's own error says more
    return solved


def _crossed(domains: Axes, solved: list[dict[str, Array]]) -> Array:
    """The codes of every combination of the groups' solutions, in the order of the whole product."""
    counts = [len(next(iter(group.values()))) for group in solved]
    codes = np.empty((len(domains), prod(counts)), code_type(domains))
    for number, group in enumerate(solved):
        for variable, column in group.items():
            row = codes[list(domains).index(variable)]
            row.reshape(prod(counts[:number]), len(column), -1)[:] = column[:, None]
    return codes.take(np.lexsort(codes[::-1]), axis=1) if domains else codes


def solve(
    axes: Axes, conditions: Mapping[str, Condition], values_at: Callable[[Knobs], dict[str, Any]], most: int
) -> Points:
    """The combinations of `axes` that meet the `conditions`, with the last knob changing fastest.

    Args:
        axes: The values of each knob.
        conditions: Each by the reason for not meeting it.
        values_at: Everything that a condition can read, at a point.
        most: How many points there may be. More are refused with a `ValueError`.
    """
    readings = Readings(axes, values_at)
    checks = list(checks_of(conditions, readings))
    try:
        while True:
            with suppress(ScopeWidened):
                solved = _solved_groups(readings.domains, checks, most)
                break
    except _TooMany:
        raise ValueError(
            f"of the {prod(map(len, axes.values()))} configurations that these knobs give, more than the limit of "
            f"{most} meet the constraints: give fewer values, or more constraints"
        ) from None
    if solved is None:
        return Points(axes, np.empty((len(axes), 0), int))
    return Points(axes, _crossed(readings.domains, solved))
