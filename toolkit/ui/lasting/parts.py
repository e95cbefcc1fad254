"""What a widget is made of, and what its parts say."""

import html
import re
from collections.abc import Iterator

import ipywidgets as widgets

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


def is_hidden(widget: widgets.Widget) -> bool:
    return widget.layout.display == "none"


def _visible(widget: widgets.Widget) -> Iterator[widgets.Widget]:
    if not is_hidden(widget):
        yield widget
        for child in getattr(widget, "children", ()):
            yield from _visible(child)


def _text_of(markup: str) -> list[str]:
    text = html.unescape(_MARKUP.sub("", _LINE_END.sub("\n", markup)))
    return [line for line in text.splitlines() if line.strip()]


def words_on(widget: widgets.Widget) -> list[str]:
    """A line of the settings of its labelled controls, and then the lines of its messages."""
    settings, lines = [], []
    for part in _visible(widget):
        if isinstance(part, widgets.HTML):
            lines += _text_of(part.value)
        elif isinstance(part, widgets.ValueWidget) and part.description:
            settings.append(f"{part.description}: {getattr(part, 'label', part.value)}")
    return [", ".join(settings), *lines] if settings else lines
