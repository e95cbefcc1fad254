"""An Altair chart as a widget that needs no network and updates in place."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

import altair as alt
import anywidget
import traitlets

from ..paths import cached_text
from ..runtime.source.files import shipped

# Text takes the page's colour, so one chart suits the light theme and the dark.
_TEXT = {"labelColor": "currentColor", "titleColor": "currentColor"}
_FAINT = "rgba(128, 128, 128, 0.25)"
_THEME = {
    "background": "transparent",
    "axis": {**_TEXT, "gridColor": _FAINT, "domainColor": "gray", "tickColor": "gray", "titleFontWeight": "normal"},
    "legend": {**_TEXT, "labelLimit": 260},
    "header": _TEXT,
    "title": {"color": "currentColor", "subtitleColor": "currentColor", "anchor": "start"},
    "text": {"color": "currentColor"},
}


@cache
def bundle() -> str:
    """Vega with the widget's script. Making it takes a second, so it is kept on disk."""
    script = shipped("ui/live_chart.js")
    version = alt.SCHEMA_VERSION.rpartition(".")[0]
    name = f"vega-{version}-{hashlib.sha256(script.encode()).hexdigest()[:16]}.js"
    return cached_text(name, lambda: import_module("vl_convert").javascript_bundle(script))


class LiveChart(anywidget.AnyWidget):
    """A widget that shows one Altair chart with no network, and can change it in place. `show` makes one."""

    state = traitlets.Dict().tag(sync=True)  # one trait, so that a specification never meets another's data

    def __init__(self) -> None:
        self._esm = bundle()
        super().__init__(state={"spec": "", "datasets": "{}"})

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

    def set_chart(self, chart: alt.TopLevelMixin, named: Mapping[str, Any] | None = None) -> None:
        """Show another chart. If only its data is new, the view is updated and not built again.

        Args:
            chart: Any Altair chart.
            named: The rows of each `alt.NamedData` that it uses, by name; none by default.
        """
        with alt.data_transformers.disable_max_rows():
            spec = chart.to_dict(validate=False)
        inline = spec.pop("datasets", {})
        spec["config"] = _THEME | spec.get("config", {})
        text = json.dumps(spec)
        datasets = dict(named or {})
        # Altair names data by its content, which would make every update a new specification.
        for number, (name, rows) in enumerate(inline.items()):
            text = text.replace(name, f"table{number}")
            datasets[f"table{number}"] = rows
        self.set_data(datasets, text)


def show(chart: alt.TopLevelMixin) -> LiveChart:
    """A chart as a `LiveChart` widget, which draws with no network and in the page's own theme.

    Args:
        chart: Any Altair chart, such as one from `curve` or `heat_map`.
    """
    widget = LiveChart()
    widget.set_chart(chart)
    return widget
