"""Sliders that rerun a workload."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import isnan
from typing import Any

import ipywidgets as widgets
import pandas as pd

from ..experiment.loop import run_points
from ..experiment.session import RunOptions, Session
from ..experiment.space import axes_of
from ..geometry.device import DeviceSpec
from ..jobs.job import Job
from ..jobs.kernel.knob_rules import USUAL_VALUES
from ..jobs.kernel.workload import Workload
from ..jobs.knobs import Knob, declare
from ..results.limits import limit_sentence
from ..results.ranking import DisagreementError, Objective, leading
from ..results.rows import Row, names_in, plain, to_table
from ..results.store import StorePath, recorded_rows
from ..runtime.errors import Infeasible
from ..runtime.waves import dispatch
from ..worker.machine import Machine
from ..worker.sampling import PRECISION_US
from .interactive.curves import curve_data, explorer_chart
from .interactive.knob_controls import close_all, control, require_no_refusal, values_of
from .interactive.latest import LatestWins
from .interactive.messages import paragraph
from .interactive.placement_pane import PlacementPane, Point
from .live_chart import LiveChart
from .style import BEST, FAILED, NONE_IS_BEST, label, provenance_of, value_label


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


def _amount(row: Row) -> str:
    if row["backend"] == "emulator":
        return "emulated on the CPU"
    amount = f"{row['figure']:.4g}" if row.get("goal") else f"{row['time_us']:,.2f} µs"
    noise = "" if isnan(row["noise"]) else f" ± {row['noise']:.1%}"
    return f"{amount}{noise}, measured on {row['device']}"


def _energy(row: Row) -> str:
    joules = plain(row.get("joules"))
    return "" if joules is None else f"{joules:.3g} J a run, at {row['watts']:.0f} W."


def _verdict(row: Row) -> str:
    """A tick means that something was compared, and the words say what."""
    if row["status"] != "ok":
        return paragraph(f"✗ {row['status']}: {row['reason']}", FAILED)
    unchecked = "" if row["checked"] else " (no reference was given)"
    if row["compared"]:
        headline = paragraph(f"✓ {row['compared']}{unchecked}: {_amount(row)}", BEST)
    else:
        headline = paragraph(f"ran, and nothing was compared{unchecked}: {_amount(row)}")
    lines = row["launch"], limit_sentence(row), _energy(row), row["reason"]
    return headline + paragraph("\n".join(filter(None, lines)))


class Explorer(widgets.VBox):
    """The controls and chart that `explore` gives. `controls` maps each knob to its widget.

    Args:
        job: What to run.
        knobs: Those that `explore` was given.
        options: The rest of what it was given.
    """

    def __init__(self, job: Job, knobs: Mapping[str, Any], options: RunOptions) -> None:
        self._job, self._options = job, options
        machine = Session(job, options).machine
        self._knobs = _knobs_to_show(job, knobs, machine)
        if not self._knobs:
            raise ValueError("there is no knob to move: name one, as in tk.explore(program, OMP_NUM_TEAMS=[8, 16])")
        self._rows: list[Row] = []
        self._looking_ahead = threading.Event()  # the stop of the session that compiles the neighbouring settings
        self._drawing = threading.Lock()
        # With no GPU the kernel still runs, but the times on show are a real GPU's.
        recording = recorded_rows(job.recording) if machine.backend == "emulator" and job.recording else []
        self._recorded = bool(recording)
        self._shown: dict[Point, Row] = {self._point(row): row for row in recording}

        self.controls = {name: control(name, knob, job.check_knob) for name, knob in self._knobs.items()}
        self.message, self.chart = widgets.HTML(layout={"min_height": "46px"}), LiveChart()
        self._moves, self._sweeps = (
            LatestWins(self._run_current, self.message),
            LatestWins(self._run_sweep, self.message),
        )
        self._swept = ""
        lines = [self._line(name, machine) for name in self.controls]
        self.stop_button = widgets.Button(description="stop", icon="stop", layout={"width": "80px"})
        self.stop_button.on_click(lambda _: self.stop())
        super().__init__([widgets.HBox([widgets.VBox(lines), self.stop_button]), self.message, self.chart])

        y_title = "figure" if job.goal else label("time_us")
        if machine.backend == "emulator" and not self._recorded:
            y_title = f"emulated {y_title}"
        self._pane = PlacementPane(job, options, self._redraw, self.message) if isinstance(job, Workload) else None
        if self._pane and recording:
            self._pane.use_recording(recording[0]["device"], self._point)
        self._y_title = y_title
        self._labels: dict[str, list[str]] = {}
        self._moved()

    def _moved(self) -> None:
        labels = {name: [text for text, _ in each.options] for name, each in self.controls.items()}
        with self._drawing:
            if labels != self._labels:
                self._labels = labels
                self.chart.set_chart(explorer_chart(labels, self._y_title, self._pane is not None), self._datasets())
            self.message.value = paragraph("running…")
        self._moves.request()

    def __repr__(self) -> str:
        return f"<Explorer of {self._job.title} at {self.config}>"

    def _line(self, name: str, machine: Machine) -> Any:
        each = self.controls[name]
        if name == "wave_size" and (obstacle := _wave_obstacle(self._job, machine.device)):
            each.disabled = True
            return widgets.HBox([each, widgets.HTML(paragraph(obstacle), layout={"width": "320px"})])
        each.on_change(self._moved)
        button = widgets.Button(description="sweep this knob", layout={"width": "130px"})
        button.on_click(lambda _: self.sweep(name))
        return widgets.HBox([each, button])

    def _point(self, config: Mapping[str, Any]) -> Point:
        return tuple(plain(config.get(name)) for name in self._knobs)

    @property
    def config(self) -> dict[str, Any]:
        """The knobs as the controls stand, ready for `tk.measure(job, **explorer.config)`."""
        return values_of(self.controls)

    @property
    def history(self) -> pd.DataFrame:
        """A row for every run so far."""
        return to_table(self._rows)

    def _best_so_far(self, current: Point) -> tuple[Row | None, list[str]]:
        """Among the rows of the current problem, with a note on it."""
        names = list(self._knobs)
        problem = [name for name in names_in(row["problem_knobs"] for row in self._shown.values()) if name in names]
        places = [names.index(name) for name in problem]
        rivals = {point: row for point, row in self._shown.items() if all(point[at] == current[at] for at in places)}
        try:
            order = leading(list(rivals.values()), Objective())
        except DisagreementError:
            return None, [NONE_IS_BEST]
        point = list(rivals)[order[0]] if order else None
        if point is None or rivals[point]["backend"] == "emulator":
            return None, []
        knobs = (f"{label(name)} {value_label(name, value)}" for name, value in zip(names, point, strict=True))
        return rivals[point], [f"Best so far (dashed): {', '.join(knobs)}"]

    def _datasets(self) -> dict[str, Any]:
        current = self._point(self.config)
        best, notes = self._best_so_far(current)
        data = curve_data(list(self._knobs), self._shown.items(), current, best)
        data["origin"] = [{"text": "\n".join([*provenance_of(self._shown.values()), *notes])}]
        return data | (self._pane.data(current) if self._pane else {})

    def _redraw(self) -> None:
        with self._drawing:
            self.chart.set_data(self._datasets())

    def _show(self, point: Point, row: Row) -> None:
        """A program may be rebuilt, or a function's data change, under an open explorer."""
        old = self._shown.get(point, row)
        is_outdated = any(old[name] and row[name] and old[name] != row[name] for name in ("problem_id", "version_id"))
        if is_outdated:
            self._shown.clear()
        self._shown[point] = row

    def _run(self, session: Session, points: list[dict[str, Any]], is_move: bool = False) -> None:
        def finished(index: int, row: Row) -> None:
            point = self._point(points[index])
            with self._drawing:
                self._rows.append(row)
                if not self._recorded:
                    self._show(point, row)
                if is_move and self._pane:
                    self._pane.expect(point, points[index], row)
                self.chart.set_data(self._datasets())
                if point == self._point(self.config) and not self._moves.is_wanted:
                    self.message.value = _verdict(row)
            if is_move and self._pane and not self._moves.is_wanted:
                self._pane.runs.request()

        run_points(session, points, finished)

    def _neighbours(self) -> Iterator[dict[str, Any]]:
        """The settings that one step of one control would give."""
        config = self.config
        for name, each in self.controls.items():
            for _, value in () if each.disabled else each.options[max(each.index - 1, 0) : each.index + 2]:
                yield config | {name: value}

    def _compile_ahead(self, session: Session, points: list[dict[str, Any]]) -> None:
        with suppress(Exception):  # it will show if the user moves there
            for config in session.configs(points):
                session.compile_ahead(config)
            if self._pane:
                self._pane.compile_ahead(points, session.stop)

    def _run_current(self) -> None:
        """What the last setting began to compile goes on only if this one needs it."""
        require_no_refusal(self.controls)
        session, config = Session(self._job, self._options, stop=self._moves.stop), self.config
        self._compile_ahead(session, [config])
        earlier, self._looking_ahead = self._looking_ahead, session.stop
        earlier.set()
        if self._pane:
            self._pane.runs.cancel()
        self._run(session, [config], is_move=True)
        if not self._moves.is_wanted:
            self._compile_ahead(session, list(self._neighbours()))

    def _run_sweep(self) -> None:
        name, config = self._swept, self.config
        points = [config | {name: value} for _, value in self.controls[name].options]
        self._run(Session(self._job, self._options, stop=self._sweeps.stop), points)

    def sweep(self, name: str) -> None:
        """Try every value of one knob in the background, with the others as they are.

        Args:
            name: The knob.
        """
        if name not in self.controls:
            raise ValueError(f"{name!r} is not one of this explorer's knobs: {', '.join(self.controls)}")
        self._swept = name
        self._sweeps.request()

    def stop(self) -> None:
        """End the sweep and any run in progress. Finished rows stay."""
        was_running = self._moves.is_running or self._sweeps.is_running
        self._moves.cancel()
        self._sweeps.cancel()
        if self._pane:
            self._pane.runs.cancel()
        if was_running:
            self.message.value = paragraph("stopped")

    def wait(self) -> None:
        """Return once every run that was asked for has finished, and its picture is drawn."""
        self._moves.wait()
        self._sweeps.wait()
        if self._pane:
            self._pane.runs.wait()

    def close(self) -> None:
        """Stop, and remove the widget."""
        if hasattr(self, "_pane"):  # ipywidgets also closes one that was never finished
            self.stop()
            close_all(self)
        super().close()


