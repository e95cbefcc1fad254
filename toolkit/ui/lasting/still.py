"""The words and the picture that stand for a widget wherever it is not live."""

import base64
import html
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

import ipywidgets as widgets
from IPython.core.interactiveshell import InteractiveShell

from ...runtime.source.files import shipped
from .images import image_of, png_width_px
from .parts import parts_of

# A still is drawn once its widget has been quiet this long, or has been changing for this long.
QUIET_S, LONGEST_S = 0.5, 10.0
_STYLE = f"<style>{shipped('ui/lasting/still.css')}</style>"


class Scene(NamedTuple):
    """What a widget shows: lines of text, and a Vega-Lite specification with its data, or "" for no chart."""

    words: list[str]
    spec: str


class Output(TypedDict):
    """One of a cell's outputs, as the notebook's file holds it."""

    data: dict[str, str]
    metadata: dict[str, Any]


def _words_output(words: list[str]) -> Output:
    text = "\n".join(words)
    markup = (
        f'{_STYLE}<div class="toolkit-still tex2jax_ignore mathjax_ignore">{"<br>".join(map(html.escape, words))}</div>'
    )
    return Output(data={"text/html": markup, "text/plain": text}, metadata={})


def _picture_output(spec: str) -> Output:
    """A PNG, since JupyterLab shows no SVG in a notebook that came from someone else."""
    if not spec:
        return Output(data={"text/plain": ""}, metadata={})
    try:
        png = image_of(spec, [], "png")
    except ValueError as error:
        return Output(data={"text/plain": f"No picture: {error}"}, metadata={})
    data = {"image/png": base64.b64encode(png).decode(), "text/plain": "<a picture of the chart>"}
    return Output(data=data, metadata={"image/png": {"width": png_width_px(png), "alt": "The chart"}})


class Still:
    """Two outputs that follow a widget's own, and are redrawn in the background as it changes.

    They are apart from the widget's output because JupyterLab, given both in one, shows a lost widget as an error.
    """

    def __init__(
        self, widget: widgets.Widget, scene: Callable[[], Scene], tell: Callable[[list[Output]], None]
    ) -> None:
        self._widget, self._scene, self._tell = widget, scene, tell
        self._id = uuid.uuid4().hex
        self.is_shown = False
        self._drawn: Scene | None = None
        self._outputs = [_words_output(["This was saved before its picture was drawn."]), _picture_output("")]
        self._drawing, self._scheduling = threading.Lock(), threading.Lock()
        self._changed_at_s, self._is_scheduled = 0.0, False

    def show(self) -> None:
        """Add it to the running cell's outputs."""
        self.is_shown = True
        self._publish(update=False)
        self._watch()
        self._note_change()

    def _publish(self, update: bool) -> None:
        publisher = InteractiveShell.instance().display_pub
        for number, output in enumerate(self._outputs):
            name = output["metadata"]["toolkit_still"] = f"{self._id}-{number}"
            publisher.publish(**output, transient={"display_id": name}, update=update)

    def _watch(self) -> None:
        for part in parts_of(self._widget):
            part.observe(self._note_change)  # which does nothing the second time

    def _note_change(self, *_: object) -> None:
        with self._scheduling:
            self._changed_at_s = time.monotonic()
            if not self._is_scheduled:
                self._is_scheduled = True
                threading.Thread(target=self._redraw_when_quiet, daemon=True).start()

    def _redraw_when_quiet(self) -> None:
        latest_s = time.monotonic() + LONGEST_S
        while (left_s := min(self._changed_at_s + QUIET_S, latest_s) - time.monotonic()) > 0:
            time.sleep(left_s)
        with self._scheduling:
            self._is_scheduled = False
        self.redraw()

    def redraw(self) -> None:
        """Bring every copy of it up to date, now."""
        with self._drawing:
            if not self.is_shown:
                return
            self._watch()
            scene, drawn = self._scene(), self._drawn
            if scene == drawn:
                return
            picture = self._outputs[1] if drawn and drawn.spec == scene.spec else _picture_output(scene.spec)
            self._drawn, self._outputs = scene, [_words_output(scene.words), picture]
            self._publish(update=True)
            self._tell(self._outputs)
