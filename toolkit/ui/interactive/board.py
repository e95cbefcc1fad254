"""An explorer's chart, kept in step with its controls and its rows. Any thread may call it."""

import threading
from collections.abc import Mapping

from ...experiment.placing.picture import recorded_pictures
from ...experiment.session import RunOptions, Session
from ...geometry.device import has_wgps
from ...jobs.kernel.workload import Workload
from ...results.rows import Knobs, Row
from ...results.store import recorded_rows
from ..live_chart import LiveChart, themed
from ..style import label
from .curves import explorer_chart
from .findings import Findings
from .knob_controls import Control
from .placement_pane import PlacementPane


class Board:
    """With no GPU the kernel still runs, but if it has a recording, the times on show are that real GPU's."""

    def __init__(self, first: Session, options: RunOptions, controls: Mapping[str, Control], chart: LiveChart) -> None:
        job, is_emulated = first.job, first.machine.backend == "emulator"
        self._controls, self._chart = controls, chart
        self.findings = Findings(controls, recorded_rows(job.recording) if is_emulated and job.recording else [])
        self.pane = self._pane_for(job, first, options) if isinstance(job, Workload) else None
        self._y_title = "figure" if job.goal else label("time_us")
        if is_emulated:
            self._y_title = f"{'recorded' if self.findings.recorded else 'emulated'} {self._y_title}"
        self._drawing = threading.RLock()
        self.draw()

    def _pane_for(self, job: Workload, first: Session, options: RunOptions) -> PlacementPane | None:
        """None for a recording that has no pictures, as the emulator's would be of other launches than its curves."""
        recorded = self.findings.recorded
        if not recorded:
            return PlacementPane(job, options, "WGP" if has_wgps(first.machine.gpu.arch) else "CU", {}, self.draw)
        saved = recorded_pictures(job.recording or "", next(iter(recorded.values()))["device"])
        if not saved:
            return None
        pictures = {self.findings.point(knobs): picture for knobs, picture in saved}
        return PlacementPane(job, options, saved[0][1].unit, {at: pictures.get(at) for at in recorded}, self.draw)

    def draw(self) -> None:
        with self._drawing:
            data = self.findings.datasets() | (self.pane.data(self.findings.current) if self.pane else {})
            labels = {name: [text for text, _ in each.options] for name, each in self._controls.items()}
            unit = self.pane.unit if self.pane else None
            problem, is_recorded = self.findings.problem_knobs(), bool(self.findings.recorded)
            spec = explorer_chart(labels, problem, self._y_title, is_recorded, unit)
            self._chart.set_data(data, themed(spec))

    def add(self, config: Knobs, row: Row) -> None:
        with self._drawing:
            self.findings.add(config, row)
            self.draw()

    def best(self, config: Knobs) -> tuple[Knobs, Row] | None:
        """The best setting of `config`'s problem, and its row. Raises `DisagreementError`."""
        with self._drawing:
            best = self.findings.best(self.findings.point(config))
        return None if best is None else (self.findings.config(best[0]), best[1])
