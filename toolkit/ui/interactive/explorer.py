"""Sliders that rerun a workload."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd

from ...experiment.session import RunOptions, Session
from ...experiment.space import axes_of
from ...experiment.sweep import USUAL_BUDGET
from ...geometry.device import DeviceSpec, has_wgps
from ...geometry.validate import whole
from ...jobs.job import Job
from ...jobs.kernel.knob_rules import USUAL_VALUES
from ...jobs.kernel.workload import Workload
from ...jobs.knobs import Knob, declare
from ...paths import FilePath
from ...results.rows import to_table
from ...results.store import save
from ...runtime.errors import Infeasible
from ...runtime.waves import dispatch
from ...worker.machine import Machine
from ..live_chart import ChartBox, LiveChart
from .board import Board
from .driver import Driver
from .knob_controls import control, require_no_refusal, values_of
from .messages import error_paragraph, paragraph


def _knobs_to_show(job: Job, given: Mapping[str, Any], machine: Machine) -> dict[str, Knob]:
    knobs = dict(job.knobs if given else job.usual_knobs())
    replaced = job.replaced_by(given)
    knobs = {name: knob for name, knob in knobs.items() if name not in replaced}
    for name, value in given.items():
        values = axes_of(job, {name: value})[name]
        usual = knobs[name].default if name in knobs and knobs[name].default in values else ...
        knobs |= declare({name: value if isinstance(value, Knob) else Knob(values, usual)})
    if isinstance(job, Workload):
        wave = knobs.get("wave_size", Knob(USUAL_VALUES["wave_size"], None))
        native = machine.gpu.wave_size if machine.gpu.wave_size in wave.values else wave.values[0]
        knobs["wave_size"] = Knob(wave.values, wave.default or native)
    return knobs


def _wave_obstacle(job: Job, device: DeviceSpec | None) -> str | None:
    """Why the other wave size cannot run, if it cannot."""
    if not isinstance(job, Workload) or device is None:
        return None
    try:
        dispatch(device, 32 + 64 - device.wave_size).require(job.planner.source.uses_wave_header)
    except Infeasible as error:
        return str(error)
    return None


def _new_history_file() -> Path:
    numbers = count(1)
    while True:
        path = Path(f"history-{next(numbers)}.jsonl")
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            return path


class Explorer(ChartBox):
    """The controls and chart that `explore` gives.

    Args:
        first: A session of the job to run, which tells what it runs on.
        knobs: Those that `explore` was given.
        options: The rest of what it was given.

    Attributes:
        controls: Each knob's control, by name. Setting its `value` or `index` reruns, as moving it does.
        message: The widget that says what is happening, and the current setting's verdict.
        chart: The `LiveChart`.
    """

    def __init__(self, first: Session, knobs: Mapping[str, Any], options: RunOptions) -> None:
        job = first.job
        self._job, self._device = job, first.machine.device
        self._knobs = _knobs_to_show(job, knobs, first.machine)
        if not self._knobs:
            raise ValueError("there is no knob to move: name one, as in tk.explore(program, OMP_NUM_TEAMS=[8, 16])")
        self.controls = {name: control(name, knob, job.check_knob) for name, knob in self._knobs.items()}
        self.message, self.chart = widgets.HTML(layout={"min_height": "80px"}), LiveChart()
        self._board = Board(first, options, self.controls, self.chart)
        self._driver = Driver(first, options, self.controls, self._board, self.message)
        self.search_button = self._button("search all knobs", self.search, icon="search")
        self.stop_button = self._button("stop", self.stop, icon="stop")
        self.save_button = self._button("save history", self._save_and_say, icon="save")
        buttons = widgets.HBox([self.search_button, self.stop_button, self.save_button])
        super().__init__([*map(self._line, self.controls), buttons, self.message, self.chart])
        self._driver.moved()

    def __repr__(self) -> str:
        return f"<Explorer of {self._job.title} at {self.config}>"

    def _button(self, text: str, action: Callable[[], None], icon: str = "") -> widgets.Button:
        def pressed(_: widgets.Button) -> None:
            try:
                action()
            except (ValueError, TypeError, OSError) as error:  # raised here, it would go to a log that no one sees
                self._driver.notify(paragraph(f"Could not {text}:") + error_paragraph(error))

        button = widgets.Button(description=text, icon=icon, layout={"width": "auto", "flex": "none"})
        button.on_click(pressed)
        return button

    def _line(self, name: str) -> widgets.HBox:
        each = self.controls[name]
        if name == "wave_size" and (obstacle := _wave_obstacle(self._job, self._device)):
            each.disabled = True
            return widgets.HBox([each, widgets.HTML(paragraph(obstacle), layout={"flex": "1 1 200px"})])
        each.on_change(self._driver.moved)
        return widgets.HBox([each, self._button("sweep this knob", partial(self.sweep, name))])

    @property
    def config(self) -> dict[str, Any]:
        """The knobs as the controls stand, ready for `tk.measure(job, **explorer.config)`."""
        return values_of(self.controls)

    @property
    def history(self) -> pd.DataFrame:
        """A row for every run so far."""
        return to_table(self._board.findings.history)

    def sweep(self, name: str) -> None:
        """Try every value of one knob in the background, with the others as they are. Sweeps queue.

        Args:
            name: The knob.
        """
        if name not in self.controls:
            raise ValueError(f"{name!r} is not one of this explorer's knobs: {', '.join(self.controls)}")
        require_no_refusal({other: each for other, each in self.controls.items() if other != name})
        self._driver.sweep(name)

    def _is_searched(self, name: str) -> bool:
        is_imitated = name == "wave_size" and self._device is not None and not has_wgps(self._device.arch)
        return not (is_imitated or self.controls[name].disabled or self._knobs[name].problem)

    def search(self, budget: int = USUAL_BUDGET) -> None:
        """Search all knobs in the background, as `tune` does, and then move the controls to the best setting.

        A knob that changes the problem stays as it is, and so does a wave size that the GPU can only imitate.

        Args:
            budget: The most settings to measure; 50 by default.
        """
        require_no_refusal(self.controls)
        axes = {name: each.values for name, each in self.controls.items() if self._is_searched(name)}
        self._driver.search(axes, whole("budget", budget, 1))

    def save_history(self, path: FilePath | None = None) -> Path:
        """Write `history` to a new file, which `load` reads, and give its path. No file is ever overwritten.

        Args:
            path: Where to. By default the first of `history-1.jsonl`, `history-2.jsonl` and so on that is free.
        """
        history = self.history
        if history.empty:
            raise ValueError("no run has finished yet, so there is no history to save")
        if path is None:
            path = _new_history_file()
        else:
            path = Path(path).expanduser()
            path.touch(exist_ok=False)
        save(history, path)
        return path.absolute()

    def _save_and_say(self) -> None:
        self._driver.notify(paragraph(f"Saved the history as {self.save_history()}, which tk.load reads."))

    def stop(self) -> None:
        """End the run in progress, and every sweep and search. Finished rows stay."""
        self._driver.stop()

    def _end_work(self) -> None:
        self.stop()

    def wait(self) -> None:
        """Return once every run that was asked for has finished, and its picture is drawn."""
        self._driver.wait()

    def close(self) -> None:
        """Stop, and remove the widget with all its parts."""
        if hasattr(self, "_driver"):  # ipywidgets also closes one that was never finished
            self._driver.close()
        super().close()
