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


def values_of(controls: Mapping[str, Any]) -> dict[str, Any]:
    return {name: None if each.value is UNSET else each.value for name, each in controls.items()}


def control(name: str, knob: Knob) -> Any:
    """A slider, or for words a menu."""
    values = list(knob.values)
    if knob.default not in values:
        values = [knob.default, *values]
        if all(isinstance(value, int | float) for value in values):
            values.sort()
    kind = widgets.Dropdown if any(isinstance(value, str) for value in values) else widgets.SelectionSlider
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
    """Runs `action` on a thread. Requests made while it runs become one more run."""

    def __init__(self, action: Callable[[], None], message: Any) -> None:
        self._action, self._message = action, message
        self._changed = threading.Condition()
        self._wanted = self._running = False

    def request(self, *_: Any) -> None:
        with self._changed:
            self._wanted = True
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, daemon=True).start()

    def cancel(self) -> None:
        with self._changed:
            self._wanted = False

    def _run(self) -> None:
        while True:
            with self._changed:
                self._running, self._wanted = self._wanted, False
                if not self._running:
                    return self._changed.notify_all()
            try:
                self._action()
            except Exception as error:  # printed from a thread, it would land in whichever cell ran last
                self._message.value = paragraph(f"{type(error).__name__}: {error}", FAILED)

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._running)


class Live(widgets.VBox):
    """A chart that a function redraws whenever a control moves."""

    def __init__(self, draw: Callable[..., Any], knobs: Mapping[str, Any]) -> None:
        self.controls = {name: control(name, knob) for name, knob in declare(knobs).items()}
        self.message, self.chart, self._draw = widgets.HTML(), LiveChart(), draw
        self._redraws = LatestWins(self._redraw, self.message)
        super().__init__(
            [widgets.Box(list(self.controls.values()), layout={"flex_flow": "row wrap"}), self.message, self.chart]
        )
        for each in self.controls.values():
            each.observe(self._redraws.request, "index")
        self._redraws.request()
        self.wait()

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
    """Controls for `draw`'s arguments, each a list or a `Knob`. It returns a chart, or a chart and a caption."""
    return Live(draw, knobs)
