"""A job's constraints as the solver's, which turn a choice down as soon as they can tell."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter
from random import Random
from typing import Any

from constraint import Constraint

from ...jobs.constraints import Condition, Expression
from .readings import AS_GIVEN, Chosen, PartialConfig, Readings, Undecided

MOST_TESTS = 20_000_000  # of one condition
_PROBES = 16  # random configurations that a function is tried on, to see what it reads


class ScopeWidened(BaseException):
    """A function read a knob that it had not before, so the solving must be planned again."""


def getter_of(variables: Sequence[str]) -> Callable[[Chosen], Sequence[Any]]:
    """Gives the values of these variables as a sequence, however few they are."""
    if len(variables) > 1:
        return itemgetter(*variables)
    return lambda chosen: [chosen[variable] for variable in variables]


class Check(Constraint):
    """One condition, which is called as a function of the configuration. Its `scope` is the variables that it reads.

    A choice for which it raises an error passes for now, because another condition may be there to guard this one.
    """

    def __init__(self, reason: str, condition: Condition, readings: Readings) -> None:
        self.reason, self.scope = reason, list[str]()
        self.has_raised = False
        self._may_fail_early = False  # before it has read its whole scope
        self.tests_left = MOST_TESTS
        self._condition, self._config = condition, PartialConfig(readings)

    def preProcess(self, *_: Any) -> None:
        """The solver's own would drop values by equality, and so True along with 1."""

    def __call__(self, _variables: Any, _domains: Any, chosen: Chosen, _forward: Any = None) -> bool:
        self.tests_left -= 1
        if self.tests_left < 0:
            raise self.cannot_prune()
        try:
            return self._may_hold(chosen)
        except ZeroDivisionError:
            return False
        except Exception:
            self.has_raised = True
            return True

    def cannot_prune(self) -> ValueError:
        knobs = ", ".join(variable.removesuffix(AS_GIVEN) for variable in self.scope)
        return ValueError(
            f"the constraint behind {self.reason!r} reads {knobs} together, so it would be tested on more than "
            f"{MOST_TESTS} combinations: split it into constraints on fewer knobs, or give those knobs fewer values"
        )

    def allows(self, chosen: Chosen) -> bool:
        return self(None, None, chosen)

    def _may_hold(self, chosen: Chosen) -> bool:
        config = self._config
        config.__dict__ = chosen
        try:
            holds = bool(self._condition(config))
        except BaseException as error:
            is_for_want_of_a_knob = config._lacks and isinstance(error, Undecided | Exception)
            if not is_for_want_of_a_knob:
                raise
        if not config._lacks:
            return holds
        lacks, config._lacks = config._lacks, []
        if new := [variable for variable in dict.fromkeys(lacks) if variable not in self.scope]:
            self.scope += new
            self._may_fail_early = True
            raise ScopeWidened
        return True

    def raise_its_error(self, chosen: Chosen) -> None:
        """If it has one for this choice, which every condition has allowed."""
        self._config.__dict__ = chosen
        self._condition(self._config)

    def tested_at(self, order: Sequence[str]) -> list[str]:
        """The variables after each of which it is tested."""
        return self.scope if self._may_fail_early else [max(self.scope, key=order.index)]

    def probe(self, domains: Mapping[str, list[Any]]) -> None:
        """Find most of its scope, so that the solving seldom starts again, and see if it can fail on part of it."""
        rng = Random(0)
        failed_after: list[int] = []  # how many variables had been chosen
        for _ in range(_PROBES):
            chosen: Chosen = {}
            while self._allows_so_far(chosen):
                if len(chosen) == len(self.scope):
                    break
                variable = self.scope[len(chosen)]
                chosen[variable] = rng.choice(domains[variable])
            else:
                failed_after.append(len(chosen))
        self._may_fail_early = any(count < len(self.scope) for count in failed_after)

    def _allows_so_far(self, chosen: Chosen) -> bool:
        try:
            return self.allows(chosen)
        except ScopeWidened:
            return True


class TextCheck(Check):
    """An expression of plain knobs and fixed values, whose scope is known and which needs no configuration."""

    def __init__(self, reason: str, expression: Expression, readings: Readings) -> None:
        super().__init__(reason, expression, readings)
        self.scope = [name for name in expression.names if name in readings.plain]
        fixed = {name: readings.fixed[name] for name in expression.names if name in readings.fixed}
        self._function = partial(expression.function_of([*fixed, *self.scope]), *fixed.values())
        self._values_in = getter_of(self.scope)

    def _may_hold(self, chosen: Chosen) -> bool:
        return bool(self._function(*self._values_in(chosen)))


def _is_plain(names: Iterable[str], readings: Readings) -> bool:
    return all(name in readings.plain or not readings.lacking(name, {}) for name in names)


def checks_of(conditions: Mapping[str, Condition], readings: Readings) -> Iterator[Check]:
    """One for each function, and for each part of a text."""
    for reason, condition in conditions.items():
        for part in condition.parts() if isinstance(condition, Expression) else [condition]:
            if isinstance(part, Expression) and _is_plain(part.names, readings):
                yield TextCheck(reason, part, readings)
            else:
                check = Check(reason, part, readings)
                check.probe(readings.domains)
                yield check
