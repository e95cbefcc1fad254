"""Knobs as widgets, and the thread that keeps a drag from queueing stale work."""

import html
import threading
from collections.abc import Callable, Mapping
from typing import Any

import altair as alt
import ipywidgets as widgets

from ..jobs.knobs import Knob, declare
from .live_chart import LiveChart
from .style import FAILED, label, value_label

# A selection widget takes None to mean that nothing is selected, so this stands for a knob of None.
UNSET = "(unset)"


def values_of(controls: Mapping[str, widgets.Widget]) -> dict[str, Any]:
    return {name: None if each.value is UNSET else each.value for name, each in controls.items()}


def control(name: str, knob: Knob) -> widgets.Widget:
    """A slider, or for words a menu."""
    values = list(knob.values)
    if knob.default not in values:
        values = [knob.default, *values]
        if all(isinstance(value, int | float) for value in values):
            values.sort()
    has_words = any(isinstance(value, str) for value in values)
    kind = widgets.Dropdown if has_words else widgets.SelectionSlider
    return kind(
        options=[(value_label(name, value), UNSET if value is None else value) for value in values],
        index=values.index(knob.default),
        description=label(name),
        style={"description_width": "130px"},
        layout={"width": "400px"},
    )


def paragraph(text: str, colour: str = "inherit") -> str:
    """Text as HTML that stays text."""
    style = f"color:{colour};white-space:pre-wrap;line-height:1.5;max-height:15em;overflow:auto"
    return f'<div style="{style}">{html.escape(text)}</div>'


class LatestWins:
    """Runs `action` on a thread. Requests made while it runs become one more run.

    `stop` is that of the latest run. It exists before the action starts, so that no `cancel` can come too early.
    """

    def __init__(self, action: Callable[[], None], message: widgets.HTML) -> None:
        self._action, self._message = action, message
        self._changed = threading.Condition()
        self.is_wanted = self.is_running = False
        self.stop = threading.Event()

    def request(self, *_: object) -> None:
        with self._changed:
            self.is_wanted = True
            if not self.is_running:
                self.is_running = True
                threading.Thread(target=self._run, daemon=True).start()

    def cancel(self) -> None:
        with self._changed:
            self.is_wanted = False
            self.stop.set()

    def _run(self) -> None:
        while True:
            with self._changed:
                if not self.is_wanted:
                    self.is_running = False
                    self._changed.notify_all()
                    return
                self.is_wanted, self.stop = False, threading.Event()
            try:
                self._action()
            except Exception as error:  # printed from a thread, it would land in whichever cell ran last
                self._message.value = paragraph(f"{type(error).__name__}: {error}", FAILED)

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self.is_running)


class Live(widgets.VBox):
    """A widget whose chart a function redraws whenever a control moves. `live` makes one.

    Args:
        draw: Takes each knob by keyword, and returns an Altair chart, or a chart and a caption.
        knobs: For each of `draw`'s arguments, a list of values, or a `Knob` to choose the one that it starts at.

    Attributes:
        controls: Each knob's slider or menu, by name. Setting its `value` redraws, as moving it does.
        chart: The `LiveChart`.
        message: The widget that shows the caption, or an error that `draw` raised.
    """

    def __init__(self, draw: Callable[..., Any], knobs: Mapping[str, Any]) -> None:
        self.controls = {name: control(name, knob) for name, knob in declare(knobs).items()}
        self.message = widgets.HTML()
        self.chart = LiveChart()
        self._draw = draw
        self._redraws = LatestWins(self._redraw, self.message)
        panel = widgets.Box(list(self.controls.values()), layout={"flex_flow": "row wrap"})
        super().__init__([panel, self.message, self.chart])
        for each in self.controls.values():
            each.observe(self._redraws.request, "index")
        self._redraws.request()
        self.wait()

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in values_of(self.controls).items())
        return f"<Live chart at {settings}>" if settings else "<Live chart>"

    def _redraw(self) -> None:
        with alt.utils.schemapi.debug_mode(False):  # checking each part against the schema is most of a redraw
            drawn = self._draw(**values_of(self.controls))
        chart, text = drawn if isinstance(drawn, tuple) else (drawn, "")
        self.chart.set_chart(chart)
        self.message.value = paragraph(text)

    def wait(self) -> None:
        """Block until the chart matches the controls."""
        self._redraws.wait()


def live(draw: Callable[..., Any], /, **knobs: Any) -> Live:
    """A `Live` widget, with a control for each of a function's arguments and the chart that it draws from them.

    Args:
        draw: Takes each knob by keyword, and returns an Altair chart, or a chart and a caption.
        **knobs: For each of `draw`'s arguments, a list of values, or a `Knob` to choose the one that it starts at.
            Numbers get a slider, and words a menu.

    Example:
        >>> tk.live(lambda registers: tk.occupancy_chart(["MI300X"], 256, registers), registers=[32, 72])
        <Live chart at registers=32>
    """
    return Live(draw, knobs)
