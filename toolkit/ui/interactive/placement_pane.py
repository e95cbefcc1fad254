"""The explorer's lower picture, which is filled in on a thread of its own once a setting's time is on show."""

import threading
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from ...experiment.placing.picture import Picture, recorded_pictures
from ...experiment.placing.placement import Watcher
from ...experiment.session import RunOptions
from ...jobs.kernel.workload import Workload
from ...jobs.knobs import Knobs
from ...results.rows import Row
from ..placement_chart import Rows, placement_data
from .latest import LatestWins

Point = tuple[Any, ...]
# A move would have to wait for the launches of a longer kernel, or end its worker.
LONGEST_US = 50_000


class PlacementPane:
    """It holds the picture of one setting, and those that were recorded."""

    def __init__(self, job: Workload, options: RunOptions, redraw: Callable[[], None], message: widgets.HTML) -> None:
        self._job, self._options, self._redraw = job, options, redraw
        self._recorded: dict[Point, Picture] = {}
        self._wanted: tuple[Point, Knobs, Row] | None = None
        self._shown: tuple[Row, Picture | str] | None = None  # or why that row has none
        self.runs = LatestWins(self._watch, message)

    def use_recording(self, device: str, point_of: Callable[[Knobs], Point]) -> None:
        pictures = recorded_pictures(self._job.recording or "", device)
        self._recorded = {point_of(knobs): picture for knobs, picture in pictures}

    def _obstacle(self, row: Row) -> str:
        if row["status"] != "ok":
            return "Only a launch that is ok is watched."
        if row["backend"] != "emulator" and row["time_us"] > LONGEST_US:
            return f"A kernel of over {LONGEST_US // 1000} ms is not watched here: call tk.placement."
        return ""

    def data(self, point: Point) -> dict[str, Rows]:
        """For the setting that the controls stand at, and never for another."""
        wanted, shown = self._wanted, self._shown
        if point in self._recorded:
            return placement_data(self._recorded[point])
        if wanted is None or wanted[0] != point:
            return placement_data(None)
        found = shown[1] if shown and shown[0] is wanted[2] else self._obstacle(wanted[2]) or "watching the blocks…"
        return placement_data(None, found) if isinstance(found, str) else placement_data(found)

    def expect(self, point: Point, knobs: Knobs, row: Row) -> None:
        """A setting's row has come. `runs.request()` then starts on its picture."""
        self._wanted = point, knobs, row

    def compile_ahead(self, points: list[Knobs], stop: threading.Event) -> None:
        if not self._recorded:
            session = Watcher(self._job, self._options, stop=stop).session
            for config in session.configs(points):
                session.compile_ahead(config)

    def _watch(self) -> None:
        assert self._wanted
        point, knobs, row = self._wanted
        if point in self._recorded or self._obstacle(row):
            return
        watcher = Watcher(self._job, self._options, stop=self.runs.stop)
        try:
            placed = watcher.place(knobs, row)
            self._shown = row, placed.picture if placed else "stopped"
        except RuntimeError as error:
            self._shown = row, f"No picture: {error}"
        self._redraw()
