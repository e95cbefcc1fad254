"""Pick a trace and a GPU, and see which kernels waste it."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

import anywidget
import pandas as pd
import traitlets

from ...geometry.catalogue import devices, spec
from ...geometry.device import DeviceSpec
from ...paths import FilePath, data_path
from ...readers.diagnose import examine
from ...readers.diagnosis.devices import devices_in
from ...readers.diagnosis.findings import Case
from ...readers.traces import read_any
from ...runtime.source.files import shipped
from ..charts.diagnosis import VERDICT_COLOURS
from ..charts.occupancy import launch_cliffs
from ..live_chart import ChartBox, LiveChart
from . import words
from .picked import Picked


@dataclass
class _Choices:
    """What was last chosen on the page. Running a cell again makes a new widget, which must not forget it."""

    file: Picked | None = None
    device: DeviceSpec | None = None


_LAST = _Choices()


class _Panel(anywidget.AnyWidget):
    """The controls, the table and the selected kernel. It draws `state` and `detail`, and sends what the user does."""

    _esm = shipped("ui/traces/panel.js")
    _css = shipped("ui/traces/panel.css")
    state = traitlets.Dict().tag(sync=True)  # one trait, so that a name never meets another file's rows
    detail = traitlets.Dict().tag(sync=True)


class TraceExplorer(ChartBox):
    """A widget that ranks a trace's kernels and explains the selected one. `explore_trace` makes one.

    Args:
        path: As for `explore_trace`.
        device: As for `explore_trace`.

    Attributes:
        name: The name of the file on show.
        launches: Its reader's table, or None if it could not be read.
        diagnosis: `diagnose`'s table, or None if there is a `problem`.
        problem: Why there is no diagnosis, in words; empty if there is one.
        chart: The `LiveChart` of the selected kernel's occupancy cliffs.
    """

    def __init__(self, path: FilePath | None = None, device: DeviceSpec | str | None = None) -> None:
        self._panel, self.chart = _Panel(), LiveChart()
        super().__init__([self._panel, self.chart])
        self._panel.on_msg(self._receive)
        self._upload_id = None
        self._gpus = {name: spec(name) for name in devices()}
        self._device = None if device is None else spec(device)
        if path is not None:
            self._show(Picked(os.fspath(path), path))
        elif _LAST.file:
            self._device = self._device or _LAST.device
            self._show(_LAST.file)
        else:
            self._show(Picked("a made-up example, results.json", data_path("examples", "results.json")))

    def __repr__(self) -> str:
        outcome = self.problem if self.diagnosis is None else f"{len(self.diagnosis)} kernels"
        return f"<TraceExplorer of {self.name}: {outcome}>"

    def _words(self) -> list[str]:
        return words.summary(self._panel.state, self._panel.detail)

    def select(self, row: int) -> None:
        """Show one kernel's full name, findings and cliffs, as clicking on it does.

        Args:
            row: Its place in `diagnosis`, from 0.
        """
        if self.diagnosis is None or not 0 <= row < len(self.diagnosis):
            raise ValueError(f"row={row} is not one of the {len(self._cases)} kernels on show, which count from 0")
        (kernel,), case = self.diagnosis[row : row + 1].to_dict("records"), self._cases[row]
        has_cliffs = case is not None and case.figures.found is not None
        if case and has_cliffs:
            self.chart.set_chart(launch_cliffs(case))
        self.chart.layout.display = None if has_cliffs else "none"
        self._panel.detail = {"row": row, "name": kernel["kernel"], "sections": words.details(kernel, case)}

    def _clear(self, problem: str) -> None:
        self.diagnosis: pd.DataFrame | None = None
        self.problem = problem
        self._cases: list[Case | None] = []
        self._panel.detail = {}
        self.chart.layout.display = "none"

    def _draw(self, *notes: str) -> None:
        if self._device:
            self._gpus[self._device.name] = self._device
        named = " and ".join(gpu.name for gpu in self._named_gpus)
        has_times = self.launches is not None and self.launches["time_us"].sum() > 0
        self._panel.state = {
            "name": self.name,
            "notes": notes,
            "problem": self.problem,
            "gpus": [
                ["", f"from the file: {named}" if named else "choose a GPU"],
                *([name] * 2 for name in self._gpus),
            ],
            "gpu": self._device.name if self._device else "",
            "share_of": "time" if has_times else "launches",
            "rows": [] if self.diagnosis is None else words.ranked_rows(self.diagnosis),
            "legend": VERDICT_COLOURS,
            "upload": self._upload_id,
            "serial": self._panel.state.get("serial", 0) + 1,  # the page waits for a change, even to the same state
        }

    def _take(self, file: Picked) -> None:
        """Drop all that came from the last file."""
        self._file, self.name = file, file.name
        self.launches: pd.DataFrame | None = None
        self._named_gpus: list[DeviceSpec] = []
        self._clear(file.problem)

    def _show(self, file: Picked, prefers_named_gpu: bool = False) -> None:
        self._take(file)
        if file.path is None:
            self._draw()
            return
        self._draw("Reading…")
        try:
            with warnings.catch_warnings(record=True) as cautions:
                warnings.simplefilter("always", UserWarning)
                self.launches, kind = read_any(file.path)
        except Exception as error:  # raised from a message's handler, it would reach only the browser's log
            self.problem = str(error).removeprefix(f"{file.path}: ") or type(error).__name__
            self._draw()
            return
        self._notes = [words.contents(self.launches, kind)]
        self._notes += [f"Mind: {each.message}." for each in cautions if each.category is UserWarning]
        self._named_gpus = devices_in(self.launches)
        if prefers_named_gpu and self._named_gpus:
            self._device = None
        self._diagnose()

    def _diagnose(self) -> None:
        self._clear("")
        try:
            if not (self._device or self._named_gpus):
                raise ValueError("the file does not say enough about its GPU: choose it from the menu")
            self.diagnosis, self._cases = examine(self.launches, self._device)
        except Exception as error:
            self.problem = str(error) or type(error).__name__
            self._draw(*self._notes)
            return
        self._draw(*self._notes, words.modelled_for(self.diagnosis))
        self.select(0)

    def _receive(self, _: object, message: dict[str, Any], buffers: list[memoryview]) -> None:
        kind = message["kind"]
        if kind == "select":
            if message["row"] < len(self._cases):  # the click may have been on the last file's table
                self.select(message["row"])
            return
        if kind == "gpu":
            self._device = self._gpus.get(message["name"])
            if self.launches is not None:
                self._diagnose()
        elif kind == "path":
            self._upload_id = None
            self._show(Picked(message["path"], message["path"]), prefers_named_gpu=True)
        elif kind == "upload":
            self._upload_id = message["id"]
            self._take(Picked.arriving(message["name"], message["size"]))
            self._continue_upload()
        elif message["id"] == self._upload_id:
            self._add_piece(message, buffers)
        _LAST.file, _LAST.device = self._file, self._device

    def _add_piece(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        if "error" in message:
            self._file = Picked(self.name, problem=f"the browser could not read it: {message['error']}")
        else:
            self._file.add(buffers[0] if buffers else b"")
        self._continue_upload()

    def _continue_upload(self) -> None:
        """The browser sends a piece only when it is asked, since a websocket's message holds at most 10 MiB."""
        if self._file.received_bytes is None:
            self._show(self._file, prefers_named_gpu=True)
        else:
            self._panel.send({"id": self._upload_id, "from": self._file.received_bytes})


def explore_trace(path: FilePath | None = None, device: DeviceSpec | str | None = None) -> TraceExplorer:
    """A `TraceExplorer`: pick a trace and a GPU, see its kernels ranked, and select one for its findings and cliffs.

    Args:
        path: Any file that `diagnose` takes. By default it is the one last picked on the page since Python started,
            or else a made-up example. The page can upload one of up to 4 GiB, or take its path.
        device: The GPU that it ran on, as for `diagnose`. By default it is the one that the file names.

    Example:
        >>> tk.explore_trace(tk.data_path("examples", "kernel_trace.csv"), "MI300X").diagnosis["findings"][0]
        'occupancy is 25%, limited by registers'
    """
    return TraceExplorer(path, device)
