"""What a widget is made of, and what its parts say."""

import html
import re
from collections.abc import Iterator

import ipywidgets as widgets

from ..interactive.knob_controls import Control, Editor

_LINE_END = re.compile(r"<br\b[^>]*>|</(?:div|p|pre|li|tr)>")
_MARKUP = re.compile(r"<style\b.*?</style>|<[^>]*>", re.DOTALL)


def parts_of(widget: widgets.Widget) -> Iterator[widgets.Widget]:
    """The widget and all that it holds, outermost first. A layout and a style are widgets too."""
    yield widget
    for name in ("layout", "style"):
        if widget.trait_has_value(name):  # reading one that is unset would make it
            yield getattr(widget, name)
    for child in getattr(widget, "children", ()):
        yield from parts_of(child)


def visible_parts(widget: widgets.Widget) -> Iterator[widgets.Widget]:
    """Those that the user sees. A stale one belongs to an earlier setting, and the page hides it."""
    if widget.layout.display != "none" and "toolkit-stale" not in widget._dom_classes:
        yield widget
        for child in getattr(widget, "children", ()):
            yield from visible_parts(child)


def _text_of(markup: str) -> list[str]:
    text = html.unescape(_MARKUP.sub("", _LINE_END.sub("\n", markup)))
    return [line for line in text.splitlines() if line.strip()]


def words_on(widget: widgets.Widget) -> list[str]:
    """A line of its controls' settings, and then the lines of its editors and messages."""
    settings, lines = [], []
    for part in visible_parts(widget):
        if isinstance(part, widgets.HTML):
            lines += _text_of(part.value)
        elif isinstance(part, Editor):
            lines += [f"{part.description}:", *part.value.strip("\n").splitlines()]
        elif isinstance(part, Control):
            settings.append(f"{part.description}: {'refused' if part.refusal else part.options[part.index][0]}")
    return [", ".join(settings), *lines] if settings else lines
