"""An Altair chart as a widget that needs no network and updates in place."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import altair as alt
import anywidget
import ipywidgets as widgets
import traitlets

from ..paths import FilePath, cached_text
from ..runtime.source.files import shipped
from .lasting.cells import Lasting
from .lasting.images import KINDS, image_of
from .lasting.parts import visible_parts, words_on
from .lasting.still import Output, Scene

# Text takes the page's colour, so one chart suits the light theme and the dark.
_TEXT = {"labelColor": "currentColor", "titleColor": "currentColor"}
_FAINT = "rgba(128, 128, 128, 0.25)"
_NAMED_BY_CONTENT = re.compile(r"data-[0-9a-f]{32}")
_THEME = {
    "background": "transparent",
    "axis": {**_TEXT, "gridColor": _FAINT, "domainColor": "gray", "tickColor": "gray", "titleFontWeight": "normal"},
    "legend": {**_TEXT, "labelLimit": 260},
    "header": _TEXT,
    "title": {"color": "currentColor", "subtitleColor": "currentColor", "anchor": "start"},
    "text": {"color": "currentColor"},
}


def themed(spec: dict[str, Any]) -> str:
    """A Vega-Lite specification as JSON text, in the page's colours."""
    return json.dumps({"$schema": alt.SCHEMA_URL, **spec, "config": _THEME | spec.get("config", {})})


def bundle() -> str:
    """Vega, as a JavaScript module. Making it takes a second, so it is kept on disk."""
    name = f"vega-embed-{alt.SCHEMA_VERSION.rpartition('.')[0]}.js"
    return cached_text(name, lambda: import_module("vl_convert").javascript_bundle("export default vegaEmbed;"))


@cache
def _library() -> widgets.Text:
    """A widget that is never shown. It takes Vega's megabyte to the page once, for all of the charts."""
    return widgets.Text(bundle())


class LiveChart(Lasting, anywidget.AnyWidget):
    """A widget that shows one Altair chart with no network, and can change it in place. `show` makes one."""

    _esm = shipped("ui/live_chart.js")
    _css = shipped("ui/live_chart.css")
    _library_id = traitlets.Unicode().tag(sync=True)
    state = traitlets.Dict().tag(sync=True)  # one trait, so that a specification never meets another's data

    def __init__(self) -> None:
        _library().open()  # in case the user has closed all widgets
        super().__init__(state={"spec": "", "datasets": "{}"}, _library_id=_library().model_id)
        self._whole: Lasting = self  # or the box that holds its settings and verdict
        self.on_msg(self._send_file)

    def __repr__(self) -> str:
        if not self.state.get("spec"):
            return "<LiveChart with no chart>"
        return f"<LiveChart of {sum(map(len, self.datasets.values()))} rows>"

    @property
    def datasets(self) -> dict[str, list[dict[str, Any]]]:
        """The rows that are on show, by the name of their table."""
        return json.loads(self.state["datasets"])

    def set_data(self, datasets: Mapping[str, Any], spec: str | None = None) -> None:
        """Replace all of the chart's data.

        Args:
            datasets: Each table that the chart names, as a list of rows that JSON can hold, so with no NaN.
            spec: A Vega-Lite specification, as JSON text, to change to at the same time. By default it is kept.
        """
        self.state = {"spec": spec or self.state["spec"], "datasets": json.dumps(datasets, allow_nan=False)}

    def set_chart(self, chart: alt.TopLevelMixin) -> None:
        """Show another chart. If only its data is new, the view is updated and not built again.

        Args:
            chart: Any Altair chart.
        """
        with alt.data_transformers.disable_max_rows():
            spec = chart.to_dict(validate=False)
        inline = spec.pop("datasets", {})
        text = themed(spec)
        datasets = {}
        # Altair names data by its content, which would make every update a new specification.
        for number, (name, rows) in enumerate(inline.items()):
            steady_name = f"table{number}" if _NAMED_BY_CONTENT.fullmatch(name) else name
            text = text.replace(name, steady_name)
            datasets[steady_name] = rows
        self.set_data(datasets, text)

    def _scene(self) -> Scene:
        state = self.state
        if not state["spec"] or self not in visible_parts(self._whole):
            return Scene([], "")
        # Joined as text, since parsing the rows again would hold up a slider.
        return Scene([], f'{state["spec"].rstrip().removesuffix("}")}, "datasets": {state["datasets"]}}}')

    def _tell_page(self, outputs: list[Output]) -> None:
        self.send({"outputs": outputs})

    def _image(self, kind: str) -> bytes:
        words, spec = self._whole._scene()
        if not spec:
            raise ValueError("there is no chart on show to save")
        return image_of(spec, words, kind)

    def _send_file(self, _: object, message: dict[str, str], __: object) -> None:
        """Answer a click on one of its save buttons."""
        try:
            self.send(message, [self._image(message["kind"])])
        except ValueError as error:
            self.send(message | {"error": str(error)})

    def save(self, path: FilePath) -> None:
        """Write the chart to an image file, under the settings and the verdict that it belongs to.

        Args:
            path: A name that ends in `.svg` or `.png`. A file of that name is replaced.

        Example:
            >>> table = tk.recorded("reduction")
            >>> tk.show(tk.curve(table, "blocks_per_cu")).save("curve.svg")
        """
        kind = Path(path).suffix.lower().removeprefix(".")
        if kind not in KINDS:
            raise ValueError(f"cannot tell what kind of image {str(path)!r} is to be: end its name in .svg or .png")
        self._whole.wait()
        Path(path).expanduser().write_bytes(self._image(kind))


class ChartBox(Lasting, widgets.VBox):
    """A column of controls, messages and one `chart`. Its picture has their settings and words above it."""

    chart: LiveChart

    def __init__(self, children: Sequence[widgets.Widget], **traits: Any) -> None:
        super().__init__(children, **traits)
        self.chart._whole = self

    def _words(self) -> list[str]:
        return words_on(self)

    def _scene(self) -> Scene:
        return Scene(self._words(), self.chart._scene().spec)

    def _tell_page(self, outputs: list[Output]) -> None:
        self.chart._tell_page(outputs)

    def save(self, path: FilePath) -> None:
        """Wait for what is running, then write the chart to an image file, under its settings and verdict.

        Args:
            path: A name that ends in `.svg` or `.png`. A file of that name is replaced.
        """
        self.chart.save(path)


def show(chart: alt.TopLevelMixin) -> LiveChart:
    """A chart as a `LiveChart` widget, which draws with no network and in the page's own theme.

    Args:
        chart: Any Altair chart, such as one from `curve` or `heat_map`.
    """
    widget = LiveChart()
    widget.set_chart(chart)
    return widget
