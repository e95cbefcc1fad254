"""The rows that an explorer has to show: the user's own, and with no GPU a recording's."""

from collections.abc import Mapping
from textwrap import wrap
from typing import Any

from ...results.ranking import DisagreementError, Objective, leading
from ...results.rows import Row, names_in, plain
from ..charts.placement import LINE_LETTERS, Rows
from ..style import NONE_IS_BEST, provenance_of, setting_text
from .curves import Point, curve_data, lane_data
from .knob_controls import Control

_REFUSED = object()  # in a point, for a knob whose box holds something that was not taken


class Findings:
    """Rows by setting.

    Attributes:
        history: Every run so far.
        recorded: A real GPU's rows. Where there are any, they give the times, and the user's runs only a verdict.
    """

    def __init__(self, controls: Mapping[str, Control], recording: list[Row]) -> None:
        self._controls = controls
        self.history: list[Row] = []
        self.recorded = {self.point(row): row for row in recording if row["status"] == "ok"}
        self._own: dict[Point, Row] = {}

    def point(self, config: Mapping[str, Any]) -> Point:
        return tuple(plain(config.get(name)) for name in self._controls)

    def config(self, point: Point) -> dict[str, Any]:
        return dict(zip(self._controls, point, strict=True))

    @property
    def current(self) -> Point:
        return tuple(_REFUSED if each.refusal else each.value for each in self._controls.values())

    def add(self, config: Mapping[str, Any], row: Row) -> None:
        """A program may be rebuilt, or a function's data change, under an open explorer."""
        point = self.point(config)
        old = self._own.get(point, row)
        is_outdated = any(old[name] and row[name] and old[name] != row[name] for name in ("problem_id", "version_id"))
        if is_outdated:
            self._own.clear()
        self._own[point] = row
        self.history.append(row)

    def _timed(self) -> dict[Point, Row]:
        """The rows that give the curves their heights. A recording may have settings that the controls lack."""
        if not self.recorded:
            return self._own
        offered = [each.values for each in self._controls.values()]
        return {point: row for point, row in self.recorded.items() if all(map(list.__contains__, offered, point))}

    def problem_knobs(self) -> list[str]:
        return names_in(row["problem_knobs"] for row in (self.recorded or self._own).values())

    def _best_of(self, timed: dict[Point, Row], at: Point) -> tuple[Point, Row] | None:
        problem = self.problem_knobs()
        places = [place for place, name in enumerate(self._controls) if name in problem]
        rivals = [(point, row) for point, row in timed.items() if all(point[place] == at[place] for place in places)]
        order = leading([row for _, row in rivals], Objective())
        return rivals[order[0]] if order else None

    def best(self, at: Point) -> tuple[Point, Row] | None:
        """Among the rows of the same problem as `at`. Raises `DisagreementError`."""
        return self._best_of(self._timed(), at)

    def _dashed(self, timed: dict[Point, Row], at: Point) -> tuple[Row | None, list[str]]:
        """The row that the charts mark as best, with a note on it."""
        try:
            best = self._best_of(timed, at)
        except DisagreementError:
            return None, [NONE_IS_BEST]
        if best is None or best[1]["backend"] == "emulator":
            return None, []
        heading = "Best recorded" if self.recorded else "Best so far"
        return best[1], [f"{heading} (dashed): {setting_text(self.config(best[0]))}"]

    def datasets(self) -> dict[str, Rows]:
        names, current, timed = list(self._controls), self.current, self._timed()
        best, notes = self._dashed(timed, current)
        lines = [*provenance_of((timed or self._own).values()), *notes]
        if self.recorded:
            lines.append("There is no GPU here. Your own runs are emulated, and are marked above each curve.")
        caption = "\n".join(part for line in lines for part in wrap(line, LINE_LETTERS))
        data = curve_data(names, timed, current, best) | {"origin": [{"text": caption}]}
        data["current"] = [
            {"knob": number, "x": each.options[each.index][0]}
            for number, each in enumerate(self._controls.values())
            if not each.refusal
        ]
        return data | (lane_data(names, self._own, current) if self.recorded else {})
