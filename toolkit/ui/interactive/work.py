"""What an explorer has been asked to do: a move, a sweep or a search. Each knows how far it has come."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from math import inf
from typing import Any

from ...experiment.loop import run_points
from ...experiment.searching.tuning import Tuning
from ...experiment.session import Session
from ...experiment.space import allowed_points
from ...results.ranking import Objective
from ...results.rows import Knobs, Row
from ...worker.messages import Phase
from ..style import FAILED, counted, label, setting_text
from .latest import LatestWins
from .messages import paragraph

# How long a move that has been replaced may stay in a phase. Ending it costs a new process, and most finish sooner.
PATIENCE_S: dict[Phase, float] = {"waiting": inf, "compiling": 5, "running": 2}
_CLOCK_AFTER_S = 2
# Is given a setting and its row.
Keep = Callable[[Knobs, Row], None]
# Is called when there may be something new to say.
Changed = Callable[[], None]


class Work:
    """Something that was asked for at one setting of the controls. It is the `Follower` of its own session."""

    def __init__(self, config: Knobs, changed: Changed) -> None:
        self.config, self._changed = config, changed
        self.stop = threading.Event()
        self._phase: Phase = "waiting"
        self._phase_began = time.monotonic()

    @property
    def _phase_s(self) -> float:
        return time.monotonic() - self._phase_began

    def note_phase(self, phase: Phase) -> None:
        if phase != self._phase:
            self._phase, self._phase_began = phase, time.monotonic()
        self._changed()

    def give_way(self) -> None:
        """To nothing, by default."""

    def doing(self) -> str:
        if self._phase == "waiting":
            return "waiting for its turn…"
        clock = f" {int(self._phase_s)} s" if self._phase_s >= _CLOCK_AFTER_S else ""
        return f"{self._phase}…{clock}"


class Move(Work):
    """One run of the setting that the controls were moved to.

    Attributes:
        known: Its row, if that has just been measured and need not be again.
        ending: What to say of it, as HTML, once it is over.
    """

    known: Row | None = None
    ending = ""
    is_replaced = False

    def note_phase(self, phase: Phase) -> None:
        super().note_phase(phase)
        if self.is_replaced and self._phase_s > PATIENCE_S[phase]:
            self.stop.set()


class Batch(Work):
    """Many runs, each of which gives way to moves.

    Attributes:
        finding: What to say under its summary, as HTML.
    """

    title: str
    total = 0
    finding = ""
    has_begun = is_over = False

    def __init__(self, config: Knobs, changed: Changed, moves: LatestWins) -> None:
        super().__init__(config, changed)
        self._moves = moves
        self.rows: dict[int, Row] = {}
        self.varied: list[str] = []

    def run(self, session: Session, keep: Keep) -> None:
        raise NotImplementedError

    def give_way(self) -> None:
        if self._moves.is_running:
            self.note_phase("waiting")
            self._moves.wait()

    def _name(self, now: Knobs) -> str:
        """It names the knobs that it holds where the controls no longer stand."""
        left = {name: value for name, value in self.config.items() if name not in self.varied and value != now[name]}
        return f"{self.title} at {setting_text(left)}" if left else self.title

    def _progress(self, now: Knobs) -> str:
        count = f"{len(self.rows)} of {self.total}, " if self.total else ""
        return paragraph(
            f"{self._name(now)}: {count}{self.doing()}" if self.has_begun else f"{self._name(now)}: queued"
        )

    def _summary(self, now: Knobs) -> str:
        done = len(self.rows)
        failures = Counter(row["status"] for row in self.rows.values() if row["status"] != "ok")
        extent = counted(done, "setting")
        if self.stop.is_set():  # as it also is by an error
            extent = f"stopped after {done} of {self.total}" if self.total else "stopped"
        if not failures:
            return paragraph(f"{self._name(now)}: {extent}" + (", none failed." if done else "."))
        kinds = ", ".join(f"{count} {status}" for status, count in failures.most_common())
        return paragraph(f"✗ {self._name(now)}: {extent}, {failures.total()} of {done} failed ({kinds}).", FAILED)

    def report(self, now: Knobs) -> str:
        """As HTML, for controls that stand at `now`."""
        return self._summary(now) + self.finding if self.is_over else self._progress(now)


class Sweep(Batch):
    """Every value of one knob."""

    def __init__(self, knob: str, values: list[Any], config: Knobs, changed: Changed, moves: LatestWins) -> None:
        super().__init__(config, changed, moves)
        self.title, self.total, self.varied = f"Sweep of {label(knob)}", len(values), [knob]
        self._points = [self.config | {knob: value} for value in values]

    def run(self, session: Session, keep: Keep) -> None:
        def finished(number: int, row: Row) -> None:
            self.rows[number] = row
            keep(self._points[number], row)

        run_points(session, self._points, finished)


class Search(Batch):
    """`tune`'s search of some knobs, less those that would change the problem."""

    title = "Search"

    def __init__(
        self, axes: Mapping[str, list[Any]], budget: int, config: Knobs, changed: Changed, moves: LatestWins
    ) -> None:
        super().__init__(config, changed, moves)
        self._axes, self._budget, self.varied = axes, budget, list(axes)

    def run(self, session: Session, keep: Keep) -> None:
        job, machine = session.job, session.machine
        problem = job.problem_knobs(job.with_defaults(self.config, machine), machine)
        self.varied = [name for name in self._axes if name not in problem]
        axes = {name: self._axes[name] if name in self.varied else [value] for name, value in self.config.items()}
        points = allowed_points(job, axes, machine)
        self.total = min(self._budget, len(points))
        first_rows: dict[int, Row] = {}

        def finished(number: int, row: Row) -> None:
            self.rows[number] = first_rows[number] = row
            keep(tuning.configs[number], row)

        tuning = Tuning(session, Objective(), 0, self.rows, finished)
        tuning.run([points], self.total, inf)
        for number, row in self.rows.items():
            if row is not first_rows[number]:  # a leader, which was timed again
                keep(tuning.configs[number], row)


class Lookup(Search):
    """Stands for a search where the times are a recording's, which has them all already."""

    def run(self, session: Session, keep: Keep) -> None:
        """There is nothing to measure."""

    def _summary(self, now: Knobs) -> str:
        return paragraph("Search: with no GPU, it looks through the recording.")
