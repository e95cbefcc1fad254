"""Which cell made each widget and which cells show it, so that running a cell again ends what it left behind."""

import threading
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from typing import Any

import ipywidgets as widgets
from IPython.core.getipython import get_ipython

from .parts import parts_of
from .still import Output, Scene, Still


class Lasting(widgets.DOMWidget):
    """A widget that leaves a still in the notebook, and is closed when the cell that made it runs again."""

    def __init__(self, *args: Any, **traits: Any) -> None:
        super().__init__(*args, **traits)
        self._still = Still(self, self._scene, self._tell_page)
        if notebook := _notebook():
            notebook.adopt(self)

    @abstractmethod
    def _scene(self) -> Scene:
        """What it shows now."""

    @abstractmethod
    def _tell_page(self, outputs: list[Output]) -> None:
        """Pass its still's new outputs to its script. A page that was reloaded ignores IPython's own updates."""

    def _end_work(self) -> None:
        """Stop what it does in the background. Its cell is about to run again, and must not queue behind that."""

    def wait(self) -> None:
        """Return once it shows all that was asked of it."""

    def close(self) -> None:
        """Remove it from the page, with its parts. Its picture stays."""
        super().close()
        for part in parts_of(self):
            widgets.Widget.close(part)


def _outermost(widget: widgets.Widget) -> Iterator[Lasting]:
    """The lasting widgets in a box, without those that are parts of others."""
    if isinstance(widget, Lasting):
        yield widget
    else:
        for child in getattr(widget, "children", ()):
            yield from _outermost(child)


def _all_parts(roots: Iterable[widgets.Widget]) -> set[widgets.Widget]:
    return {part for root in roots for part in parts_of(root)}


class _Notebook:
    """The cells of one kernel, as IPython's events tell of them."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._made: dict[Hashable, list[Lasting]] = {}
        self._shown: dict[Hashable, list[widgets.Widget]] = {}
        self._left_behind: list[Lasting] = []  # the cells that made them have run again
        self._thread = threading.current_thread()
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)
        for kind in (Lasting, widgets.Box):  # a user's own box may hold a chart
            shell.display_formatter.ipython_display_formatter.for_type(kind, self._display)

    def _request(self) -> dict[str, Any]:
        """The message that is being served, if it asks to run a cell, and not for a widget's callback."""
        message = self._shell.get_parent()
        return message if message.get("msg_type") == "execute_request" else {}

    def _cell(self) -> Hashable:
        """None outside a cell, and where the front end does not name its cells. Nothing there is ever run again."""
        is_cells_thread = threading.current_thread() is self._thread
        return self._request().get("metadata", {}).get("cellId") if is_cells_thread else None

    def adopt(self, widget: Lasting) -> None:
        if cell := self._cell():
            self._made.setdefault(cell, []).append(widget)

    def _display(self, widget: widgets.Widget) -> None:
        self._shown.setdefault(self._cell(), []).append(widget)
        lasting = list(_outermost(widget))
        if not lasting:
            raise NotImplementedError  # which has IPython show it as usual
        if widget.comm:
            data, metadata = self._shell.display_formatter.mimebundle_formatter(widget)
            # This text is never updated, so it must not name a setting.
            self._shell.display_pub.publish(data | {"text/plain": "Run this cell for the live chart."}, metadata)
        if self._request():
            for each in lasting:
                each._still.show()

    def _unseen(self) -> list[Lasting]:
        """Those left behind of which no part is on show, and which are no part of one that is."""
        shown = _all_parts(root for roots in self._shown.values() for root in roots)
        needed = _all_parts(each for each in self._left_behind if not shown.isdisjoint(parts_of(each)))
        return [each for each in self._left_behind if each not in needed]

    def _before_cell(self, run: Any) -> None:
        """A run within a cell, such as by `%run`, has no `cell_id`."""
        self._thread = threading.current_thread()
        if not run.cell_id:
            return
        self._shown.pop(run.cell_id, None)
        made = self._made.pop(run.cell_id, [])
        self._left_behind += made
        for each in set(made).intersection(self._unseen()):
            each._end_work()

    def _after_cell(self, _: object) -> None:
        # Only now is it known that the cell did not show an old widget again.
        for each in self._unseen():
            self._left_behind.remove(each)
            each._still.is_shown = False
            each.close()
            self._forget_output(each)
        # With nobody at the keyboard, as under nbconvert, what is sent after a cell has ended is lost.
        if self._request() and not self._request()["content"].get("allow_stdin"):
            self._finish_stills()

    def _finish_stills(self) -> None:
        for root in [root for roots in self._shown.values() for root in roots]:
            for each in _outermost(root):
                each.wait()
                each._still.redraw()

    def _forget_output(self, widget: Lasting) -> None:
        """IPython keeps each cell's value, and through an explorer it would keep a workload's arrays."""
        outputs = self._shell.history_manager.output_hist
        for number in [number for number, value in outputs.items() if value is widget]:
            del outputs[number]
            self._shell.drop_by_id({f"_{number}": widget})


@cache
def _notebook() -> _Notebook | None:
    """None in a script or a terminal."""
    shell = get_ipython()
    return _Notebook(shell) if hasattr(shell, "kernel") else None
