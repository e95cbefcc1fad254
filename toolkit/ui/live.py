"""A chart that a function redraws whenever a control moves."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import altair as alt
import ipywidgets as widgets

from ..jobs.knobs import declare
from .interactive.knob_controls import control, require_no_refusal, values_of
from .interactive.latest import LatestWins
from .interactive.messages import error_paragraph, paragraph
from .live_chart import ChartBox, LiveChart

# The browser hides an old answer, and only once the new one is late, so that a quick redraw does not flicker.
_STYLE = """<style>
.toolkit-stale > * { opacity: 0; transition: opacity 0s 0.2s }
.toolkit-stale::before { content: "working…"; position: absolute; color: var(--jp-ui-font-color1);
  animation: toolkit-late 0.2s step-end }
@keyframes toolkit-late { from { opacity: 0 } }
.toolkit-code textarea { font-family: var(--jp-code-font-family, monospace); white-space: pre }
</style>"""
_NO_CHART = (
    alt.Chart(alt.InlineData([])).mark_point().properties(width=1, height=1, view=alt.ViewBackground(stroke=None))
)


class Live(ChartBox):
    """A widget whose chart a function redraws whenever a control moves. `live` makes one.

    Args:
        draw: Takes each knob by keyword, and returns an Altair chart, or a chart and a caption.
        knobs: For each of `draw`'s arguments, a list of values, or a `Knob` to choose the one that it starts at.

    Attributes:
        controls: Each knob's control, by name. Setting its `value` or `index` redraws, as moving it does.
        chart: The `LiveChart`.
        message: The widget that shows the caption, or an error that `draw` raised.
    """

    def __init__(self, draw: Callable[..., Any], knobs: Mapping[str, Any]) -> None:
        self.controls = {name: control(name, knob) for name, knob in declare(knobs).items()}
        self.message = widgets.HTML()
        self.chart = LiveChart()
        self._draw = draw
        self._redraws = LatestWins(self._redraw, lambda error: self._show(_NO_CHART, error_paragraph(error)))
        self._showing = threading.Lock()
        self._answer = widgets.VBox([self.message, self.chart])
        panel = widgets.Box(list(self.controls.values()), layout={"flex_flow": "row wrap"})
        super().__init__([panel, self._answer, widgets.HTML(_STYLE, layout={"display": "none"})])
        for each in self.controls.values():
            each.on_change(self._moved)
        self._moved()
        self.wait()

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in values_of(self.controls).items())
        return f"<Live chart at {settings}>" if settings else "<Live chart>"

    def _moved(self) -> None:
        with self._showing:
            self._answer.add_class("toolkit-stale")
            self._redraws.request()

    def _show(self, chart: alt.TopLevelMixin, message: str) -> None:
        """Unless a control has moved since this was drawn."""
        with self._showing:
            if not (self._redraws.is_wanted or self._redraws.stop.is_set()):
                self.chart.set_chart(chart)
                self.message.value = message
                self._answer.remove_class("toolkit-stale")

    def _redraw(self) -> None:
        require_no_refusal(self.controls)
        with alt.utils.schemapi.debug_mode(False):  # checking each part against the schema is most of a redraw
            drawn = self._draw(**values_of(self.controls))
        chart, text = drawn if isinstance(drawn, tuple) else (drawn, "")
        self._show(chart, paragraph(text))

    def wait(self) -> None:
        """Block until the chart matches the controls."""
        self._redraws.wait()

    def close(self) -> None:
        """Stop redrawing, and remove the widget with all its parts."""
        if hasattr(self, "_answer"):  # ipywidgets also closes one that was never finished
            self._redraws.cancel()
        super().close()


def live(draw: Callable[..., Any], /, **knobs: Any) -> Live:
    """A `Live` widget, with a control for each of a function's arguments and the chart that it draws from them.

    Args:
        draw: Takes each knob by keyword, and returns an Altair chart, or a chart and a caption.
        **knobs: For each of `draw`'s arguments, a list of values, or a `Knob` to choose the one that it starts at.
            Numbers get a slider and a box that takes any other number, which `draw` refuses by raising `ValueError`.
            Words get a menu, and text of several lines an editor.

    Example:
        >>> tk.live(lambda registers: tk.occupancy_chart(["MI300X"], 256, registers), registers=[32, 72])
        <Live chart at registers=32>
    """
    return Live(draw, knobs)
