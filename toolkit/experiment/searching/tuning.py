"""`tune`'s course: a search for each problem, with enough rows under way to fill the compilers and the devices."""

import threading
import time
from collections import deque
from math import inf, isnan
from numbers import Real
from typing import Any

from ...results.ranking import Objective
from ...results.rows import Knobs, Row
from ...worker.compiling import process_count
from ..finals import hold_finals, is_race, time_briefly
from ..loop import Finished, Loop
from ..search import Search
from ..session import Session
from .points import Points

# Each row that is chosen before the last is known is chosen less well, so this many at once is the most that pays.
MOST_AWAITED, LEAST_ROUNDS = 8, 3
NEIGHBOURS = 2  # the problems whose best a search starts from
SEARCH_SHARE = 0.9  # of the seconds. The rest is for the rows under way, and the finals
_SAMPLED_POINTS = 32


def shares_of(budget: float, sizes: list[int]) -> list[float]:
    """Equal, except that what a small problem cannot use goes to the others."""
    shares = [0.0] * len(sizes)
    for done, place in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        equal = inf if budget == inf else (budget - sum(shares)) // (len(sizes) - done)
        shares[place] = min(equal, sizes[place])
    return shares


def _in_order(values: list[Any]) -> list[tuple[float, str]]:
    """A key that puts neighbouring sizes side by side."""
    return [(float(value), "") if isinstance(value, Real) else (inf, repr(value)) for value in values]


class Tuning:
    """The `configs` are numbered as they are chosen, and their rows reach `rows` through `finished`."""

    def __init__(self, session: Session, by: Objective, seed: int, rows: dict[int, Row], finished: Finished) -> None:
        self._session, self._by, self._seed = session, by, seed
        self._rows, self._finished = rows, finished
        self.configs: dict[int, Knobs] = {}
        self._measured: set[int] = set()
        self._best_points: list[Knobs] = []  # of the problems so far
        self._is_race = is_race(session) and by.column in (None, "time_us") and by.goal != "max"

    def _cost(self, row: Row) -> float:
        """By a stored leader's first time, so that a search that is resumed takes the same course."""
        was_timed_again = self._is_race and not isnan(row["first_pass_us"])
        return row["first_pass_us"] if was_timed_again else self._by.cost(row)

    def _width(self, points: Points, share: float) -> int:
        """How many rows to have under way. It does not depend on what is cached, so nor does the course."""
        session = self._session
        sample = (points[place] for place in range(0, len(points), len(points) // _SAMPLED_POINTS | 1))
        must_compile = len(set(map(session.variant, session.configs(sample)))) > 1
        for_compilers = min(process_count(), MOST_AWAITED, share // LEAST_ROUNDS) if must_compile else 1
        return int(max(for_compilers, len(session.cluster or session.machine.twins)))

    def _starts(self, points: Points, problem: Knobs) -> list[int]:
        places = (points.position_of(best | problem) for best in self._best_points[: -NEIGHBOURS - 1 : -1])
        return [place for place in places if place is not None]

    def _search(self, points: Points, problem: Knobs, share: float, deadline: float) -> None:
        session, first = self._session, len(self.configs)
        search = Search(points.table(), self._seed, self._starts(points, problem))
        chosen: dict[int, int] = {}  # each row's place in `points`
        awaited: deque[int] = deque()

        def ask() -> None:
            has_time = not chosen or time.monotonic() < deadline
            if has_time and len(chosen) < share and (place := search.ask()) is not None:
                number = first + len(chosen)
                chosen[number], (self.configs[number],) = place, session.configs([points[place]])
                awaited.append(number)
                loop.add(number, self.configs[number])

        def finished(number: int, row: Row) -> None:
            self._finished(number, row)
            # In the order asked, so that the course does not depend on which compiler was quickest.
            while awaited and awaited[0] in self._rows:
                oldest = awaited.popleft()
                search.tell(chosen[oldest], self._cost(self._rows[oldest]))
                ask()

        width = self._width(points, share)
        loop = Loop(session, finished, most_devices=width)
        if self._is_race:
            time_briefly(session, session.configs([points[0]])[0], share)
        for _ in range(width):
            ask()
        loop.finish()
        self._measured |= loop.measured
        costs = {number: self._cost(self._rows[number]) for number in chosen if number in self._rows}
        good = [number for number, cost in costs.items() if not isnan(cost)]
        self._best_points += [points[chosen[min(good, key=costs.__getitem__)]]] if good else []

    def _stop_if_all_have_rows(self, problem_count: int) -> None:
        problems = {self._session.problem_of(self.configs[number]) for number in list(self._rows)}
        if len(problems) == problem_count:
            self._session.stop.set()

    def run(self, problems: list[Points], budget: float, deadline: float) -> None:
        """`deadline` is by `time.monotonic`. Every problem gets a row, however late it is."""
        session = self._session
        names = session.job.problem_knobs(session.configs([problems[0][0]])[0], session.machine)
        session.learn_problem_knobs(names)
        problems = sorted(problems, key=lambda points: _in_order([points[0].get(name) for name in names]))
        shares = shares_of(budget, list(map(len, problems)))
        left_s = min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
        last_ask = deadline if deadline == inf else deadline - (1 - SEARCH_SHARE) * left_s
        alarm = threading.Timer(left_s, self._stop_if_all_have_rows, [len(problems)])
        alarm.start()
        try:
            for done, (points, share) in enumerate(zip(problems, shares, strict=True)):
                now = time.monotonic()
                problem = {name: value for name, value in points[0].items() if name in names}
                self._search(points, problem, share, now + (last_ask - now) / (len(problems) - done))
            if self._is_race:
                hold_finals(session, self.configs, self._rows, self._measured)
        finally:
            alarm.cancel()
