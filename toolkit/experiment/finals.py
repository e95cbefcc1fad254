"""A race: many configurations are timed briefly, and the leaders again in turn, so that luck does not pick the best."""

from collections import defaultdict
from collections.abc import Mapping, Set
from math import isnan

from ..results.ranking import LEAST_NOISE, LEAST_SPREAD_US, Objective, ranked
from ..results.rows import Knobs, Row
from ..worker.sampling import PRECISION_US
from .loop import Loop
from .session import Session

# A problem with fewer configurations than this has each timed in full.
LEAST_FOR_BRIEF = 10
# A finalist is among the quickest few, and behind the best by no more than a brief first pass may be off.
MOST_FINALISTS, MARGIN_SHARE, MARGIN_US = 4, 0.05, 0.3
MOST_ROUNDS, MOST_FINALS = 3, 3
_BY_TIME = Objective("time_us")


def is_race(session: Session) -> bool:
    """Not on the emulator, whose times mean nothing, nor with energy, which makes no row brief."""
    return session.job.can_race and not session.settings.energy and session.machine.backend != "emulator"


def time_briefly(session: Session, config: Knobs, rows: float) -> None:
    """Have `config`'s problem timed briefly if it has many `rows`, unless more than the usual precision is wanted."""
    if rows >= LEAST_FOR_BRIEF and session.settings.precision_us >= PRECISION_US:
        session.brief_problems.add(session.problem_of(config))


def plan_first_pass(session: Session, configs: list[Knobs]) -> None:
    """`time_briefly` for each problem of a sweep."""
    job, machine = session.job, session.machine
    if len(configs) < LEAST_FOR_BRIEF:
        return
    if allowed := next((config for config in configs if not job.unmet_constraint(config, machine)), None):
        session.learn_problem_knobs(job.problem_knobs(allowed, machine))
    problems = defaultdict(list)
    for config in configs:
        problems[session.problem_of(config)].append(config)
    for own in problems.values():
        time_briefly(session, own[0], len(own))


def _was_timed_again(row: Row) -> bool:
    return not isnan(row["first_pass_us"])


class _Final:
    """The leaders of one problem. It changes `rows`."""

    def __init__(self, session: Session, configs: Mapping[int, Knobs], rows: dict[int, Row]) -> None:
        self._session, self._configs, self._rows = session, configs, rows
        self._again: dict[int, list[Row]] = defaultdict(list)

    def _leaders(self) -> list[int]:
        numbers = list(self._configs)
        order = [numbers[place] for place in ranked([self._rows[number] for number in numbers], _BY_TIME)]
        limit_us = self._rows[order[0]]["time_us"] * (1 + MARGIN_SHARE) + MARGIN_US if order else 0
        return [number for number in order[:MOST_FINALISTS] if self._rows[number]["time_us"] <= limit_us]

    def _note(self, number: int, row: Row) -> None:
        """The first time is left out, since it is what made the row a leader. A wrong answer overrules any time."""
        earlier, session = self._rows[number], self._session
        if row["status"] == "disturbed" or earlier["status"] != "ok":
            return
        if row["status"] == "ok":
            self._again[number].append(row)
            in_order = sorted(self._again[number], key=_BY_TIME.cost)
            row = in_order[len(in_order) // 2]
        first_pass_us = earlier["first_pass_us" if _was_timed_again(earlier) else "time_us"]
        self._rows[number] = row | {"first_pass_us": first_pass_us}
        if session.store:
            session.store.add(session.key_of(self._configs[number]), self._rows[number], session.settings.timeout_s)

    def _round(self, numbers: list[int]) -> None:
        loop = Loop(self._session, self._note, most_devices=1, repeat=True)  # even twins differ a little
        for number in numbers:
            loop.add(number, self._configs[number])
        loop.finish()

    def _undecided(self, numbers: list[int]) -> list[int]:
        """Those that another round might reorder. None is needed for steady times, or for those a step apart."""
        rows = {number: self._rows[number] for number in numbers if self._rows[number]["status"] == "ok"}
        best = min(rows.values(), key=_BY_TIME.cost, default=None)
        if best is None or _BY_TIME.spread(best) <= max(LEAST_SPREAD_US, LEAST_NOISE * best["time_us"]):
            return []
        limit_us = best["time_us"] + _BY_TIME.spread(best)
        close = [number for number, row in rows.items() if row["time_us"] - _BY_TIME.spread(row) <= limit_us]
        return close if len(close) > 1 else []

    def _play(self, numbers: list[int]) -> None:
        """Each round runs the other way, which cancels a drift."""
        for _ in range(MOST_ROUNDS):
            self._round(numbers)
            if not (numbers := self._undecided(numbers)[::-1]):
                return

    def hold(self, has_new_rows: bool, was_brief: bool) -> None:
        """Until the best row is one that was timed again."""
        for _ in range(MOST_FINALS):
            leaders = self._leaders()
            is_unopposed = len(leaders) < (1 if was_brief else 2)
            if is_unopposed or (_was_timed_again(self._rows[leaders[0]]) and not has_new_rows):
                return
            self._play([number for number in leaders if number not in self._again])
            has_new_rows = False


def hold_finals(session: Session, configs: Mapping[int, Knobs], rows: dict[int, Row], measured: Set[int]) -> None:
    """Time each problem's leaders again, and put their new rows in `rows` and in the store."""
    problems: dict[tuple[str, ...], dict[int, Knobs]] = defaultdict(dict)
    for number, row in rows.items():
        if row["device"] != session.machine.name:  # a cluster of several kinds, where a repeat may land on any
            return
        problems[session.problem_of(configs[number])][number] = configs[number]
    for problem, own in problems.items():
        _Final(session, own, rows).hold(
            has_new_rows=bool(own.keys() & measured), was_brief=problem in session.brief_problems
        )
