"""What a constraint reads while only some of the knobs have been chosen."""

from collections.abc import Callable, Iterator
from typing import Any

from ...results.rows import Knobs
from ...worker.data.config import Config
from .points import Axes

# A value for each of the solver's variables that it has chosen so far.
Chosen = dict[str, Any]

AS_GIVEN = " as given"
_MOST_PROBED = 64  # of one knob's values


class Undecided(BaseException):
    """A constraint read something that follows a variable not yet chosen. Its own `except Exception` lets this by."""


def _differ(a: Any, b: Any) -> bool:
    return a is not b and repr(a) != repr(b)


def _some_of(values: list[Any]) -> list[Any]:
    spread = values[:: len(values) // _MOST_PROBED + 1]
    return [*spread, values[-1], *(value for value in values if value is None)]


def _corners(axes: Axes) -> Iterator[Knobs]:
    """Points to change one knob of. A job fills in for None, so one has None wherever that is offered."""
    yield {name: values[0] for name, values in axes.items()}
    yield {name: values[-1] for name, values in axes.items()}
    yield {name: None if any(value is None for value in values) else values[0] for name, values in axes.items()}


class Readings:
    """How the values that constraints read follow the knobs.

    Most are a knob's own value, or are fixed, as the device is. The job works out the rest, such as `block_size` from
    its sides, and which knobs those follow is found by changing one at a time.

    Args:
        axes: The values of each knob.
        values_at: Everything that a constraint can read, at a point.

    Attributes:
        domains: The values of each of the solver's variables, which are the knobs, in order.
        plain: The names that are variables, and read just as they are chosen.
        fixed: The values that follow no knob.
    """

    def __init__(self, axes: Axes, values_at: Callable[[Knobs], dict[str, Any]]) -> None:
        self._values_at = values_at
        self._first = next(_corners(axes))
        self.at_first = values_at(self._first)
        followed, altered = self._probe(axes)
        self.plain = followed.keys() & axes.keys() - altered
        # Any other knob gets another name, so that its value as given is not taken for its value as read.
        variable_of = {knob: knob if knob in self.plain else knob + AS_GIVEN for knob in axes}
        self.domains = {variable_of[knob]: values for knob, values in axes.items()}
        self._followed = {name: {knob: variable_of[knob] for knob in knobs} for name, knobs in followed.items()}
        whole = Config(self.at_first)
        self.fixed = {name: whole[name] for name in whole if name not in followed}
        self._worked_out: dict[tuple[object, ...], Any] = {}

    def _probe(self, axes: Axes) -> tuple[dict[str, dict[str, None]], set[str]]:
        """The knobs that each value follows, and the knobs that do not always read as they were given."""
        followed: dict[str, dict[str, None]] = {}
        altered = set()
        changes = [(knob, value) for knob, values in axes.items() for value in _some_of(values)]
        for corner in _corners(axes):
            before = self._values_at(corner)
            for knob, value in changes:
                point = corner | {knob: value}
                for name, read in self._values_at(point).items():
                    if _differ(read, before.get(name)):
                        followed.setdefault(name, {})[knob] = None
                    if name in point and _differ(read, point[name]):
                        altered.add(name)
        return followed, altered

    def lacking(self, name: str, chosen: Chosen) -> list[str]:
        """The variables that must still be chosen before this can be read."""
        return [variable for variable in self._followed.get(name, {}).values() if variable not in chosen]

    def work_out(self, name: str, chosen: Chosen) -> Any:
        """A value that lacks nothing. It raises `KeyError` as a configuration does, if there is none of that name."""
        knobs = {knob: chosen[variable] for knob, variable in self._followed.get(name, {}).items()}
        key = (name, *map(id, knobs.values()))  # since 1 equals True, and not every value can be hashed
        if key not in self._worked_out:
            self._worked_out[key] = Config(self._values_at(self._first | knobs))[name]
        return self._worked_out[key]


class PartialConfig(Config):
    """A configuration that raises `Undecided` for what cannot be read yet, and notes the variables that it `_lacks`.

    Its `__dict__` is set to what has been chosen, so that `c.name` costs no more than any attribute.
    """

    __slots__ = ("_lacks", "_readings", "_reads", "_values")

    def __init__(self, readings: Readings) -> None:
        super().__init__(readings.at_first)
        self._readings = readings
        self._lacks: list[str] = []

    def __getitem__(self, name: str) -> Any:
        chosen = self.__dict__
        if name in chosen:
            return chosen[name]
        if name in self._readings.fixed:
            return self._readings.fixed[name]
        if lacking := self._readings.lacking(name, chosen):
            self._lacks += lacking
            raise Undecided
        return self._readings.work_out(name, chosen)
