"""The explorer's lower picture, which is filled in on a thread of its own once a setting's time is on show."""

import threading
from collections.abc import Callable, Mapping

from ...experiment.placing.picture import Picture
from ...experiment.placing.placement import Watcher
from ...experiment.session import RunOptions
from ...jobs.kernel.workload import Workload
from ...results.rows import Knobs, Row
from ..charts.placement import Rows, placement_data
from .curves import Point
from .latest import LatestWins

# A move would have to wait for the launches of a longer kernel, or end its worker.
LONGEST_US = 50_000


def _obstacle(row: Row) -> str:
    if row["status"] != "ok":
        return "Only a launch that is ok is watched."
    if row["backend"] != "emulator" and row["time_us"] > LONGEST_US:
        return f"A kernel of over {LONGEST_US // 1000} ms is not watched here: call tk.placement."
    return ""


class PlacementPane:
    """It holds the picture of one setting, and for each setting that has a recorded time, its picture or None.

    Attributes:
        unit: What the blocks of the latest picture ran on, which a knob may change.
    """

    def __init__(
        self,
        job: Workload,
        options: RunOptions,
        unit: str,
        recorded: Mapping[Point, Picture | None],
        redraw: Callable[[], None],
    ) -> None:
        self._job, self._options, self._recorded, self._redraw = job, options, recorded, redraw
        self.unit = unit
        self._wanted: tuple[Point, Knobs, Row] | None = None
        self._watched_row: Row | None = None
        self._shown: tuple[Row | None, Picture | str] = None, ""  # a row with its picture, or why it has none
        self.runs = LatestWins(self._watch, lambda error: self._show(f"No picture: {error}"))

    def _picture(self, point: Point) -> Picture | str:
        wanted, (row, picture) = self._wanted, self._shown
        if point in self._recorded:
            return self._recorded[point] or "No picture was recorded for this setting."
        if wanted is None or wanted[0] != point:
            return ""
        return picture if row is wanted[2] else _obstacle(wanted[2]) or "watching the blocks…"

    def data(self, point: Point) -> dict[str, Rows]:
        """For the setting that the controls stand at, and never for another."""
        picture = self._picture(point)
        if isinstance(picture, str):
            return placement_data(None, picture)
        self.unit = picture.unit
        return placement_data(picture)

    def expect(self, point: Point, knobs: Knobs, row: Row) -> None:
        """A setting's row has come. `runs.request()` then starts on its picture."""
        self._wanted = point, knobs, row

    def cancel(self) -> None:
        """Stop watching, and promise no picture that is not there yet."""
        self.runs.cancel()
        if self._wanted and self._wanted[2] is not self._shown[0]:
            self._wanted = None

    def compile_ahead(self, points: list[Knobs], stop: threading.Event) -> None:
        if not self._recorded:
            session = Watcher(self._job, self._options, stop=stop).session
            for config in session.configs(points):
                session.compile_ahead(config)

    def _show(self, picture: Picture | str) -> None:
        self._shown = self._watched_row, picture
        self._redraw()

    def _watch(self) -> None:
        if not (wanted := self._wanted):
            return
        point, knobs, row = wanted
        if point in self._recorded or _obstacle(row):
            return
        self._watched_row = row
        placed = Watcher(self._job, self._options, stop=self.runs.stop).place(knobs, row)
        self._show(placed.picture if placed else "stopped")
