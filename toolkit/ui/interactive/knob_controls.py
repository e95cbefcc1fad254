"""Knobs as widgets: a slider with a box to type in, a menu, or an editor."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import ipywidgets as widgets
import traitlets

from ...jobs.knobs import Knob
from ...results.rows import plain
from ..style import label, value_label
from .typed import parse_number

# Is given a knob's name and a value, and raises if the knob cannot take it.
Check = Callable[[str, Any], None]
_LABEL = {"description_width": "130px"}
# Two fit side by side in a window of 960 px.
_LAYOUT = {"flex": "1 1 370px", "max_width": "480px"}


def _is_number(value: Any) -> bool:
    """Or a shape of numbers."""
    sides = value if isinstance(value, tuple) else (value,)
    return all(isinstance(side, int | float) and not isinstance(side, bool) for side in sides)


def _amount(value: Any) -> float:
    return prod(value) if isinstance(value, tuple) else value


class Control(widgets.HBox):
    """One knob's widget. Setting `value` or `index` does what the user's move does.

    Attributes:
        options: A label and a value for each setting on offer. A value that is typed or set joins them.
        refusal: Why the text in the box was not taken, until the next move. While there is one, `value` is not what
            the user sees, so nothing may be shown for it.
    """

    value = traitlets.Any()
    index = traitlets.Int()
    disabled = traitlets.Bool()

    def __init__(self, name: str, values: list[Any], start: int, check: Check | None) -> None:
        super().__init__(layout=_LAYOUT)
        self._name, self._check = name, check
        self.description = label(name)
        self.options = tuple((self._label(value), value) for value in values)
        self.refusal: Exception | None = None
        self._listeners: list[Callable[[], None]] = []
        self._is_moving = True  # while set, changes to the traits and the parts are this class's own
        self.children = self._parts()
        for part in self.children:
            traitlets.dlink((self, "disabled"), (part, "disabled"))
        self._move_to(start)

    def _label(self, value: Any) -> str:
        return value_label(self._name, value)

    def _parts(self) -> list[widgets.Widget]:
        raise NotImplementedError

    def _show(self) -> None:
        """Make the parts agree with `options` and `index`."""
        raise NotImplementedError

    def _place_for(self, value: Any) -> int:
        """Where among the options a new value goes. It raises if the control takes none of that kind."""
        raise ValueError(f"{self._name}={value!r} is not one of {', '.join(text for text, _ in self.options)}")

    @property
    def values(self) -> list[Any]:
        return [value for _, value in self.options]

    def on_change(self, listener: Callable[[], None]) -> None:
        """Call `listener` after each move, and after each refusal."""
        self._listeners.append(listener)

    def _tell(self) -> None:
        for listener in self._listeners:
            listener()

    def _index_of(self, value: Any) -> int:
        if value not in self.values:
            place = self._place_for(value)
            if self._check:
                self._check(self._name, value)
            self.options = (*self.options[:place], (self._label(value), value), *self.options[place:])
        return self.values.index(value)

    def _move_to(self, index: int) -> None:
        self._is_moving, self.refusal = True, None
        try:
            with self.hold_trait_notifications():
                self.index, self.value = index, self.options[index][1]
            self._show()
        finally:
            self._is_moving = False
        self._tell()

    def move_to(self, value: Any) -> None:
        """As setting `value`, but it is a move even if the value is the same."""
        self._move_to(self._index_of(value))

    def _on_part(self, change: traitlets.Bunch) -> None:
        if not self._is_moving and change.new is not None:
            self._move_to(change.new)

    @traitlets.validate("index")
    def _valid_index(self, proposal: traitlets.Bunch) -> int:
        if not 0 <= proposal.value < len(self.options):
            raise traitlets.TraitError(f"index={proposal.value} must be 0 to {len(self.options) - 1}")
        return proposal.value

    @traitlets.validate("value")
    def _valid_value(self, proposal: traitlets.Bunch) -> Any:
        index = self._index_of(plain(proposal.value))
        return self.options[index][1]

    @traitlets.observe("index", "value")
    def _on_trait(self, change: traitlets.Bunch) -> None:
        if not self._is_moving:
            self._move_to(change.new if change.name == "index" else self._index_of(change.new))


class Menu(Control):
    """For words."""

    def _parts(self) -> list[widgets.Widget]:
        labels = [text for text, _ in self.options]
        self.menu = widgets.Dropdown(options=labels, description=self.description, style=_LABEL, layout={"flex": "1"})
        self.menu.observe(self._on_part, "index")
        return [self.menu]

    def _show(self) -> None:
        self.menu.index = self.index


class Slider(Control):
    """For numbers. Its `box` shows the value, and takes any other on Enter."""

    def _parts(self) -> list[widgets.Widget]:
        self.slider = widgets.IntSlider(description=self.description, readout=False, style=_LABEL, layout={"flex": "1"})
        self.box = widgets.Text(continuous_update=False, layout={"width": "92px"}, tooltip="Type any number")
        self.slider.observe(self._on_part, "value")
        self.box.observe(self._on_typed, "value")
        return [self.slider, self.box]

    def _show(self) -> None:
        # In two messages. Given both at once, the page may take the value first, and hold it to the old end.
        self.slider.max = len(self.options) - 1
        self.slider.value = self.index
        self.box.value = self.options[self.index][0]

    def _place_for(self, value: Any) -> int:
        if not _is_number(value):
            raise ValueError(f"{self._name}={value!r} is not a number")
        amounts = [_amount(each) for each in self.values if each is not None]
        sign = -1 if amounts and amounts[0] > amounts[-1] else 1
        later = (each is not None and sign * _amount(each) > sign * _amount(value) for each in self.values)
        return next((place for place, is_later in enumerate(later) if is_later), len(self.options))

    def _read(self, text: str) -> Any:
        if text in (by_label := dict(self.options)):
            return by_label[text]
        takes_shape = self._name in ("block_size", "blocks") or any(isinstance(each, tuple) for each in self.values)
        number = parse_number(self._name, text, takes_shape)
        if isinstance(number, int) and all(isinstance(each, float) for each in self.values):
            return float(number)
        return number

    def _on_typed(self, change: traitlets.Bunch) -> None:
        if self._is_moving:
            return
        try:
            index = self._index_of(self._read(change.new.strip()))
        except (ValueError, TypeError) as error:
            self.refusal = error
            self._tell()
        else:
            self._move_to(index)


class Editor(Control):
    """For text of several lines, which takes effect when `apply_button` is pressed. A menu offers the texts so far."""

    def _label(self, value: Any) -> str:
        return value.strip().partition("\n")[0][:60]

    def _parts(self) -> list[widgets.Widget]:
        self.layout.flex, self.layout.max_width, self.layout.flex_flow = "1 1 100%", "100%", "row wrap"
        rows = min(max(value.count("\n") for value in self.values) + 2, 20)
        self.menu = widgets.Dropdown(description=self.description, style=_LABEL, layout=_LAYOUT)
        self.area = widgets.Textarea(rows=rows, layout={"width": "100%"}).add_class("toolkit-code")
        self.apply_button = widgets.Button(description="apply", layout={"width": "80px"})
        self.menu.observe(self._on_part, "index")
        self.area.observe(self._mark_unapplied, "value")
        self.apply_button.on_click(lambda _: self.move_to(self.area.value))
        return [self.menu, self.apply_button, self.area]

    def _mark_unapplied(self, _: object = None) -> None:
        self.apply_button.button_style = "" if self.area.value == self.value else "warning"

    def _show(self) -> None:
        self.menu.options = [f"{number}: {text}" for number, (text, _) in enumerate(self.options, 1)]
        self.menu.index, self.area.value = self.index, self.value
        self._mark_unapplied()

    def _place_for(self, value: Any) -> int:
        if not isinstance(value, str):
            raise ValueError(f"{self._name}={value!r} is not text")
        return len(self.options)


def control(name: str, knob: Knob, check: Check | None = None) -> Control:
    """The kind that suits a knob's values."""
    values = list(knob.values)
    if knob.default not in values:
        values = [knob.default, *values]
        if all(isinstance(value, int | float) for value in values):
            values.sort()
    kind: type[Control] = Menu
    if all(value is None or _is_number(value) for value in values):
        kind = Slider
    elif all(isinstance(value, str) for value in values) and any("\n" in value for value in values):
        kind = Editor
    return kind(name, values, values.index(knob.default), check)


def values_of(controls: Mapping[str, Control]) -> dict[str, Any]:
    return {name: each.value for name, each in controls.items()}


def require_no_refusal(controls: Mapping[str, Control]) -> None:
    for each in controls.values():
        if each.refusal:
            raise each.refusal