def explore(
    job: Job,
    /,
    *,
    timeout: float | None = None,
    cache: str = "warm",
    precision_us: float = PRECISION_US,
    store: StorePath | None = None,
    client: Any = None,
    energy: bool = False,
    **knobs: Any,
) -> Explorer:
    """Controls for a job's knobs. Each move reruns, checks and times the job, and updates a chart.

    Args:
        job: A `Workload`, a `Function` or a `Program`.
        timeout: Seconds for a kernel's launches, without compiling (10 by default), or for a call or a run (60).
        cache: `"warm"`, the default, or `"cold"` to flush the GPU's caches before each sample.
        precision_us: The standard error to sample down to; 0.05 by default, which above 5 µs means 1%.
        store: A file that each row is saved in as it finishes, and whose rows are reused.
        client: A Dask client to run on.
        energy: Whether to add `joules`, `watts` and the clocks, which takes 1 to 3 s a move; False by default.
        **knobs: A list or a `Knob` for each knob to add, or to give other values.

    Example:
        >>> explorer = tk.explore(tk.reduction(1000), block_size=[64, 128])
        >>> explorer.controls["block_size"].value = 64
        >>> explorer.wait()
        >>> explorer.history.block_size.tolist()[-1]
        64
    """
    return Explorer(job, knobs, RunOptions(timeout, cache, precision_us, store, client, energy))
